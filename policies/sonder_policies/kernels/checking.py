"""Checking compiled code against NumPy, since a compiler can be wrong for one kind of CPU."""

from collections.abc import Iterator
from typing import Any, cast

import numba
import numpy as np
from numba.np.numpy_support import as_dtype

from sonder_envs.arrays import Array
from sonder_envs.errors import RunError
from sonder_policies.kernels import references
from sonder_policies.kernels.samples import SEEDS, samples

# As a share of an array's largest value. Rounding differs by a hundredth of this.
TOLERANCE = 1e-4


def checked(kernel: Any) -> Any:
    """Makes a kernel check each build, new or from the cache, before it takes it on.

    Numba can neither call nor cache a build that fails, so every later try fails too.
    """
    take_on = kernel.add_overload

    def check_first(build: Any) -> None:
        _check(kernel.py_func.__name__, build)
        take_on(build)

    kernel.add_overload = check_first
    return kernel


def _check(name: str, build: Any) -> None:
    kinds = numba.types.Tuple(build.signature.args[1:])
    for sample in samples(name, numbers=numba.none in kinds.types):
        found, expected = typed(sample, kinds), typed(sample, kinds)
        build.entry_point((0, SEEDS), *found)
        getattr(references, name)(*expected)
        if not agree(found, expected):
            _, cpu, _ = build.target_context.codegen().magic_tuple()
            raise RunError(
                f"the kernel {name!r} disagrees with NumPy as Numba {numba.__version__} compiles "
                f"it for this CPU ({cpu}), so Sonder will not use it; set NUMBA_CPU_NAME=generic "
                "or install another version of Numba"
            )


def typed(value: Any, kind: Any) -> Any:
    """A copy of `value` with the Numba type `kind`. None stands for an array that is not read."""
    if isinstance(kind, numba.types.BaseTuple):
        parts = [typed(*pair) for pair in zip(value, cast(Any, kind), strict=True)]
        return getattr(value, "_make", tuple)(parts)
    if kind == numba.none:
        return None
    if not isinstance(kind, numba.types.Array):
        return as_dtype(kind).type(value).item()
    value = np.zeros([0] * kind.ndim) if value is None else value
    return value.astype(as_dtype(kind.dtype), order="F" if kind.layout == "F" else "C")


def agree(found: tuple[Any, ...], expected: tuple[Any, ...]) -> bool:
    """Whether two calls left the same in all of their arguments."""
    return all(map(_close, arrays_in(found), arrays_in(expected)))


def _close(found: Array, expected: Array) -> bool:
    if found.dtype.kind != "f":
        return np.array_equal(found, expected)
    return bool((abs(found - expected) <= TOLERANCE * abs(expected).max(initial=0)).all())


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, tuple):
        for part in value:
            yield from arrays_in(part)
    elif isinstance(value, np.ndarray):
        yield value
