"""A game as a PettingZoo environment, turn-based or parallel."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.match import Match, Observation, observation_space

Infos = dict[str, dict[str, Any]]


class _Seats:
    """What the two environments have in common."""

    def __init__(self, game: Game | str | PathLike[str], render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown("render mode", str(render_mode), ["rgb_array"])
        self.game, self.render_mode = load_game(game), render_mode
        self.match = Match(self.game)
        self.metadata = {
            "name": self.game.name,
            "render_modes": ["rgb_array"],
            "render_fps": 8,
            "is_parallelizable": self.game.file.simultaneous,
        }
        self.possible_agents = names = list(self.game.names)
        self.agents: list[str] = []
        self.learner = names[self.game.learner]
        self.observation_spaces: dict[str, Any] = {
            name: observation_space(self.match.engine) for name in names
        }
        self.action_spaces: dict[str, Any] = {
            name: spaces.Discrete(len(self.game.actions)) for name in names
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def scripted_action(self, agent: str) -> int:
        """What that agent's script does now. Asking changes nothing."""
        return self.match.scripted_action(agent)

    def render(self) -> Array:
        """The whole world, as RGB."""
        return self.match.draw()

    def close(self) -> None:
        """There is nothing to release."""


class GameEnv(_Seats, AECEnv):
    """Seats move in turn or, in a simultaneous game, choose in turn and then all move.

    An agent's info lists its events since its own last move began.
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.match.reset(seed)
        self.agents = names = list(self.possible_agents)
        self.agent_selection = names[0]
        self.rewards = dict.fromkeys(names, 0.0)
        self._cumulative_rewards = dict.fromkeys(names, 0.0)
        self.terminations = dict.fromkeys(names, False)
        self.truncations = dict.fromkeys(names, False)
        self.infos: Infos = {name: {"events": ()} for name in names}

    def observe(self, agent: str) -> Observation:
        return self.match.observe(self.match.seat(agent))

    def step(self, action: int | None) -> None:
        match = self.match
        if self.agents and not match.is_running:
            if action is not None:
                raise InputError(f"the episode is over, so the only action is None, not {action!r}")
            self._was_dead_step(None)
            return
        match.require_running()
        mover, names = self.agent_selection, self.possible_agents
        report = match.move(match.checked_action(mover, action))
        self._cumulative_rewards[mover] = 0.0
        self.rewards = report.rewards.copy()
        for name, events in report.events.items():
            self._cumulative_rewards[name] += report.rewards[name]
            earlier = () if name == mover else self.infos[name]["events"]
            self.infos[name] = {"events": earlier + events}
        self.agent_selection = names[match.turn]
        if not match.is_running:
            self.terminations = dict.fromkeys(names, report.terminated)
            self.truncations = dict.fromkeys(names, report.truncated)


class ParallelGameEnv(_Seats, ParallelEnv):
    """A step is a round: all choose from the view at its start, and then move."""

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        self.match.reset(seed)
        self.agents = list(self.possible_agents)
        return self.match.observe_all(), {name: {"events": ()} for name in self.agents}

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        match, names = self.match, self.possible_agents
        match.require_running()
        report = match.move(*[match.action_in(actions, name) for name in names])
        if not match.is_running:
            self.agents = []
        return (
            match.observe_all(),
            report.rewards.copy(),
            dict.fromkeys(names, report.terminated),
            dict.fromkeys(names, report.truncated),
            {name: {"events": events} for name, events in report.events.items()},
        )


def env(game: Game | str | PathLike[str], render_mode: str | None = None) -> GameEnv:
    """A built-in game or a game file, as a turn-based (AEC) PettingZoo environment."""
    return GameEnv(game, render_mode)


def parallel_env(
    game: Game | str | PathLike[str], render_mode: str | None = None
) -> ParallelGameEnv:
    """A built-in game or a game file, as a parallel PettingZoo environment."""
    return ParallelGameEnv(game, render_mode)
