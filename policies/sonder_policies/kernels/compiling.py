"""How the kernels are compiled."""

import zlib
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.jit import jit
from sonder_envs.threads import call_in_shares
from sonder_policies.kernels.checking import checked

# Numba's cache notices edits to a kernel's own file, but not to the kernels that it calls. It
# files a kernel under its name, so each name ends in the checksum of them all.
_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), _HERE.with_name("equations.py")]
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, _FILES)))

Share = tuple[int, int]

# These flags let sums be vectorized and fused, and still carry a NaN through.
_FAST = {"contract", "reassoc"}


def _compile(function: Any, **options: Any) -> Any:
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ += f"_{_SOURCES}"
    return jit(error_model="numpy", **options)(copy)


# Python cannot call a kernel made by these three.
allocating: Any = partial(_compile, no_cpython_wrapper=True)

inner: Any = partial(allocating, _nrt=False, fastmath=_FAST)
"""For a kernel that neither allocates nor returns an array, and so need not count references."""

exact: Any = partial(inner, fastmath=False)
"""The same, rounding each operation as torch does."""


def over_seeds(per_thread: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compiles a loop over a `share` of the seeds, (first, stop), which callers leave out.

    Their first argument has a leading axis of seeds, and `per_thread` of its elements are work
    enough to wake a thread for. The name needs an entry in `references` and in `samples`.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        kernel = checked(_compile(function, nogil=True))

        @wraps(function)
        def call(*arguments: Any) -> None:
            first = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
            seeds = len(first)
            if (most := min(seeds, first.size // per_thread)) < 2:
                kernel((0, seeds), *arguments)
            else:
                call_in_shares(most, kernel, seeds, *arguments)

        return call

    return decorate


@allocating
def aligned(rows: int, columns: int) -> Array:
    """An empty float32 matrix that starts on a cache line."""
    raw = np.empty(rows * columns + 16, np.float32)
    skip = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[skip : skip + rows * columns].reshape((rows, columns))
