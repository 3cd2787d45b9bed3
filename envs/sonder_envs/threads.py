"""Running a Numba kernel on several threads."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import numba

from sonder_envs.resources import usable_cores

# With fewer, waking a thread takes longer than its share of a step.
WORLDS_PER_THREAD = 1024

_threads_are_lost = False


def _after_fork() -> None:
    """GNU OpenMP's threads do not survive a fork, and a child that calls on them hangs or dies.

    So the child of a process that has started them keeps to one thread, in torch too.
    """
    global _threads_are_lost
    try:
        numba.threading_layer()
    except ValueError:
        return
    _threads_are_lost = True
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def usable_threads() -> int:
    """A parallel kernel may be called only where this is above 1."""
    if _threads_are_lost:
        return 1
    _start_threads()
    return numba.get_num_threads()


@cache
def _start_threads() -> None:
    """As Numba starts its threads it gives torch every core, whatever the user or Ray chose."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 0
    numba.get_num_threads()
    if torch:
        torch.set_num_threads(before)


def call_on_threads(most: int, kernel: Callable[..., None], *arguments: Any) -> None:
    """Wakes no more than `most`: on a busy machine, waiting for an idle one costs milliseconds."""
    threads = numba.get_num_threads()
    numba.set_num_threads(min(threads, most, usable_cores()))
    try:
        kernel(*arguments)
    finally:
        numba.set_num_threads(threads)


def call_in_shares(most: int, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Calls a `nogil` kernel with a share of range(count), (first, stop), on up to `most` threads.

    These are Python's, which take longer to wake than Numba's, and need no second build.
    """
    threads = min(most, usable_threads())
    own, *shares = pairwise(count * thread // threads for thread in range(threads + 1))
    calls = [_pool().submit(kernel, share, *arguments) for share in shares]
    try:
        kernel(own, *arguments)
    finally:
        wait(calls)
    for call in calls:
        call.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, usable_cores() - 1))
