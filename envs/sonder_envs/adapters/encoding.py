"""A PettingZoo observation as one flat array. Its fields are plain data, which a run stores."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from operator import not_
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field as Declared
from pydantic import model_validator

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings
from sonder_envs.spec import EnvSpec, Grid

MASK = "action_mask"
IMAGE_SIDE = 16
# An array whose sides reach the first is a picture if it runs to 255, and the second in any case.
LEAST_SIDE, PICTURE_SIDE = 8, 32
MOST_SYMBOLS = 32
MOST_FEATURES = 16_384
LARGE = 2**24
FILLERS = {"constant": 1, "padding": 0}


class Field(Settings):
    """One array in an observation, at `path` within its dicts and tuples."""

    path: list[str | int]
    shape: list[int]
    kind: Literal["numbers", "symbols", "image", "grid", "constant", "padding"]
    origin: list[int | float] = []  # noqa: RUF012
    """Taken from each entry first, in 64 bits, so that a large offset costs no precision.
    Without one, as in format 1, the arithmetic is float32's and an image's is uint8's."""
    centre: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """What is taken from each entry: its mean, or for symbols the lowest one."""
    spread: list[float] = []  # noqa: RUF012
    """What each number is divided by."""
    symbols: int = 0
    rows_axis: int = Declared(default=0, ge=0, exclude_if=not_)
    """An image's columns follow it, and all its other axes are channels."""
    in_bytes: bool = Declared(default=False, exclude_if=not_)
    """Whether a picture's values are bytes."""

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
            channels = math.prod(self.shape) // math.prod(self.sides)
            return math.prod(min(side, IMAGE_SIDE) for side in self.sides) * channels
        return math.prod(self.shape) * (self.symbols if self.kind == "symbols" else 1)

    @property
    def sides(self) -> list[int]:
        return self.shape[self.rows_axis : self.rows_axis + 2]

    @property
    def is_picture(self) -> bool:
        """Whether it is an image of which the features are only a reduced copy."""
        return self.kind == "image" and max(self.sides) > IMAGE_SIDE

    def upright(self, images: Array) -> Array:
        """[images, *shape] -> [images, rows, columns, channels]"""
        moved = np.moveaxis(images, (self.rows_axis + 1, self.rows_axis + 2), (1, 2))
        return moved.reshape(*moved.shape[:3], math.prod(moved.shape[3:]))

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
        if self.kind in FILLERS:
            return np.full((len(observations), self.size), FILLERS[self.kind], np.float32)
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
            values = np.array([self._reduced(pixels) for pixels in self.upright(values)])
        elif self.origin:
            values = self.from_origin(values.reshape(len(values), -1))
        return values.reshape(len(values), -1)

    def from_origin(self, values: Array) -> Array:
        if values.dtype.kind in "iu" and values.itemsize == 8 and isinstance(self.origin[0], int):
            # float64 would round these, and a difference of integers is right even if it wraps.
            origin = np.array([each % 2**64 for each in self.origin], np.uint64).view(np.int64)
            return (values.astype(np.int64) - origin).astype(np.float64)
        return np.subtract(values, self.origin, dtype=np.float64)

    def _reduced(self, pixels: Array) -> Array:
        rows, columns, _ = pixels.shape
        if self.origin:
            short = _averages(rows) @ self.from_origin(pixels.reshape(rows, -1))
            return _averages(columns) @ short.reshape(len(short), columns, -1)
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


def padded(fields: list[Field], size: int) -> list[Field]:
    missing = size - sum(field.size for field in fields)
    return [*fields, Field(path=[], shape=[missing], kind="padding")] if missing else fields


def observed(fields: Sequence[Field]) -> list[Field]:
    """Those that come from the observation."""
    return [field for field in fields if field.kind not in FILLERS]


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
    if task.pictures:
        found = [(*f.sides, math.prod(f.shape)) for f in fields if f.is_picture]
        wanted = [(p.rows, p.columns, math.prod(p.shape)) for p in task.pictures.pictures]
        numbers = sum(field.size for field in fields if not field.is_picture)
        if (found, numbers, 1) != (wanted, task.pictures.numbers, task.pictures.frames):
            raise ValueError("its fields do not give the task's pictures")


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
        raise InputError(f"a {type(space).__name__} space cannot be read")
    else:
        yield _field_of_box(space, place)


def _field_of_box(space: Any, place: dict[str, Any]) -> Field:
    shape, low, high = space.shape, space.low.min().item(), space.high.max().item()
    field = Field(**place, kind="numbers")
    if len(shape) < 2:
        return field
    if np.issubdtype(space.dtype, np.integer) and 2 < high - low + 1 <= MOST_SYMBOLS:
        field = Field(**place, kind="symbols", symbols=high - low + 1, origin=[low])
    pairs = list(pairwise(shape))
    sides = max(pairs, key=lambda pair: (min(pair), pair[0] == pair[1]))
    to_255, is_rgb = (space.high == 255).all(), len(shape) == 3 and shape[2] == 3
    if min(sides) >= LEAST_SIDE and max(sides) > IMAGE_SIDE:
        is_large = min(sides) >= PICTURE_SIDE and field.kind == "numbers"
        is_image = to_255 or is_large or field.size > MOST_FEATURES
    else:
        is_image, sides = is_rgb and to_255, pairs[0]
    if not is_image:
        return field
    in_bytes = space.dtype in (np.uint8, np.bool_) and max(sides) > IMAGE_SIDE
    return Field(**place, kind="image", rows_axis=pairs.index(sides), in_bytes=in_bytes)
