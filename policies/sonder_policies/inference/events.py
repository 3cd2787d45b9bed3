"""Events, which the engine reports as bits, as features and as groups."""

import numpy as np
import torch
from torch import Tensor

from sonder_envs.games.symbols import EVENTS, STEP
from sonder_envs.task import Array

GROUPS = len(EVENTS)

_BITS = np.arange(2**STEP)
_FEATURES = torch.from_numpy(
    np.column_stack([_BITS[:, None] >> np.arange(STEP) & 1, _BITS == 0])
).float()
_GROUP = np.array([int(bits).bit_length() for bits in _BITS], np.int8)


def event_features(bits: Tensor, repeats: Tensor | None = None) -> Tensor:
    """[...] -> [..., events]. The other's table is secret, so `step` means no event at all."""
    features = torch.nn.functional.embedding(bits.long(), _FEATURES)
    if repeats is not None:
        features[..., :STEP] += repeats
    return features


def merge_events(bits: Array, axis: int) -> tuple[Array, Array]:
    """The events of several moves as one set of bits, and how often each was repeated."""
    counts = np.unpackbits(bits[..., None], -1, bitorder="little").sum(axis, np.uint8)
    return np.bitwise_or.reduce(bits, axis), counts - (counts > 0)


def event_group(bits: Array) -> Array:
    """A replay group for each row, by the last of its events in the order of EVENTS."""
    return _GROUP.take(bits)
