"""The perceptron's forward pass. `weights` are those of `Perceptron.weights`."""

from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import Share, aligned, allocating, inner, over_seeds
from sonder_policies.kernels.first_layer import STRETCH, through_first
from sonder_policies.kernels.rows import dot, relu
from sonder_policies.kernels.sparse import list_nonzero, relu_of_sum

# Rows go through each layer in blocks, so that its weights stay in the processor's cache.
# Each sum still takes its terms in order, so no bit depends on the size.
BLOCK = 128


class Places(NamedTuple):
    """Scratch for lists of places."""

    by_row: Array
    of_units: Array


@allocating
def make_places(units: int) -> Places:
    return Places(np.empty((BLOCK, STRETCH + 1), np.uint32), np.empty(BLOCK + units, np.uint32))


@allocating
def of_seed(weights: Any, seed: int) -> Any:
    first, second, second_bias, last, last_bias = weights
    return first[seed], second[seed], second_bias[seed], last[seed], last_bias[seed]


@over_seeds(per_thread=2**14)
def forward(
    share: Share,
    observation: Array,
    starts: Array,
    weights: Any,
    scale: float,
    hidden: Array,
    out: Array,
) -> None:
    """`hidden` [seeds, 2, rows, units] keeps the activations, unless it has no rows."""
    for seed in range(*share):
        own = of_seed(weights, seed)
        forward_seed(observation[seed], starts, own, scale, hidden[seed], out[seed])


@allocating
def forward_seed(
    observation: Array, starts: Array, weights: Any, scale: float, hidden: Array, out: Array
) -> None:
    units = len(weights[1])
    if not hidden.size:
        hidden = aligned(2 * BLOCK, units).reshape(2, BLOCK, units)
    places = make_places(units)
    for top in range(0, len(observation), BLOCK):
        block, start = observation[top : top + BLOCK], top % hidden.shape[1]
        lower, upper = hidden[0][start:], hidden[1][start:]
        activate(block, starts, weights, places, lower, upper)
        _all_outputs(upper, weights, scale, out[top : top + BLOCK])


@inner
def activate(
    observation: Array, starts: Array, weights: Any, places: Places, lower: Array, upper: Array
) -> None:
    """Writes the two hidden layers' activations."""
    first, second, second_bias, _, _ = weights
    through_first(observation, starts, first, places.by_row, lower)
    for row in range(len(observation)):
        relu(lower[row])
        active = places.of_units[: list_nonzero(lower[row], places.of_units)]
        relu_of_sum(upper[row], second, active, lower[row], second_bias[0])


@inner
def output_of(upper: Array, weights: Any, scale: float, output: int) -> np.float32:
    _, _, _, last, last_bias = weights
    return np.float32(scale) * (last_bias[0, output] + dot(upper, last[output]))


@inner
def _all_outputs(upper: Array, weights: Any, scale: float, out: Array) -> None:
    for row in range(len(out)):
        for output in range(out.shape[1]):
            out[row, output] = output_of(upper[row], weights, scale, output)
