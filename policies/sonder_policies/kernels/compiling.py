"""How the kernels are compiled."""

import zlib
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.threads import call_on_threads, usable_threads
from sonder_policies.kernels.checking import checked

# Numba's cache notices edits to a kernel's own file, but not to the kernels that it calls. It
# files a kernel under its name, so each name ends in the checksum of them all.
_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), _HERE.with_name("equations.py")]
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, _FILES)))

# These flags let sums be vectorized and fused, and still carry a NaN through.
_FAST = {"contract", "reassoc"}


def _compile(function: Any, **options: Any) -> Any:
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ += f"_{_SOURCES}{'_parallel' * options.get('parallel', False)}"
    options |= {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(**options)(copy)


# Python cannot call a kernel made by these three. Its way in would take long to compile.
allocating: Any = partial(_compile, no_cpython_wrapper=True)

inner: Any = partial(allocating, _nrt=False, fastmath=_FAST)
"""For a kernel that neither allocates nor returns an array, and so need not count references."""

exact: Any = partial(inner, fastmath=False)
"""The same, rounding each operation as torch does."""


def over_seeds(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles a loop over the seeds of its first argument, which is parallel where it can be.

    Numba may drop writes in such a loop, so it should only call other kernels. Its name
    needs an entry in `references` and in `samples`.
    """
    # A large population's call takes seconds, and must not hold up Python's other threads.
    serial = checked(_compile(function, nogil=True))
    parallel = checked(_compile(function, nogil=True, parallel=True))

    @wraps(function)
    def call(*arguments: Any) -> None:
        seeds = len(arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0])
        if seeds == 1 or usable_threads() == 1:
            serial(*arguments)
        else:
            call_on_threads(seeds, parallel, *arguments)

    return call


@allocating
def aligned(rows: int, columns: int) -> Array:
    """An empty float32 matrix that starts on a cache line."""
    raw = np.empty(rows * columns + 16, np.float32)
    skip = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[skip : skip + rows * columns].reshape(rows, columns)
