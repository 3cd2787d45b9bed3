"""The kernels of a step, compiled again to split their loop over worlds among Numba's threads."""

from types import FunctionType
from typing import Any

import numba

from sonder_envs.games import batch


def _threaded(kernel: Any) -> Any:
    function = kernel.py_func
    twin = FunctionType(function.__code__, function.__globals__)
    # Numba's cache tells functions apart by their names, and not by their options.
    twin.__qualname__ += "_threaded"
    return numba.njit(cache=True, parallel=True, error_model="numpy")(twin)


script_worlds = _threaded(batch.script_worlds)
move_worlds = _threaded(batch.move_worlds)
finish_steps = _threaded(batch.finish_steps)
