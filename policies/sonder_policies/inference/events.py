"""The amounts of named events, as features and as groups."""

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.jit import jit


def event_features(amounts: Tensor) -> Tensor:
    """Adds `step` as a last column. The other's table is secret, so that means no event at all."""
    if not amounts.is_cpu:
        return torch.cat([amounts, (amounts == 0).all(-1, keepdim=True)], -1).float()
    values = amounts.numpy()
    return torch.from_numpy(
        np.concatenate([values, event_group(values)[..., None] == 0], -1, dtype="f4")
    )


def event_group(amounts: Array) -> Array:
    """A replay group for each row: 0 without events, or else by the last of them."""
    groups = np.zeros(amounts.shape[:-1], np.int8)
    rows = np.ascontiguousarray(amounts).reshape(groups.size, amounts.shape[-1])
    _last_events(rows, groups.reshape(-1))
    return groups


@jit()
def _last_events(amounts: Array, groups: Array) -> None:
    for row in range(len(groups)):
        for event in range(amounts.shape[1]):
            groups[row] = event + 1 if amounts[row, event] else groups[row]
