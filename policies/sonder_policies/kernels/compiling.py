"""How the kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from sonder_envs.task import Array

# Numba's cache notices edits to a kernel's own file, but not to the kernels that it calls. It
# files a kernel under its name, so each name ends in the checksum of them all.
_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), _HERE.with_name("equations.py")]
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, _FILES)))

# These flags let sums be vectorized and fused, and still carry a NaN through.
_FAST = {"contract", "reassoc"}


def _compiler(**options: Any) -> Any:
    def compile_kernel(function: Any) -> Any:
        function.__qualname__ += f"_{_SOURCES}"
        return numba.njit(cache=True, error_model="numpy", **options)(function)

    return compile_kernel


inner = _compiler(_nrt=False, fastmath=_FAST)
"""For a kernel that allocates nothing, and so need not count references to its arrays."""

exact = _compiler(_nrt=False, fastmath=False)
"""The same, rounding each operation as torch does."""

allocating = _compiler()


def over_seeds(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles a parallel loop over the seeds of its first argument. It wakes no more threads than
    there are seeds: on a busy machine, waiting for an idle one costs milliseconds."""
    compiled = _compiler(parallel=True)(function)

    def call(*arguments: Any) -> None:
        first = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
        threads, seeds = numba.get_num_threads(), len(first)
        if threads <= seeds:
            return compiled(*arguments)
        numba.set_num_threads(seeds)
        try:
            compiled(*arguments)
        finally:
            numba.set_num_threads(threads)

    return call


@allocating
def aligned(rows: int, columns: int) -> Array:
    """An empty float32 matrix that starts on a cache line."""
    raw = np.empty(rows * columns + 16, np.float32)
    skip = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[skip : skip + rows * columns].reshape(rows, columns)
