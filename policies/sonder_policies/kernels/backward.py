"""The perceptron's backward pass."""

from typing import Any, NamedTuple

import numba
import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import aligned, allocating, inner, over_seeds
from sonder_policies.kernels.forward import of_seed
from sonder_policies.kernels.rows import add, gate
from sonder_policies.kernels.sparse import LANES, list_nonzero, sum_rows, transpose_tile


class Room(NamedTuple):
    """Scratch for one seed's pass."""

    to_lower: Array
    to_upper: Array
    by_unit: Array
    """`to_upper`, transposed and padded with zeros."""
    square: Array
    """The second layer's weights or their gradient, transposed."""
    members: Array
    """For each feature, the rows that have it."""
    counts: Array
    places: Array


@allocating
def make_room(rows: int, entries: int, features: int, units: int) -> Room:
    # Rows that lie a power of two apart would compete for the same few lines of the cache.
    padded = ((rows + LANES - 1) // LANES | 1) * LANES
    by_unit = aligned(units, padded)
    by_unit[:, rows:] = 0
    return Room(
        aligned(rows, units),
        aligned(rows, units),
        by_unit,
        aligned(units, units),
        np.empty((features, padded), np.uint32),
        np.empty(features, np.uint32),
        np.empty(max(entries, units, padded), np.uint32),
    )


@over_seeds
def backward(
    observation: Array, starts: Array, weights: Any, hidden: Array, gradient: Array, results: Any
) -> None:
    """Writes each weight's gradient into `results`."""
    (seeds, rows, entries), (_, features, units) = observation.shape, weights[0].shape
    for seed in numba.prange(seeds):
        backward_seed(
            observation[seed],
            starts,
            of_seed(weights, seed),
            hidden[seed],
            gradient[seed],
            make_room(rows, entries, features, units),
            of_seed(results, seed),
        )


@inner
def backward_seed(
    observation: Array,
    starts: Array,
    weights: Any,
    hidden: Array,
    gradient: Array,
    room: Room,
    results: Any,
) -> None:
    _, second, _, last, _ = weights
    to_first, to_second, to_second_bias, to_last, to_last_bias = results
    _through_last(gradient, hidden[1], last, room.to_upper, to_last, to_last_bias[0])
    _transpose(room.square, second)
    _through_second(hidden[0], room)
    _to_first(observation, starts, room, to_first)
    _to_second(hidden[0], room, to_second, to_second_bias[0])


@inner
def _through_last(
    gradient: Array, upper: Array, last: Array, to_upper: Array, to_last: Array, to_bias: Array
) -> None:
    to_last[:], to_bias[:] = 0, 0
    for row in range(len(gradient)):
        to_upper[row][:] = 0
        for output in range(len(last)):
            # A TD error reaches one action alone.
            if gradient[row, output] != 0:
                add(to_upper[row], last[output], gradient[row, output])
                add(to_last[output], upper[row], gradient[row, output])
                to_bias[output] += gradient[row, output]
        gate(to_upper[row], upper[row])


@inner
def _transpose(out: Array, matrix: Array) -> None:
    rows, columns = matrix.shape
    for top in range(0, rows - LANES + 1, LANES):
        for left in range(0, columns, LANES):
            transpose_tile(out, matrix, top, left)
    for row in range(rows - rows % LANES, rows):
        for column in range(columns):
            out[column, row] = matrix[row, column]


@inner
def _through_second(lower: Array, room: Room) -> None:
    for row in range(len(lower)):
        active = room.places[: list_nonzero(room.to_upper[row], room.places)]
        sum_rows(room.to_lower[row], room.square, active, room.to_upper[row])
        gate(room.to_lower[row], lower[row])


@inner
def _to_second(lower: Array, room: Room, out: Array, to_bias: Array) -> None:
    to_bias[:] = 0
    for row in range(len(lower)):
        add(to_bias, room.to_upper[row], np.float32(1))
    # The upper layer is the sparser, so the sums run over its active rows.
    _transpose(room.by_unit, room.to_upper)
    for unit in range(len(out)):
        active = room.places[: list_nonzero(room.by_unit[unit], room.places)]
        sum_rows(room.square[unit], lower, active, room.by_unit[unit])
    _transpose(out, room.square)


@inner
def _to_first(observation: Array, starts: Array, room: Room, out: Array) -> None:
    members, counts = room.members, room.counts
    counts[:] = 0
    for row in range(len(observation)):
        for entry in range(len(starts)):
            feature = starts[entry] + observation[row, entry]
            count = counts[feature]
            members[feature, count], counts[feature] = row, count + 1
    for feature in range(len(out)):
        sum_rows(out[feature], room.to_lower, members[feature][: counts[feature]], None)
