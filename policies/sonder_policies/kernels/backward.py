"""The perceptron's backward pass."""

from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import Share, aligned, allocating, inner, over_seeds
from sonder_policies.kernels.first_layer import find_commonest, to_commonest, to_first, to_numbers
from sonder_policies.kernels.forward import BLOCK, Places, make_places, of_seed
from sonder_policies.kernels.rows import add, gate
from sonder_policies.kernels.sparse import (
    LANES,
    add_rows,
    add_to_rows,
    list_nonzero,
    sum_rows,
    transpose_tile,
)


class Room(NamedTuple):
    """Scratch for one seed's pass."""

    to_lower: Array
    to_upper: Array
    by_unit: Array
    """`to_upper`, transposed."""
    second: Array
    """The second layer's weights, transposed."""
    to_second: Array
    """Their gradient, transposed."""
    total: Array
    """Of `to_lower`, over all blocks."""
    votes: Array
    places: Places


@allocating
def make_room(entries: int, units: int, outputs: int) -> Room:
    return Room(
        aligned(BLOCK, units),
        aligned(BLOCK, units),
        # Rows that lie a power of two apart would compete for the same few lines of the cache.
        aligned(units, BLOCK + LANES),
        aligned(units, units),
        aligned(units, units),
        aligned(1, units),
        np.empty((2, entries), np.int16),
        make_places(units + outputs),
    )


@over_seeds(per_thread=2**13)
def backward(
    share: Share,
    observation: Array,
    starts: Array,
    weights: Any,
    hidden: Array,
    gradient: Array,
    results: Any,
) -> None:
    """Writes each weight's gradient into `results`."""
    _, outputs, units = weights[3].shape
    room = make_room(observation.shape[2], units, outputs)
    for seed in range(*share):
        backward_seed(
            observation[seed],
            starts,
            of_seed(weights, seed),
            hidden[seed],
            gradient[seed],
            room,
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
    for result in results:
        result[:] = 0
    room.to_second[:], room.total[:] = 0, 0
    _transpose(room.second, second)
    commonest, places = room.votes[0], room.places.by_row
    if starts is not None:
        find_commonest(observation[:BLOCK], commonest, room.votes[1])
    for top in range(0, len(observation), BLOCK):
        rows = slice(top, top + BLOCK)
        lower, upper = hidden[0][rows], hidden[1][rows]
        _through_last(gradient[rows], upper, last, room, results[3], results[4][0])
        _through_second(lower, room, results[2][0])
        if starts is None:
            to_numbers(observation[rows], room.to_lower, room.places.of_units, results[0])
        else:
            to_first(observation[rows], starts, commonest, room.to_lower, places, results[0])
    if starts is not None:
        to_commonest(starts, commonest, room.total[0], results[0])
    _transpose(results[1], room.to_second)


@inner
def _through_last(
    gradient: Array, upper: Array, last: Array, room: Room, to_last: Array, to_bias: Array
) -> None:
    places = room.places.of_units
    for row in range(len(gradient)):
        slopes, count = gradient[row], 0
        for output in range(len(last)):
            # A TD error reaches one action alone.
            places[count] = output
            count += slopes[output] != 0
            to_bias[output] += slopes[output]
        sum_rows(room.to_upper[row], last, places[:count], slopes)
        add_to_rows(upper[row], to_last, places[:count], slopes)
        gate(room.to_upper[row], upper[row])


@inner
def _through_second(lower: Array, room: Room, to_bias: Array) -> None:
    places = room.places.of_units
    for row in range(len(lower)):
        active = places[: list_nonzero(room.to_upper[row], places)]
        sum_rows(room.to_lower[row], room.second, active, room.to_upper[row])
        gate(room.to_lower[row], lower[row])
        add(to_bias, room.to_upper[row])
        add(room.total[0], room.to_lower[row])
    # The upper layer is the sparser, so the sums run over its active rows.
    padded = -(-len(lower) // LANES) * LANES
    room.to_upper[len(lower) : padded] = 0
    _transpose(room.by_unit, room.to_upper[:padded])
    for unit in range(len(to_bias)):
        slopes = room.by_unit[unit][:padded]
        active = places[: list_nonzero(slopes, places)]
        add_rows(room.to_second[unit], lower, active, slopes)


@inner
def _transpose(out: Array, matrix: Array) -> None:
    for top in range(0, matrix.shape[0], LANES):
        for left in range(0, matrix.shape[1], LANES):
            transpose_tile(out, matrix, top, left)
