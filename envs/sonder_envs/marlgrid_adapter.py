"""A MarlGrid environment that the user built, as a parallel PettingZoo environment."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError

ByAgent = dict[str, Any]

NEEDED = ("agents", "gen_obs_grid", "max_steps", "step_count")


def import_marlgrid() -> ModuleType:
    """Imports MarlGrid, repaired for today's NumPy and Gym. Returns `marlgrid.envs`."""
    try:
        # With this option on, importing MarlGrid needs a display.
        importlib.import_module("pyglet").options["shadow_window"] = False
        envs = importlib.import_module("marlgrid.envs")
    except ImportError as error:
        raise InputError(f"MarlGrid cannot be imported: {error}") from error
    base, agents = (importlib.import_module(f"marlgrid.{name}") for name in ("base", "agents"))
    # MarlGrid alone gets the aliases that NumPy has dropped.
    with_aliases = ModuleType("numpy")
    vars(with_aliases).update(vars(np), float=float, int=int)
    vars(base)["np"] = vars(agents)["np"] = with_aliases
    base.MultiGridEnv.seed = _seed
    return envs


def _seed(env: Any, seed: int | None = 1337) -> list[int | None]:
    """MarlGrid calls `randint`, which the generators of today's Gym lack."""
    env.np_random = np.random.RandomState(np.random.MT19937(seed))
    return [seed]


class MarlGridEnv(ParallelEnv):
    def __init__(self, env: Any, symbolic: bool = False) -> None:
        self.marlgrid, self.symbolic = getattr(env, "unwrapped", env), symbolic
        if missing := [name for name in NEEDED if not hasattr(self.marlgrid, name)]:
            raise InputError(
                f"{type(env).__name__} is not a MarlGrid environment: it has no {missing[0]!r}"
            )
        self.metadata = {"name": type(self.marlgrid).__name__, "render_modes": ["rgb_array"]}
        self.render_mode = "rgb_array"
        self._members = {f"agent_{i}": agent for i, agent in enumerate(self.marlgrid.agents)}
        self.possible_agents = list(self._members)
        self.agents: list[str] = []
        self.observation_spaces = {
            name: _symbols_space(agent) if symbolic else _rebuilt(agent.observation_space)
            for name, agent in self._members.items()
        }
        self.action_spaces = {n: _rebuilt(agent.action_space) for n, agent in self._members.items()}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            _seed(self.marlgrid, seed)
        # Headings survive MarlGrid's reset, and would make an episode depend on the last one.
        for agent in self._members.values():
            agent.dir = 0
        self.agents = list(self.possible_agents)
        return self._observations(self.marlgrid.reset()), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not self.agents:
            raise InputError("no episode is running: call reset() first")
        for name in self.agents:
            if not self.action_spaces[name].contains(action := actions.get(name)):
                space = self.action_spaces[name]
                raise InputError(f"{name!r} cannot take the action {action!r}; it has {space}")
        # MarlGrid wants an action for finished agents too, and ignores it.
        joint = [int(actions[name]) if name in self.agents else 0 for name in self._members]
        seen, paid, done, _ = self.marlgrid.step(joint)
        live, out_of_time = self.agents, bool(self.marlgrid.step_count >= self.marlgrid.max_steps)
        observations = self._observations(seen)
        rewards = {n: float(r) for n, r in zip(self._members, paid, strict=True) if n in live}
        terminated = {n: bool(self._members[n].done or (done and not out_of_time)) for n in live}
        truncated = {name: out_of_time and not terminated[name] for name in live}
        self.agents = [name for name in live if not (terminated[name] or truncated[name])]
        return observations, rewards, terminated, truncated, {name: {} for name in live}

    def render(self) -> Array:
        return np.asarray(self.marlgrid.render(mode="rgb_array"), np.uint8)

    def close(self) -> None:
        """It opens no window, so there is nothing to release."""

    def _observations(self, seen: list[Any]) -> ByAgent:
        return {
            name: self._symbols(name)
            if self.symbolic
            else _cast(self.observation_spaces[name], raw)
            for name, raw in zip(self._members, seen, strict=True)
            if name in self.agents
        }

    def _symbols(self, name: str) -> Array:
        grid, visible = self.marlgrid.gen_obs_grid(self._members[name])
        return np.ascontiguousarray(grid.encode(visible)[..., 0].T, np.uint8)


def from_marlgrid(env: Any, symbolic: bool = False) -> MarlGridEnv:
    """The agents are `agent_0`, `agent_1` and so on. They observe what MarlGrid gives them or,
    with `symbolic`, the type of the object on each cell in view."""
    return MarlGridEnv(env, symbolic)


def _symbols_space(agent: Any) -> spaces.Box:
    types = len(agent.recursive_subclasses())
    return spaces.Box(0, types - 1, (agent.view_size, agent.view_size), np.uint8)


def _rebuilt(space: Any) -> spaces.Space[Any]:
    """One of old Gym's spaces as Gymnasium's."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _rebuilt(part) for key, part in space.spaces.items()})
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    return spaces.Box(space.low, space.high, space.shape, space.dtype)


def _cast(space: spaces.Space[Any], value: Any) -> Any:
    """MarlGrid's observations are of wider types than its spaces declare."""
    if isinstance(space, spaces.Dict):
        return {key: _cast(part, value[key]) for key, part in space.items()}
    return np.asarray(value, space.dtype)
