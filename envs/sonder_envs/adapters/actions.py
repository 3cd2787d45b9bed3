"""A seat's actions: numbered from 0 for the networks, and in its own space for the environment."""

import copy
import operator
from functools import cached_property
from textwrap import shorten
from typing import Any, Literal

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings
from sonder_envs.spec import MOST_ACTIONS


def described(space: Any) -> str:
    return shorten(str(space), 100, placeholder=" ...")


class Controls:
    """Where a space has few enough actions, an actor gives an action's number, and `size` counts
    them. Elsewhere, as in a continuous space, it gives the action itself, and `size` is 1."""

    def __init__(self, space: Any) -> None:
        from gymnasium import spaces

        from sonder_envs.discrete import Numbering

        self.space, self.is_single = space, isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.MultiBinary):
            space = spaces.MultiDiscrete(np.full(space.shape, 2), space.dtype)  # type: ignore[arg-type]
        self._numbering: Any
        try:
            self._numbering = Numbering(space, "the action")
            self.is_numbered = self.is_single or self._numbering.size <= MOST_ACTIONS
        except InputError:
            self.is_numbered = False
        self.size: int = self._numbering.size if self.is_numbered else 1
        self.start = int(space.start) if self.is_single else 0

    def for_environment(self, action: Any) -> Any:
        if self.is_single:
            return action + self.start
        return self._numbering.value(action) if self.is_numbered else copy.deepcopy(action)

    def from_zero(self, answers: Any) -> list[Any]:
        """Other libraries' networks count their actions from 0, whatever the space's start."""
        start = getattr(self.space, "start", 0)
        return [each + start for each in answers] if np.any(start) else list(answers)

    def read(self, answer: Any) -> Any:
        """From an action of the space to what an actor gives; None if it is no such action."""
        try:
            if self.is_single:
                number = operator.index(answer) - self.start
                return number if 0 <= number < self.size else None
            if self.is_numbered:
                return self._numbering.number(np.asarray(answer))
            if self.space.shape is None:
                return copy.deepcopy(answer) if answer in self.space else None
            # Many environments clip an action that is out of bounds, and their agents rely on it.
            values = np.array(answer, self.space.dtype).reshape(self.space.shape)
            return values if np.isfinite(values).all() else None
        except (TypeError, ValueError):
            return None

    @property
    def wanted(self) -> str:
        if self.is_single:
            return f"an action from {self.start} to {self.start + self.size - 1}"
        return f"an action in {described(self.space)}"

    def legal(self, mask: Any) -> Array:
        return self._numbering.legal(mask)

    def mask(self, legal: Array) -> Any:
        """The inverse of `legal`, in the form that the space's `sample` takes."""
        if self.is_single:
            return np.array(legal[: self.size], np.int8)
        table = np.reshape(legal[: self.size], self._numbering.sizes)
        by_part = (np.moveaxis(table, axis, 0) for axis in range(table.ndim))
        return tuple(each.reshape(len(each), -1).any(1).astype(np.int8) for each in by_part)

    def at_random(self, draw: float) -> Any:
        """For a space that is not numbered."""
        self._spare.seed(int(draw * 2**31))
        return self._spare.sample()

    @cached_property
    def _spare(self) -> Any:
        return copy.deepcopy(self.space)

    def stored(self) -> "ActionSpace":
        from gymnasium import spaces

        is_tuple, each = isinstance(self.space, spaces.Tuple), self._numbering
        return ActionSpace(
            form="number" if self.is_single else "tuple" if is_tuple else "array",
            sizes=each.sizes,
            starts=each.starts,
            shape=list(self.space.shape or ()),
        )


class ActionSpace(Settings):
    """A numbered space as plain data, so that a stored policy acts without its environment."""

    form: Literal["number", "array", "tuple"] = "number"
    sizes: list[int]
    starts: list[int] = [0]  # noqa: RUF012 (pydantic copies defaults)
    shape: list[int] = []  # noqa: RUF012

    @cached_property
    def controls(self) -> Controls:
        from gymnasium import spaces

        if self.form == "array":
            sizes, starts = (np.reshape(each, self.shape) for each in (self.sizes, self.starts))
            return Controls(spaces.MultiDiscrete(sizes, start=starts))
        pairs = zip(self.sizes, self.starts, strict=True)
        parts: list[Any] = [spaces.Discrete(size, start=start) for size, start in pairs]
        return Controls(parts[0] if self.form == "number" else spaces.Tuple(parts))
