"""From a rollout's arrays to batches with a leading axis of seeds."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array, Rows, library_of
from sonder_envs.rollout import Steps
from sonder_policies.kernels.transitions import FIELDS, write_transitions

Batch = dict[str, Tensor]
"""Tensors shaped [seeds, rows, ...]."""
Losses = dict[str, Tensor]
"""One figure a seed for each name. The sum of `loss` over the seeds is what descends."""


def stacked(history: Sequence[Losses]) -> Losses:
    """Each name's figures as one tensor, [len(history), seeds]."""
    return {key: torch.stack([each[key].detach() for each in history]) for key in history[0]}


def by_seed(array: Array, seeds: int) -> Array:
    """[rounds, seeds * worlds, ...] -> [seeds, rounds * worlds, ...]"""
    rounds, worlds, *rest = array.shape
    split = array.reshape(rounds, seeds, worlds // seeds, *rest).swapaxes(0, 1)
    return split.reshape(seeds, rounds * worlds // seeds, *rest)


def rows_by_seed(rows: Rows, seeds: int) -> Rows:
    return {name: by_seed(array, seeds) for name, array in rows.items()}


def by_round(array: Array, rounds: int) -> Array:
    """The inverse of `by_seed`, for one figure a row."""
    return array.reshape(len(array), rounds, -1).swapaxes(0, 1).reshape(rounds, -1)


def as_tensor(array: Array | Tensor) -> Tensor:
    """A rollout that stays on a GPU has tensors already."""
    return array if isinstance(array, Tensor) else torch.from_numpy(np.require(array, None, "W"))


def as_batch(rows: Rows) -> Batch:
    return {name: as_tensor(array) for name, array in rows.items()}


def take_rows(batch: Batch, chosen: Array | Tensor) -> Batch:
    """Each seed's rows `chosen` [seeds, rows]."""
    seeds = library_of(chosen).arange(len(chosen), device=chosen.device)[:, None]
    if isinstance(chosen, Tensor):
        return {name: each[seeds, chosen] for name, each in batch.items()}

    def take(rows: Array) -> Array:
        return rows.reshape(-1, *rows.shape[2:]).take(chosen + rows.shape[1] * seeds, 0)

    return {name: torch.from_numpy(take(each.numpy())) for name, each in batch.items()}


def n_step_transitions(steps: Steps, reward: Array, discount: float, n: int, seeds: int) -> Rows:
    """Transitions over up to `n` steps, which stop short at an episode's or the rollout's end.

    They are `observation`, `action`, `reward`, `discount`, `next_observation` and `next_legal`,
    each shaped [seeds, rows, ...]. `discount` is 0 where the episode terminated.
    """
    columns = (
        steps.observation,
        steps.action,
        reward,
        reward,
        steps.next_observation,
        steps.next_legal,
    )
    shape = (seeds, reward.size // seeds)
    out = tuple(np.empty((*shape, *column.shape[2:]), column.dtype) for column in columns)
    write_transitions(out, steps, np.ascontiguousarray(reward), discount, n)
    return dict(zip(FIELDS, out, strict=True))
