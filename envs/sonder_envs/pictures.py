"""Pictures at their own size, as the acting networks take them."""

import base64
import math
import zlib

import numpy as np
from pydantic import Field

from sonder_envs.arrays import Array
from sonder_envs.inputs import Settings


class Picture(Settings):
    """[rows, columns, channels], of uint8 unless the environment's values do not fit that."""

    rows: int = Field(ge=1)
    columns: int = Field(ge=1)
    channels: int = Field(ge=1)
    is_float: bool = False
    spread: float = Field(default=1.0, gt=0)
    """A network takes the background from a picture, and divides the rest by this."""
    packed_background: str = ""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.channels

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("<f4" if self.is_float else "u1")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def background(self) -> Array:
        """The mean picture of random play."""
        packed = base64.b64decode(self.packed_background)
        content = zlib.decompressobj().decompress(packed, self.nbytes)
        return np.frombuffer(content, self.dtype).reshape(self.shape).astype(np.float32)

    def against(self, background: Array, spread: float) -> "Picture":
        values = (background if self.is_float else background.round()).astype(self.dtype)
        packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
        return self.model_copy(update={"packed_background": packed, "spread": spread})
