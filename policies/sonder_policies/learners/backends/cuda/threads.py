"""Running a Numba function of the CPU's on a device, a thread to each world or row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, cast

import numba
import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array

# A world's thread mostly waits for memory, so small blocks spread few worlds over the processors.
BLOCK = 32
# Numba's simulator starts a thread of Python's for each.
SIMULATED_THREADS = 3

threaded: Any = cast(Any, numba).njit(_nrt=False, error_model="numpy")
"""For a function to `launch`. Its last argument is a share: its first index, and the next share's.

It allocates nothing, and writes nothing that another index reads or writes.
"""


@dataclass(frozen=True)
class Records:
    """NumPy records on a device. To torch they are bytes."""

    bytes: Tensor
    dtype: np.dtype[Any]

    def __getitem__(self, name: str) -> Tensor:
        """A view of one field, which is a single number in each record."""
        kind, first = cast(Any, self.dtype.fields)[name]
        column = self.bytes.view(-1, self.dtype.itemsize)[:, first : first + kind.itemsize]
        return column.view(getattr(torch, kind.name))[:, 0]


def upload(array: Array, device: torch.device) -> Any:
    """A copy, as a tensor or as `Records`."""
    if array.dtype.names is None:
        return torch.tensor(array, device=device)
    return Records(torch.tensor(array.view(np.uint8), device=device), array.dtype)


def launch(function: Callable[..., None], count: int, device: torch.device, *given: Any) -> None:
    """Calls `function(*given, share)` for shares of `range(count)`, on torch's current stream.

    Where the device is no GPU, Numba's simulator does.
    """
    (_on_gpu if device.type == "cuda" else _in_simulator)(function, count, given)


def _in_simulator(function: Callable[..., None], count: int, given: tuple[Any, ...]) -> None:
    from numba.cuda.simulator.kernel import FakeCUDAKernel, _get_kernel_context

    kernel = FakeCUDAKernel(_kernel(function, lambda axes: _get_kernel_context().grid(axes)), False)
    each = -(-count // SIMULATED_THREADS)
    kernel[1, SIMULATED_THREADS](count, each, _as_arrays(given, Tensor.numpy))


def _on_gpu(function: Callable[..., None], count: int, given: tuple[Any, ...]) -> None:
    from numba import cuda

    arguments = _as_arrays(given, lambda tensor: cuda.as_cuda_array(tensor, sync=False))
    stream = torch.cuda.current_stream().cuda_stream
    layout = -(-count // BLOCK), BLOCK, stream and cuda.external_stream(stream)
    _compiled(function)[layout](count, 1, arguments)


def _as_arrays(value: Any, view: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_as_arrays(part, view) for part in value)
    if isinstance(value, Records):
        return view(value.bytes).view(value.dtype)
    return view(value) if isinstance(value, Tensor) else value


def _kernel(function: Callable[..., None], grid: Callable[[int], int]) -> Callable[..., None]:
    def kernel(count: int, each: int, arguments: tuple[Any, ...]) -> None:
        first = grid(1) * each
        if first < count:
            function(*arguments, (first, min(first + each, count)))

    return kernel


class _NoneAsNull:
    """numba-cuda compiles for an argument of None, but has no way of its own to pass it."""

    def prepare_args(self, kind: Any, value: Any, **_: Any) -> tuple[Any, Any]:
        return (numba.uint64, 0) if value is None else (kind, value)


@cache
def _compiled(function: Callable[..., None]) -> Any:
    cuda = import_module("numba.cuda")
    config: Any = import_module("numba.cuda.core.config")
    config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    return cuda.jit(_kernel(function, cuda.grid), extensions=[_NoneAsNull()])
