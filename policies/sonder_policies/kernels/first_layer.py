"""The perceptron's first layer, forward and backward: a row of its weights for each entry.

A block of rows takes its entries a stretch at a time, so that the weights in use stay in the
processor's first cache. `places` is scratch, with a row for each of the block's. Without `starts`
the entries are numbers, and each multiplies its own row of weights.
"""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import inner
from sonder_policies.kernels.rows import copy, subtract
from sonder_policies.kernels.sparse import add_rows, add_to_rows

STRETCH, ROWS_AT_ONCE = 16, 32
# From this many entries on, the commonest value of each gets its gradient by subtraction.
WIDE = 64
NO_VALUE = -1


@inner
def through_first(
    observation: Array, starts: Array, first: Array, places: Array, lower: Array
) -> None:
    """Writes the sums, before their ReLU."""
    lower[: len(observation)] = 0
    for left in range(0, observation.shape[1], STRETCH):
        count = min(STRETCH, observation.shape[1] - left)
        for row in range(len(observation)):
            values = observation[row][left:]
            for entry in range(count):
                places[row, entry] = _feature(starts, left, entry, values[entry])
        for row in range(len(observation)):
            add_rows(lower[row], first, places[row][:count], observation[row])


@inner
def _feature(starts: Any, left: int, entry: int, value: Any) -> Any:
    if starts is not None:
        return starts[np.uintp(left + entry)] + value
    return np.uintp(left + entry)


@inner
def find_commonest(observation: Array, commonest: Array, leads: Array) -> None:
    """Boyer and Moore's vote. Where no value has a majority, any that occurs will do."""
    commonest[:], leads[:] = NO_VALUE, 0
    for row in range(len(observation) if len(commonest) >= WIDE else 0):
        for entry in range(len(commonest)):
            value = observation[row, entry]
            commonest[entry] = commonest[entry] if leads[entry] else value
            leads[entry] += 1 if value == commonest[entry] else -1


@inner
def to_first(
    observation: Array, starts: Array, commonest: Array, to_lower: Array, places: Array, out: Array
) -> None:
    """Adds these rows' gradient to `out`, for all but the `commonest` values."""
    for left in range(0, observation.shape[1], STRETCH):
        skipped = commonest[left : left + STRETCH]
        for row in range(len(observation)):
            values, count = observation[row][left:], np.uintp(0)
            for entry in range(len(skipped)):
                places[row, count] = _feature(starts, left, entry, values[entry])
                count += np.uintp(values[entry] != skipped[entry])
            places[row, STRETCH] = count
        for row in range(len(observation)):
            add_to_rows(to_lower[row], out, places[row][: places[row, STRETCH]], None)


@inner
def to_numbers(observation: Array, to_lower: Array, places: Array, out: Array) -> None:
    """Every row adds to every entry's gradient, which so can stay in registers."""
    for top in range(0, len(observation), ROWS_AT_ONCE):
        rows = places[: min(ROWS_AT_ONCE, len(observation) - top)]
        for row in range(len(rows)):
            rows[row] = top + row
        for entry in range(observation.shape[1]):
            add_rows(out[entry], to_lower, rows, observation[:, entry])


@inner
def to_commonest(starts: Array, commonest: Array, total: Array, out: Array) -> None:
    """Each row has one value of an entry, so the values' gradients add up to the `total`."""
    for entry in range(len(starts)):
        if commonest[entry] != NO_VALUE:
            own = out[starts[entry] : starts[entry + 1] if entry + 1 < len(starts) else len(out)]
            copy(own[commonest[entry]], total)
            for value in range(len(own)):
                if value != commonest[entry]:
                    subtract(own[commonest[entry]], own[value])
