"""A game as an RLlib environment. No other module of this package imports Ray."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from sonder_envs.arrays import Array
from sonder_envs.games.game import load_game
from sonder_envs.games.match import Match, observation_space
from sonder_envs.games.symbols import ACTIONS, SCRIPTS
from sonder_envs.inputs import Settings, validate

ByAgent = dict[Any, Any]


class EnvConfig(Settings):
    game: Any
    """A built-in name, a path or a Game."""
    one_hot: bool = False
    """Seats without a script get one flat vector and no mask, as RLlib's stock networks need."""


class MultiAgentGame(MultiAgentEnv):
    """One step is one seat's move. Scripted seats alone also observe the world's `state`."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        settings = validate(EnvConfig, dict(config or {}), "env_config")
        self.game, self._one_hot = load_game(settings.game), settings.one_hot
        self.match = Match(self.game)
        self._scripted = [agent.policy in SCRIPTS for agent in self.game.agents]
        sizes = self.match.engine.task.observation.sizes
        self._offsets, self._inputs = np.cumsum([0, *sizes[:-1]]), sum(sizes)
        self.possible_agents, self.agents = list(self.game.names), list(self.game.names)
        self.observation_spaces = {n: self._space(seat) for n, seat in self.match.seats.items()}
        self.action_spaces: ByAgent = {n: spaces.Discrete(len(ACTIONS)) for n in self.game.names}
        super().__init__()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self.match.reset(seed)
        self._events: dict[str, tuple[str, ...]] = dict.fromkeys(self.game.names, ())
        return self._show([0])

    def step(self, action_dict: Mapping[Any, Any]) -> tuple[ByAgent, ...]:
        match, names = self.match, self.game.names
        match.require_running()
        report = match.move(match.action_in(action_dict, names[match.turn]))
        self._events = {name: self._events[name] + report.events[name] for name in names}
        seats = [match.turn] if match.is_running else list(range(len(names)))
        observations, infos = self._show(seats)
        ended = [*observations, "__all__"]
        return (
            observations,
            report.rewards.copy(),
            dict.fromkeys(ended, report.terminated),
            dict.fromkeys(ended, report.truncated),
            infos,
        )

    def render(self) -> Array:
        return self.match.draw()

    def _space(self, seat: int) -> spaces.Space[Any]:
        if self._one_hot and not self._scripted[seat]:
            return spaces.Box(0, 1, (self._inputs,), np.float32)
        return observation_space(self.match.engine, state=self._scripted[seat])

    def _show(self, seats: list[int]) -> tuple[ByAgent, ByAgent]:
        """Those seats' observations, and their events since they last had one."""
        observations, infos = {}, {}
        for seat in seats:
            name = self.game.names[seat]
            observations[name], infos[name] = self._observe(seat), {"events": self._events[name]}
            self._events[name] = ()
        return observations, infos

    def _observe(self, seat: int) -> Any:
        observation = self.match.observe(seat)
        if self._scripted[seat]:
            observation["state"] = self.match.engine.snapshots()[0]
        elif self._one_hot:
            vector = np.zeros(self._inputs, np.float32)
            vector[self._offsets + observation["observation"]] = 1
            return vector
        return observation
