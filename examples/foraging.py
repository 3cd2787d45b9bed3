"""Level-based foraging as a PettingZoo environment, and a competent forager to model.

    pip install lbforaging
    PYTHONPATH=examples sonder train foraging:environment --learner player_0 \
        --other player_1=foraging:nearest_food --rounds 200000
"""

import gymnasium
import lbforaging  # noqa: F401 (registers its environments)
from pettingzoo import ParallelEnv

WAIT, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
PLAYERS = 2


class Foraging(ParallelEnv):
    def __init__(self, name):
        self.game = gymnasium.make(name, disable_env_checker=True).unwrapped
        self.possible_agents = [f"player_{number}" for number in range(PLAYERS)]

    def observation_space(self, agent):
        return self.game.observation_space[0]

    def action_space(self, agent):
        return self.game.action_space[0]

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        # The game lets a player's last position bar a cell in the next episode.
        for player in self.game.players:
            player.position = None
        observations, _ = self.game.reset(seed=seed)
        return self._named(observations), self._named([{}] * PLAYERS)

    def step(self, actions):
        observations, rewards, over, _, _ = self.game.step([actions[name] for name in self.agents])
        eaten = not self.game.field.any()
        ends = ([eaten] * PLAYERS, [over and not eaten] * PLAYERS)
        if over:
            self.agents = []
        return tuple(map(self._named, (observations, rewards, *ends, [{}] * PLAYERS)))

    def _named(self, values):
        return dict(zip(self.possible_agents, values, strict=True))


def environment(name="Foraging-8x8-2p-3f-v3"):
    return Foraging(name)


def nearest_food(observation):
    """Walks to the nearest food that it can lift alone, or else to the nearest, and loads it."""
    *foods, (row, column, level), _ = observation.reshape(-1, 3).tolist()
    options = [
        (weight > level, abs(y - row) + abs(x - column), y - row, x - column)
        for y, x, weight in foods
        if weight
    ]
    if not options:
        return WAIT
    _, distance, down, across = min(options)
    if distance == 1:
        return LOAD
    if abs(down) >= abs(across):
        return SOUTH if down > 0 else NORTH
    return EAST if across > 0 else WEST
