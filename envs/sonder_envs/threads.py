"""Calling a parallel Numba kernel."""

from collections.abc import Callable
from typing import Any

import numba

# With fewer, waking a thread takes longer than its share of a step.
WORLDS_PER_THREAD = 1024


def call_on_threads(most: int, kernel: Callable[..., None], *arguments: Any) -> None:
    """Wakes no more than `most`: on a busy machine, waiting for an idle one costs milliseconds."""
    threads = numba.get_num_threads()
    numba.set_num_threads(min(threads, most))
    try:
        kernel(*arguments)
    finally:
        numba.set_num_threads(threads)
