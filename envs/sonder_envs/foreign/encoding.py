"""A foreign observation as one flat array. The recipe is plain data, so a run can store it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings
from sonder_envs.task import Array, Grid, Task

MASK = "action_mask"
IMAGE_SIDE = 16
MOST_SYMBOLS = 32
MOST_FEATURES = 16_384


class Field(Settings):
    """One array in an observation, at `path` within its dicts and tuples."""

    path: list[str | int]
    shape: list[int]
    kind: Literal["numbers", "symbols", "image", "grid"]
    centre: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """What is taken from each entry: its mean, or for symbols the lowest one."""
    spread: list[float] = []  # noqa: RUF012
    """What each number is divided by."""
    symbols: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        entries = self.size if self.kind == "image" else math.prod(self.shape)
        if {len(self.centre), len(self.spread)} - {0, 1, entries}:
            raise ValueError("a field's centre and spread must fit its shape")
        return self

    @property
    def size(self) -> int:
        if self.kind == "image":
            return math.prod(min(side, IMAGE_SIDE) for side in self.shape[:2]) * 3
        return math.prod(self.shape) * (self.symbols if self.kind == "symbols" else 1)

    @property
    def is_scaled(self) -> bool:
        return self.kind in ("numbers", "image")

    def pick(self, observations: Sequence[Any]) -> Array:
        """[observations, *shape]"""
        try:
            for key in self.path:
                observations = [observation[key] for observation in observations]
            return np.reshape(observations, (len(observations), *self.shape))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"an observation does not fit its space: {error!r}") from None

    def encode(self, observations: Sequence[Any]) -> Array:
        values = self.pick(observations)
        if self.kind == "image":
            from PIL import Image

            size = [min(side, IMAGE_SIDE) for side in reversed(self.shape[:2])]
            images = (Image.fromarray(pixels) for pixels in values.astype(np.uint8, copy=False))
            values = np.array([image.resize(size, Image.Resampling.BOX) for image in images])
        values = values.reshape(len(values), -1) - np.array(self.centre or 0, np.float32)
        if self.is_scaled:
            return (values / np.array(self.spread or 1, np.float32)).astype(np.float32)
        if not 0 <= values.min() <= values.max() < self.symbols:
            raise InputError(f"an observation does not fit its space of {self.symbols} symbols")
        if self.kind == "grid":
            return values.astype(np.uint8)
        one_hot = values[..., None] == np.arange(self.symbols)
        return one_hot.reshape(len(values), -1).astype(np.float32)

    def standardized(self, values: Array) -> "Field":
        """The field that brings what this one encoded to a mean of 0 and a spread near 1."""
        if not np.isfinite(values).all():
            raise InputError("an observation holds a NaN or an infinity")
        # An entry that is nearly always the same must not grow huge when it is not.
        spread = np.maximum(values.std(0), np.ptp(values, axis=0) / 4)
        if self.kind == "image":
            spread = np.full_like(spread, spread.max())
        spread[spread == 0] = 1
        return self.model_copy(
            update={"centre": values.mean(0).tolist(), "spread": spread.tolist()}
        )


def encode(fields: Sequence[Field], observations: Sequence[Any]) -> Array:
    """[observations, entries]"""
    return np.hstack([field.encode(observations) for field in fields])


def require_fit(fields: Sequence[Field], task: Task) -> None:
    """The kernels trust that what the fields give is in range, so a stored recipe is checked."""
    view = task.observation
    symbols = [len(view.kinds)] if isinstance(view, Grid) else []
    fits = [field.symbols for field in fields if field.kind == "grid"] == symbols
    if isinstance(view, Grid):
        fits = fits and len(fields) == 1 and view.entries == view.cells
    if not fits or sum(field.size for field in fields) != view.entries:
        raise ValueError("its fields do not give the task's observations")


def action_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask in an observation or in its info, or None."""
    if isinstance(observation, Mapping) and MASK in observation:
        return observation[MASK]
    return info.get(MASK)


def fields_of(space: Any, path: tuple[str | int, ...] = ()) -> Iterator[Field]:
    from gymnasium import spaces

    place: dict[str, Any] = {"path": list(path), "shape": list(space.shape or ())}
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            if key != MASK or path:
                yield from fields_of(part, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = np.max(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        lowest = np.ravel(space.start).tolist()
        yield Field(**place, kind="symbols", symbols=int(count), centre=lowest)
    elif isinstance(space, spaces.MultiBinary):
        yield Field(**place, kind="numbers")
    elif not isinstance(space, spaces.Box):
        raise InputError(f"observations of the space {type(space).__name__} cannot be read")
    elif len(space.shape) == 3 and space.shape[2] == 3 and (space.high == 255).all():
        yield Field(**place, kind="image")
    else:
        low, count = float(space.low.min()), float(space.high.max()) - float(space.low.min()) + 1
        whole = np.issubdtype(space.dtype, np.integer)
        if whole and len(space.shape) > 1 and 2 < count <= MOST_SYMBOLS:
            yield Field(**place, kind="symbols", symbols=int(count), centre=[low])
        else:
            yield Field(**place, kind="numbers")
