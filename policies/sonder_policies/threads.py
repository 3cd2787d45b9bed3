"""How many threads a population uses."""

import numba
import torch


def use_threads(count: int) -> None:
    """The kernels split the seeds over `count` threads. torch keeps to one: its tensors are small
    here, and its sums would depend on the count."""
    numba.set_num_threads(max(1, min(count, numba.config.NUMBA_NUM_THREADS)))
    torch.set_num_threads(1)
