"""One round as bytes, which cost little to carry in an info through another library."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout

RECORD = "sonder_round"
"""The key, in the learner's info, of the round that led to it."""


def pack(one_round: Rollout) -> bytes:
    arrays = (array for table in _tables(one_round) for array in table or ())
    return b"".join(array.tobytes().ljust(_padded(array.nbytes), b"\0") for array in arrays)


def round_in(record: bytearray, blank: Rollout) -> Rollout:
    """A round whose arrays are views of `record`. `blank` is one with their shapes."""
    return _split(np.frombuffer(record, np.uint8)[None], blank)


def unpack(records: Sequence[bytes], blank: Rollout) -> Rollout:
    """The rounds in order, as one world's."""
    rows = np.frombuffer(bytearray().join(records), np.uint8)
    return _split(rows.reshape(len(records), -1), blank)


def cut_short(record: bytes, blank: Rollout) -> bytes:
    """The round as an episode's last, so that any other can follow it."""
    round_in(changed := bytearray(record), blank).steps.ended[:] = True
    return bytes(changed)


def _split(rows: Array, blank: Rollout) -> Rollout:
    end = 0

    def column(like: Array) -> Array:
        nonlocal end
        end += _padded(like.nbytes)
        values = rows[:, end - _padded(like.nbytes) :][:, : like.nbytes].ravel().view(like.dtype)
        return values.reshape(len(rows) * len(like), *like.shape[1:])

    return Rollout(blank.task, *(t and type(t)(*map(column, t)) for t in _tables(blank)))


def _padded(size: int) -> int:
    """The kernels need aligned arrays."""
    return size + -size % 8


def _tables(rollout: Rollout) -> tuple[Any, ...]:
    return rollout.steps, rollout.moves, rollout.lookahead
