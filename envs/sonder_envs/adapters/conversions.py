"""Multi-agent environments of other libraries, with PettingZoo's names for agents and spaces."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np


def is_rllib(kind: Any) -> bool:
    """By the name of its base, since importing RLlib takes seconds."""
    bases = getattr(kind, "__mro__", ())
    return any((b.__module__[:4], b.__name__) == ("ray.", "MultiAgentEnv") for b in bases)


def called(make: Any, arguments: Mapping[str, Any]) -> Any:
    """An RLlib class takes its arguments as one dict."""
    if is_rllib(make):
        try:
            bound = inspect.signature(make).bind(**arguments)
        except TypeError:
            return make(dict(arguments))
        return make(*bound.args, **bound.kwargs)
    return make(**arguments)


def converted(env: Any) -> Any:
    from gymnasium import Env, spaces
    from pettingzoo import ParallelEnv

    if is_rllib(type(env)):
        return RLlibEnv(env)
    if isinstance(env, Env) and not hasattr(env, "possible_agents"):
        pair: Any = [getattr(env, name, None) for name in ("observation_space", "action_space")]
        if all(isinstance(each, spaces.Tuple) for each in pair) and len(pair[0]) == len(pair[1]):
            return TupleEnv(env)
    declared = getattr(getattr(env, "observation_space", None), "__func__", None)
    if declared is ParallelEnv.observation_space and not hasattr(env, "observation_spaces"):
        # CoGrid's Overcooked declares no space.
        env.observation_space = _space_of(env.reset(seed=0)[0]).__getitem__
    return env


def _space_of(seen: Any) -> Any:
    from gymnasium import spaces

    if isinstance(seen, Mapping):
        return spaces.Dict({key: _space_of(part) for key, part in seen.items()})
    return spaces.Box(-np.inf, np.inf, np.shape(seen), np.float64)


class Converted:
    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, getattr(env, "metadata", None)

    def close(self) -> None:
        self.env.close()


class RLlibEnv(Converted):
    """A `MultiAgentEnv`. It steps in its own way, which `RLlibMatch` follows."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.reset, self.step = env.reset, env.step
        self.observation_space, self.action_space = env.get_observation_space, env.get_action_space
        listed = env.possible_agents or env.agents or env.observation_spaces
        self.possible_agents = list(listed or sorted(getattr(env, "_agent_ids", ())))


class TupleEnv(Converted):
    """A Gymnasium environment whose spaces are tuples with a part for each agent, as a parallel
    one. Level-based foraging is such."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.possible_agents = [f"agent_{seat}" for seat in range(len(env.action_space))]

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space[self.possible_agents.index(agent)]

    def action_space(self, agent: str) -> Any:
        return self.env.action_space[self.possible_agents.index(agent)]

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        self.agents = list(self.possible_agents)
        return self._named(self.env.reset(seed=seed)[0]), {}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        seen, paid, *flags, _ = self.env.step(tuple(actions[name] for name in self.agents))
        count = len(self.agents)
        # Every agent has to act in every step, so all end together.
        terminated, ended = bool(np.all(flags[0])), bool(np.all(np.logical_or(*flags)))
        rest = np.broadcast_to(paid, count), [terminated] * count, [ended > terminated] * count
        self.agents = [] if ended else self.agents
        return self._named(seen), *map(self._named, rest), {}

    def _named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
