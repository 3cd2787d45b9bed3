"""The outside environment of the stored runs. Checkpoints replay it, so it must not change."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LENGTH, ROUNDS = 5, 11


class Lanes(ParallelEnv):
    """Each agent walks a lane of its own, and is paid 1 for each round at the far end."""

    render_mode = None

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["me", "you"]

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observation_space(self, agent):
        return spaces.Box(0, LENGTH, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.round = list(self.possible_agents), 0
        places = np.random.default_rng(seed).integers(LENGTH, size=2)
        self.places = dict(zip(self.agents, places, strict=True))
        return self._observations(), {name: {} for name in self.agents}

    def step(self, actions):
        for name, action in actions.items():
            self.places[name] = np.clip(self.places[name] + 2 * action - 1, 0, LENGTH)
        self.round += 1
        rewards = {name: float(place == LENGTH) for name, place in self.places.items()}
        flags = [dict.fromkeys(self.agents, flag) for flag in (False, self.round == ROUNDS)]
        self.agents = self.agents if self.round < ROUNDS else []
        return self._observations(), rewards, *flags, {name: {} for name in rewards}

    def _observations(self):
        return {name: np.float32([place]) for name, place in self.places.items()}


def onward(observation):
    return 1
