"""Reading and measuring an observation's pictures at their own size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sonder_envs.adapters.encoding import Field, encode, finite
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.pictures import Picture
from sonder_envs.spec import Pictures


def encode_pictures(view: Pictures, fields: Sequence[Field], observations: Sequence[Any]) -> Array:
    """[observations, bytes]: one frame of `view`."""
    large = [field for field in fields if field.is_picture]
    parts = [_pixels(f, p, observations) for f, p in zip(large, view.pictures, strict=True)]
    if view.numbers:
        parts.append(encode([field for field in fields if not field.is_picture], observations))
    return np.hstack([part.reshape(len(part), -1).view(np.uint8) for part in parts])


def _pixels(field: Field, picture: Picture, observations: Sequence[Any]) -> Array:
    pixels = field.upright(field.pick(observations))
    if picture.is_float:
        return finite(np.ascontiguousarray(field.from_origin(pixels), picture.dtype))
    whole = np.ascontiguousarray(pixels, np.uint8)
    if pixels.dtype != np.uint8 and (whole != pixels).any():
        raise InputError(f"an observation does not fit its space: {field.label} is not 0 to 255")
    return whole


class PictureMeasure:
    """Of one field, over random play."""

    def __init__(self, field: Field) -> None:
        rows, columns, channels = field.upright(np.empty((0, *field.shape))).shape[1:]
        self.field, self._count = field, 0
        self._picture = Picture(
            rows=rows, columns=columns, channels=channels, is_float=not field.in_bytes
        )
        self._total = np.zeros(self._picture.shape)
        self._low, self._high, self._squares = self._total + np.inf, self._total - np.inf, 0.0

    def add(self, observation: Any) -> None:
        pixels = _pixels(self.field, self._picture, [observation])[0].astype(np.float64)
        self._count += 1
        self._total += pixels
        self._squares += np.vdot(pixels, pixels)
        np.minimum(self._low, pixels, out=self._low)
        np.maximum(self._high, pixels, out=self._high)

    def measured(self) -> Picture:
        mean = self._total / self._count
        deviation = max(0, (self._squares / self._count - np.vdot(mean, mean)) / mean.size) ** 0.5
        # A pixel that is nearly always the same must not grow huge when it is not.
        spread = max(deviation, (self._high - self._low).max() / 4) or np.abs(mean).max() or 1
        return self._picture.against(mean, float(spread))
