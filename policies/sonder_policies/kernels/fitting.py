"""Adam on the `squared_error` of each row's chosen output, for several minibatches in one call."""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.adam import adam_seed
from sonder_policies.kernels.backward import backward_seed, make_room
from sonder_policies.kernels.compiling import Share, aligned, allocating, exact, over_seeds
from sonder_policies.kernels.forward import BLOCK, activate, of_seed, output_of


@over_seeds(per_thread=2**13)
def fit(
    share: Share,
    observation: Array,
    chosen: Array,
    target: Array,
    starts: Array,
    weights: Any,
    scale: float,
    moments: Any,
    step: int,
    rate: float,
    losses: Array,
) -> None:
    """The first three are shaped [seeds, minibatches, rows, ...], and `losses` [seeds,
    minibatches]. `moments` has an entry for each weight, and `step` counts Adam's steps so far."""
    for seed in range(*share):
        rows, own = (observation[seed], chosen[seed], target[seed]), of_seed(weights, seed)
        fit_seed(rows, starts, own, scale, (moments, seed, step, rate), losses[seed])


@allocating
def fit_seed(
    minibatches: Any,
    starts: Array,
    weights: Any,
    scale: float,
    optimizer: Any,
    losses: Array,
) -> None:
    (observations, chosen, target), (moments, seed, step, rate) = minibatches, optimizer
    (_, rows, entries), (features, units) = observations.shape, weights[0].shape
    outputs, room = len(weights[3]), make_room(entries, units, len(weights[3]))
    hidden, gradient = aligned(2 * rows, units).reshape(2, rows, units), aligned(rows, outputs)
    results = (
        aligned(features, units),
        aligned(units, units),
        aligned(1, units),
        aligned(outputs, units),
        aligned(1, outputs),
    )
    for index in range(len(observations)):
        observation = observations[index]
        for top in range(0, rows, BLOCK):
            lower, upper = hidden[0][top:], hidden[1][top:]
            activate(observation[top : top + BLOCK], starts, weights, room.places, lower, upper)
        losses[index] = _compare(
            hidden[1], weights, np.float32(scale), chosen[index], target[index], gradient
        )
        backward_seed(observation, starts, weights, hidden, gradient, room, results)
        for layer in range(len(weights)):
            mean, square = moments[layer][0, seed], moments[layer][1, seed]
            values, slopes = weights[layer].reshape(-1), results[layer].reshape(-1)
            adam_seed(values, slopes, mean, square, step + index + 1, rate)


@exact
def _compare(
    upper: Array, weights: Any, scale: Any, chosen: Array, target: Array, gradient: Array
) -> float:
    """Returns the loss, and writes its gradient at the unscaled outputs."""
    total, share = 0.0, np.float32(1) / np.float32(len(chosen))
    gradient[:] = 0
    for row, output in enumerate(chosen):
        error = (output_of(upper[row], weights, scale, output) - target[row]) / scale
        total += error * error
        # The scales cancel, but autograd rounds each, and both ways are to give the same bits.
        gradient[row, output] = share * (error + error) / scale * scale
    return total / len(chosen)
