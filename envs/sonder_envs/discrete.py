"""A Gymnasium environment with numbered states and actions, for agents that learn tables."""

import math
from collections.abc import Mapping
from functools import reduce
from textwrap import shorten
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from sonder_envs.errors import InputError
from sonder_envs.plugins import is_reference, load_callable, raised


def is_registered(name: str) -> bool:
    """Whether Gymnasium knows this id, in any version."""
    family = name.rpartition("-v")[0] or name
    return any(known.rpartition("-v")[0] in (family, name) for known in gymnasium.registry)


class Numbering:
    """Numbers the values of a Discrete or MultiDiscrete space, or a Tuple of Discrete ones."""

    def __init__(self, space: Any, what: str) -> None:
        self.space, self.what = space, what
        parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
        if isinstance(space, spaces.MultiDiscrete):
            self.sizes, self.starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        elif all(isinstance(part, spaces.Discrete) for part in parts):
            self.sizes, self.starts = [int(p.n) for p in parts], [int(p.start) for p in parts]
        else:
            raise InputError(
                f"{what}s are {shorten(str(space), 80)}, and a table needs Discrete, MultiDiscrete "
                "or a Tuple of Discrete"
            )
        self.size = math.prod(self.sizes)

    def number(self, value: Any) -> int:
        number = 0
        parts = [value] if isinstance(value, int) else np.ravel(value).tolist()
        fits = len(parts) == len(self.sizes)
        for part, size, start in zip(parts, self.sizes, self.starts, strict=False):
            fits = fits and part in range(start, start + size)
            number = number * size + int(part) - start if fits else 0
        if not fits:
            raise InputError(f"{self.what} {value!r:.60} is not in {self.space}")
        return number

    def value(self, number: int) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return number + self.starts[0]
        parts = np.add(np.unravel_index(number, self.sizes), self.starts)
        if isinstance(self.space, spaces.Tuple):
            return tuple(parts.tolist())
        return parts.reshape(self.space.shape).astype(self.space.dtype)

    def legal(self, mask: Any) -> np.ndarray:
        """An action of several parts may have a mask for each, in a tuple or end to end."""
        if isinstance(self.space, spaces.Discrete):
            return np.array(mask, bool).ravel()
        flat = np.concatenate([np.ravel(part) for part in mask]).astype(bool)
        if len(flat) != sum(self.sizes) or (len(flat) == self.size and np.ndim(mask[0]) == 0):
            return flat
        return reduce(np.logical_and.outer, np.split(flat, np.cumsum(self.sizes)[:-1])).ravel()


class DiscreteEnv:
    """`name` is an id, or `package.module:function`. Faults in its code raise InputError."""

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        self.name = name
        # Gymnasium's own `module:Name-v0` imports the module, and then looks the id up.
        if is_reference(name) and "-" not in name.partition(":")[2]:
            self.env = self._call(load_callable(name), **arguments)
        else:
            self.env = self._call(gymnasium.make, name, **arguments)
        if not isinstance(self.env, gymnasium.Env):
            raise InputError(f"{name} returned a {type(self.env).__name__}, not a gymnasium.Env")
        self._states = Numbering(
            getattr(self.env, "observation_space", None), f"{name}'s observation"
        )
        self._actions = Numbering(getattr(self.env, "action_space", None), f"{name}'s action")
        self.shape = self._states.size, self._actions.size
        # sb3-contrib's convention.
        has_method = self.env.has_wrapper_attr("action_masks")
        self._action_masks = self.env.get_wrapper_attr("action_masks") if has_method else None
        self.legal: list[bool] | None = None
        """Which actions are allowed in the latest state, if the environment says."""

    def reset(self, seed: int | None) -> int:
        state, info = self._returned(2, self.env.reset, seed=seed)
        self._read_mask(info, ended=False)
        return self._states.number(state)

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        result = self._returned(5, self.env.step, self._actions.value(action))
        state, reward, terminated, truncated, info = result
        if not math.isfinite(reward := self._call(float, reward)):
            raise InputError(f"{self.name} gave the reward {reward}")
        self._read_mask(info, ended=terminated or truncated)
        return self._states.number(state), reward, bool(terminated), bool(truncated)

    def close(self) -> None:
        self._call(self.env.close)

    def _read_mask(self, info: Any, ended: bool) -> None:
        mask = info.get("action_mask") if isinstance(info, Mapping) else None
        if mask is None and callable(self._action_masks):
            # In a list, or two parts of two, end to end, would pass for a mask of the four actions.
            mask = [self._call(lambda: np.hstack(self._action_masks()))]
        self.legal = None
        if mask is None:
            return
        legal = self._call(self._actions.legal, mask).tolist()
        if len(legal) != (actions := self.shape[1]):
            raise InputError(
                f"{self.name}'s action_mask has {len(legal)} entries, for {actions} actions"
            )
        if any(legal):
            self.legal = legal
        elif not ended:
            raise InputError(f"{self.name} goes on, but its action_mask allows no action")

    def _returned(self, values: int, method: Any, /, *arguments: Any, **named: Any) -> Any:
        result = self._call(method, *arguments, **named)
        if not isinstance(result, tuple) or len(result) != values:
            raise InputError(f"{self.name}: {method.__name__} must return {values} values")
        return result

    def _call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except gymnasium.error.Error as error:
            raise InputError(f"{self.name}: {error}") from None
        except Exception as error:
            raise InputError(f"{self.name} {raised(error)}") from error
