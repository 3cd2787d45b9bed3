"""A game as an RLlib environment, and what is within one. Nothing else here imports Ray."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from sonder_envs.adapters.matches import is_turn_based
from sonder_envs.adapters.probing import Request, probe
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.games.environments import GameEnv, ParallelGameEnv
from sonder_envs.games.game import load_game
from sonder_envs.games.match import Match, observation_space
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.inputs import Settings, validate
from sonder_envs.opening import open_environment
from sonder_envs.source import EnvSource
from sonder_envs.transitions import blank_rollout
from sonder_envs.watching.recorders import GameRecorder, PettingZooRecorder, Recorder, Watch

ByAgent = dict[Any, Any]


class EnvConfig(Settings):
    game: Any
    """A built-in name, a path or a Game."""
    one_hot: bool = False
    """Seats without a script get one flat vector and no mask, as RLlib's stock networks need."""
    planes: bool = False
    """They get their view as [rows, columns, channels] and no mask, for a convolutional network."""


class MultiAgentGame(MultiAgentEnv):
    """One step is one seat's move. Scripted seats alone also observe the world's `state`."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        settings = validate(EnvConfig, dict(config or {}), "env_config")
        if settings.one_hot and settings.planes:
            raise InputError("env_config: choose one of one_hot and planes")
        self.game = load_game(settings.game)
        self.match = Match(self.game)
        self._scripted = [agent.policy in SCRIPTS for agent in self.game.agents]
        self._grid = self.match.engine.task.grid
        self._sizes = np.array(self._grid.sizes)
        self._offsets = np.cumsum(self._sizes) - self._sizes
        self._encode = (
            self._one_hot if settings.one_hot else self._planes if settings.planes else None
        )
        self.possible_agents, self.agents = list(self.game.names), list(self.game.names)
        self.observation_spaces = {n: self._space(seat) for n, seat in self.match.seats.items()}
        self.action_spaces: ByAgent = {
            n: spaces.Discrete(len(self.game.actions)) for n in self.game.names
        }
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
        if self._encode and not self._scripted[seat]:
            return spaces.Box(0, 1, self._encode(np.zeros_like(self._sizes)).shape, np.float32)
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
        elif self._encode:
            return self._encode(observation["observation"])
        return observation

    def _one_hot(self, entries: Array) -> Array:
        vector = np.zeros(self._sizes.sum(), np.float32)
        vector[self._offsets + entries] = 1
        return vector

    def _planes(self, entries: Array) -> Array:
        """A plane for each kind of cell, then a constant one for each flag and coordinate."""
        grid = self._grid
        kinds = entries[: grid.cells, None] == np.arange(len(grid.kinds))
        rest = entries[grid.cells :] / np.maximum(1, self._sizes[grid.cells :] - 1)
        planes = np.hstack([kinds, np.tile(rest, (grid.cells, 1))], dtype=np.float32)
        return planes.reshape(grid.rows, grid.columns, -1)


def pettingzoo_in(env: Any) -> Any:
    """The environment within one of RLlib's two PettingZoo wrappers, or None."""
    if isinstance(env, PettingZooEnv):
        return env.env
    return env.par_env if isinstance(env, ParallelPettingZooEnv) else None


def match_in(env: Any) -> Match | None:
    """The game's world that an RLlib environment plays, if its steps fit the learner's rounds."""
    inner = getattr(pettingzoo_in(env), "unwrapped", env)
    if isinstance(inner, ParallelGameEnv) and inner.game.learner:
        return None
    return inner.match if isinstance(inner, MultiAgentGame | GameEnv | ParallelGameEnv) else None


def watch_for(
    build: Callable[[], Any],
    learner: str,
    options: Mapping[str, Any],
    *,
    looks_ahead: bool = False,
    shows_rewards: bool = False,
) -> Watch:
    """What to record of the RLlib environments that `build` makes, which `agents_of` accepts.
    `options` are those of a PettingZoo environment's `Request`."""
    with closing(build()) as env:
        match, inner, names = match_in(env), pettingzoo_in(env), agents_of(env)
    if match is None:
        request = {"learner": learner, "others": {n: "random" for n in names if n != learner}}
        name = type(getattr(inner, "unwrapped", inner)).__name__
        checked = validate(Request, {**options, **request}, "")
        recipe = probe(name, checked, lambda: pettingzoo_in(build()))
        if recipe.unlike or recipe.action_spaces or len(names) < 2:
            raise InputError(
                f"the agents of {name} can be watched only if there are several, with one "
                "observation space and one Discrete action space from 0"
            )
        if list(names) != recipe.task.agents:
            raise InputError(f"the agents of {name} can be watched only if their names are text")
        blank = blank_rollout(recipe.task, 1, 1, 2 if is_turn_based(inner) else 1)
        return Watch(EnvSource(name=name, recipe=recipe), blank, shows_rewards)
    source, _ = open_environment(match.game, {}, options)
    if not source.task.looks_ahead:
        raise InputError(
            f"RLlib's runners watch a game in which one agent learns and moves go in turn; "
            f"train {source.name} with sonder.train"
        )
    watch = Watch(source, game_rollout(source.task, 1, 1, True, looks_ahead), shows_rewards)
    if learner != watch.learner:
        raise InputError(f"the learner of {source.name} is {watch.learner!r}, not {learner!r}")
    return watch


def agents_of(env: Any) -> list[str]:
    if not isinstance(env, MultiAgentGame) and pettingzoo_in(env) is None:
        raise InputError(
            f"the others cannot be watched in a {type(env).__name__}; use MultiAgentGame, or a "
            "PettingZoo environment in RLlib's PettingZooEnv or ParallelPettingZooEnv"
        )
    return list((pettingzoo_in(env) or env).possible_agents)


def recorded(env: Any, watch: Watch) -> Recorder:
    if match := match_in(env.unwrapped):
        return GameRecorder(env, watch, match)
    return PettingZooRecorder(env, watch, pettingzoo_in(env.unwrapped))
