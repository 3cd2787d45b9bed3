"""How many threads a population uses."""

import numba
import torch

from sonder_envs.resources import usable_cores


def use_threads(count: int) -> None:
    """The kernels split the seeds over `count` threads. torch keeps to one: its tensors are small
    here, and its sums would depend on the count."""
    most = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    numba.set_num_threads(max(1, min(count, most, usable_cores())))
    torch.set_num_threads(1)
