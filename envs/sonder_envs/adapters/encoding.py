"""A PettingZoo observation as one flat array. Its fields are plain data, which a run stores."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings
from sonder_envs.spec import EnvSpec, Grid

MASK = "action_mask"
IMAGE_SIDE = 16
MOST_SYMBOLS = 32
MOST_FEATURES = 16_384
LARGE = 2**24


class Field(Settings):
    """One array in an observation, at `path` within its dicts and tuples."""

    path: list[str | int]
    shape: list[int]
    kind: Literal["numbers", "symbols", "image", "grid", "constant"]
    origin: list[int | float] = []  # noqa: RUF012
    """Taken from each entry first, in 64 bits, so that a large offset costs no precision.
    Without one, as in format 1, the arithmetic is float32's and an image's is uint8's."""
    centre: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """What is taken from each entry: its mean, or for symbols the lowest one."""
    spread: list[float] = []  # noqa: RUF012
    """What each number is divided by."""
    symbols: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        entries = self.size if self.kind == "image" else math.prod(self.shape)
        lengths = {len(self.centre), len(self.spread)} - {0, 1, entries}
        if lengths or len(self.origin) not in (0, 1, math.prod(self.shape)):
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

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observations: Sequence[Any]) -> Array:
        """[observations, *shape]"""
        try:
            for key in self.path:
                observations = [observation[key] for observation in observations]
            values = np.asarray(observations)
            if values.dtype.kind not in "biuf":
                values = values.astype(np.float64)
            return values.reshape(len(values), *self.shape)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"an observation does not fit its space: {error!r}") from None

    def encode(self, observations: Sequence[Any]) -> Array:
        if self.kind == "constant":
            return np.ones((len(observations), 1), np.float32)
        precision = np.float64 if self.origin else np.float32
        values = self.measure(observations) - np.array(self.centre or 0, precision)
        if self.is_scaled:
            return finite((values / np.array(self.spread or 1, precision)).astype(np.float32))
        if not 0 <= values.min() <= values.max() < self.symbols or (values % 1).any():
            finite(values)
            raise InputError(f"an observation does not fit its space of {self.symbols} symbols")
        if self.kind == "grid":
            return values.astype(np.uint8)
        one_hot = values[..., None] == np.arange(self.symbols)
        return one_hot.reshape(len(values), -1).astype(np.float32)

    def measure(self, observations: Sequence[Any]) -> Array:
        """[observations, entries]: from the origin, and with an image reduced."""
        values = self.pick(observations)
        if self.kind == "image":
            values = np.array([self._reduced(pixels) for pixels in values])
        elif self.origin:
            values = self._from_origin(values.reshape(len(values), -1))
        return values.reshape(len(values), -1)

    def _from_origin(self, values: Array) -> Array:
        if values.dtype.kind in "iu" and values.itemsize == 8 and isinstance(self.origin[0], int):
            # float64 would round these, and a difference of integers is right even if it wraps.
            origin = np.array([each % 2**64 for each in self.origin], np.uint64).view(np.int64)
            return (values.astype(np.int64) - origin).astype(np.float64)
        return np.subtract(values, self.origin, dtype=np.float64)

    def _reduced(self, pixels: Array) -> Array:
        rows, columns, _ = self.shape
        if self.origin:
            short = _averages(rows) @ self._from_origin(pixels.reshape(rows, -1))
            return _averages(columns) @ short.reshape(len(short), columns, 3)
        from PIL import Image

        size = min(columns, IMAGE_SIDE), min(rows, IMAGE_SIDE)
        image = Image.fromarray(finite(pixels).astype(np.uint8, copy=False))
        return np.asarray(image.resize(size, Image.Resampling.BOX))

    def anchored(self, observation: Any) -> "Field":
        """The field whose origin is this observation's large values; an image has only one."""
        values = finite(self.pick([observation])).ravel()[: 1 if self.kind == "image" else None]
        origin = values * (np.abs(values.astype(np.float64)) > LARGE)
        return self.model_copy(update={"origin": origin.tolist() if origin.any() else [0]})

    def standardized(self, values: Array) -> "Field":
        """The field that brings what this one measured to a mean of 0 and a spread near 1."""
        reach = np.ptp(finite(values), axis=0)
        reach[reach == 0] = np.nan
        # An entry that is nearly always the same must not grow huge when it is not.
        spread = np.nan_to_num(reach * np.maximum((values / reach).std(0), 1 / 4))
        if self.kind == "image":
            spread = np.full_like(spread, spread.max())
        spread[spread == 0] = 1
        return self.model_copy(
            update={"centre": values.mean(0).tolist(), "spread": spread.tolist()}
        )


def finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError("an observation holds a NaN or an infinity")
    return values


@cache
def _averages(side: int) -> Array:
    """[parts, side]: each pixel's share in each of the equal parts of an image's side."""
    edges, pixels = np.linspace(0, side, min(side, IMAGE_SIDE) + 1)[:, None], np.arange(side)
    overlap = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return overlap / overlap.sum(1, keepdims=True)


def with_constant(fields: Sequence[Field]) -> list[Field]:
    """A perceptron's first layer has no bias, so it is dead where all its inputs are 0, as at the
    mean. One-hot features never are, and other fields get a last feature that is always 1."""
    if all(field.is_scaled for field in fields):
        return [*fields, Field(path=[], shape=[1], kind="constant")]
    return list(fields)


def observed(fields: Sequence[Field]) -> list[Field]:
    """Those that come from the observation."""
    return [field for field in fields if field.kind != "constant"]


def encode(fields: Sequence[Field], observations: Sequence[Any]) -> Array:
    """[observations, entries]"""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.concatenate([field.encode(observations) for field in fields], axis=1)


def blame(fields: Sequence[Field], observations: Sequence[Any], agents: Sequence[str]) -> None:
    """After `encode` has failed: raises its error again, with the agent and the field."""
    for observation, agent in zip(observations, agents, strict=True):
        for field in fields:
            try:
                encode([field], [observation])
            except InputError as error:
                place = field.label + _first_not_finite(field, observation)
                raise InputError(f"{error}: {place} of {agent!r}") from None


def _first_not_finite(field: Field, observation: Any) -> str:
    try:
        places = np.argwhere(~np.isfinite(field.pick([observation])[0]))
    except InputError:
        return ""
    return str(places[0].tolist()) if places.size else ""


def require_fit(fields: Sequence[Field], task: EnvSpec) -> None:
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
    return info.get(MASK) if info else None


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
        yield Field(**place, kind="symbols", symbols=int(count), origin=lowest)
    elif isinstance(space, spaces.MultiBinary):
        yield Field(**place, kind="numbers")
    elif not isinstance(space, spaces.Box):
        raise InputError(f"observations of the space {type(space).__name__} cannot be read")
    elif len(space.shape) == 3 and space.shape[2] == 3 and (space.high == 255).all():
        yield Field(**place, kind="image")
    else:
        whole = np.issubdtype(space.dtype, np.integer) and len(space.shape) > 1
        low, high = space.low.min().item(), space.high.max().item()
        if whole and 2 < high - low + 1 <= MOST_SYMBOLS:
            yield Field(**place, kind="symbols", symbols=high - low + 1, origin=[low])
        else:
            yield Field(**place, kind="numbers")
