"""The perceptron's forward pass. `weights` are those of `Perceptron.weights`."""

from typing import Any

import numba
import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import aligned, allocating, inner, over_seeds
from sonder_policies.kernels.rows import dot
from sonder_policies.kernels.sparse import list_nonzero, relu_of_sum

# Rows go through each layer in blocks, so that its weights stay in the processor's cache.
BLOCK = 64


@allocating
def of_seed(weights: Any, seed: int) -> Any:
    first, second, second_bias, last, last_bias = weights
    return first[seed], second[seed], second_bias[seed], last[seed], last_bias[seed]


@over_seeds
def forward(
    observation: Array, starts: Array, weights: Any, scale: float, hidden: Array, out: Array
) -> None:
    """`hidden` [seeds, 2, rows, units] keeps the activations, unless it has no rows."""
    for seed in numba.prange(len(observation)):
        own = of_seed(weights, seed)
        forward_seed(observation[seed], starts, own, scale, hidden[seed], out[seed])


@allocating
def forward_seed(
    observation: Array, starts: Array, weights: Any, scale: float, hidden: Array, out: Array
) -> None:
    units = len(weights[1])
    if not hidden.size:
        hidden = aligned(2 * BLOCK, units).reshape(2, BLOCK, units)
    places = np.empty(max(len(starts), units), np.uint32)
    for top in range(0, len(observation), BLOCK):
        block, start = observation[top : top + BLOCK], top % hidden.shape[1]
        lower, upper = hidden[0][start:], hidden[1][start:]
        activate(block, starts, weights, places, lower, upper)
        _all_outputs(upper, weights, scale, out[top : top + BLOCK])


@inner
def activate(
    observation: Array, starts: Array, weights: Any, places: Array, lower: Array, upper: Array
) -> None:
    """Writes the two hidden layers' activations. `places` is scratch."""
    first, second, second_bias, _, _ = weights
    for row in range(len(observation)):
        for entry in range(len(starts)):
            places[entry] = starts[entry] + observation[row, entry]
        relu_of_sum(lower[row], first, places[: len(starts)], None, None)
    for row in range(len(observation)):
        active = places[: list_nonzero(lower[row], places)]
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
