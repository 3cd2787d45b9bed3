"""A population's perceptron and Adam on the CPU, tested against plain torch.

At these sizes torch spends as long between its operations as in them. Here a pass is one call,
and each seed is one thread's work, so no result depends on the number of threads.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from sonder_envs.task import Array
from sonder_policies.sparse import list_nonzero, sum_rows

# Rows go through each layer in blocks, so that its weights stay in the processor's cache.
BLOCK = 64

# These flags let sums be vectorized and fused, and still carry a NaN through.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "fastmath": {"contract", "reassoc"},
    "error_model": "numpy",
}
_inner: Any = numba.njit(_nrt=False, **_OPTIONS)  # type: ignore[call-overload]


def _over_seeds(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles a parallel loop over the seeds of its first argument. It wakes no more threads than
    there are seeds: on a busy machine, waiting for an idle one costs milliseconds."""
    compiled = numba.njit(parallel=True, **_OPTIONS)(function)

    def call(*arguments: Any) -> None:
        threads, seeds = numba.get_num_threads(), len(arguments[0])
        if threads <= seeds:
            return compiled(*arguments)
        numba.set_num_threads(seeds)
        try:
            compiled(*arguments)
        finally:
            numba.set_num_threads(threads)

    return call


@_inner
def _add(out: Array, values: Array, factor: float) -> None:
    for unit in range(len(out)):
        out[unit] += factor * values[unit]


@_inner
def _gate(values: Array, activations: Array) -> None:
    """The backward pass of ReLU."""
    for unit in range(len(values)):
        values[unit] = np.float32(0) if activations[unit] <= 0 else values[unit]


@_inner
def _relu(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = np.float32(0) if values[unit] <= 0 else values[unit]


@_inner
def _dot(one: Array, another: Array) -> np.float32:
    total = np.float32(0)
    for unit in range(len(one)):
        total += one[unit] * another[unit]
    return total


@_over_seeds
def forward(
    observation: Array, starts: Array, weights: Any, scale: float, hidden: Array, out: Array
) -> None:
    """`hidden` [seeds, 2, rows, units] keeps the activations, or has just BLOCK rows of room."""
    first, second, second_bias, last, last_bias = weights
    places = np.empty((len(observation), max(len(starts), hidden.shape[3])), np.uint32)
    for seed in numba.prange(len(observation)):
        _forward_seed(
            observation[seed],
            starts,
            (first[seed], second[seed], second_bias[seed, 0], last[seed], last_bias[seed, 0]),
            np.float32(scale),
            places[seed],
            hidden[seed],
            out[seed],
        )


@_inner
def _forward_seed(
    observation: Array,
    starts: Array,
    weights: Any,
    scale: float,
    places: Array,
    hidden: Array,
    out: Array,
) -> None:
    first, second, second_bias, last, last_bias = weights
    for top in range(0, len(observation), BLOCK):
        count, kept = min(BLOCK, len(observation) - top), top % hidden.shape[1]
        lower, upper = hidden[0][kept : kept + count], hidden[1][kept : kept + count]
        for row in range(count):
            for entry in range(len(starts)):
                places[entry] = starts[entry] + observation[top + row, entry]
            sum_rows(lower[row], first, places[: len(starts)], None)
            _relu(lower[row])
        for row in range(count):
            sum_rows(upper[row], second, places[: list_nonzero(lower[row], places)], lower[row])
        for row in range(count):
            _add(upper[row], second_bias, np.float32(1))
            _relu(upper[row])
            for output in range(len(last)):
                out[top + row, output] = scale * (
                    last_bias[output] + _dot(upper[row], last[output])
                )


@_over_seeds
def backward(
    observation: Array,
    starts: Array,
    weights: Any,
    hidden: Array,
    gradient: Array,
    room: Array,
    results: Any,
) -> None:
    """Writes each weight's gradient into `results`. `room` is scratch, as large as `hidden`."""
    first, second, _, last, _ = weights
    to_first, to_second, to_second_bias, to_last, to_last_bias = results
    seeds, rows, _ = observation.shape
    inputs = max(first.shape[1], second.shape[1])
    # For each input of a layer, the rows in which it is not zero.
    members = np.empty((seeds, inputs, rows), np.uint32)
    counts, places = np.empty((seeds, inputs), np.uint32), np.empty((seeds, inputs), np.uint32)
    for seed in numba.prange(seeds):
        lower, upper = hidden[seed, 0], hidden[seed, 1]
        to_lower, to_upper = room[seed, 0], room[seed, 1]
        _through_last(
            gradient[seed], upper, last[seed], to_upper, to_last[seed], to_last_bias[seed, 0]
        )
        # Until its gradient is written there, `to_second` holds the transposed weights.
        _transpose(to_second[seed], second[seed])
        _through_second(to_upper, lower, to_second[seed], places[seed], to_lower)
        lists = members[seed], counts[seed]
        _to_second(to_upper, lower, lists, places[seed], to_second[seed], to_second_bias[seed, 0])
        _to_first(to_lower, observation[seed], starts, lists, to_first[seed])


@_inner
def _through_last(
    gradient: Array, upper: Array, last: Array, to_upper: Array, to_last: Array, to_bias: Array
) -> None:
    to_last[:], to_bias[:] = 0, 0
    for row in range(len(gradient)):
        to_upper[row][:] = 0
        for output in range(len(last)):
            # A TD error reaches one action alone.
            if gradient[row, output] != 0:
                _add(to_upper[row], last[output], gradient[row, output])
                _add(to_last[output], upper[row], gradient[row, output])
                to_bias[output] += gradient[row, output]
        _gate(to_upper[row], upper[row])


@_inner
def _transpose(out: Array, square: Array) -> None:
    for top in range(0, len(square), 8):
        for column in range(len(square)):
            for row in range(8):
                out[column, np.uint32(top + row)] = square[np.uint32(top + row), column]


@_inner
def _through_second(
    to_upper: Array, lower: Array, transposed: Array, places: Array, to_lower: Array
) -> None:
    for row in range(len(lower)):
        active = places[: list_nonzero(to_upper[row], places)]
        sum_rows(to_lower[row], transposed, active, to_upper[row])
        _gate(to_lower[row], lower[row])


@_inner
def _to_second(
    to_upper: Array, lower: Array, lists: Any, places: Array, out: Array, to_bias: Array
) -> None:
    members, counts = lists
    counts[:], to_bias[:] = 0, 0
    for row in range(len(lower)):
        _add(to_bias, to_upper[row], np.float32(1))
        for unit in places[: list_nonzero(lower[row], places)]:
            members[unit, counts[unit]] = row
            counts[unit] += 1
    for unit in range(len(out)):
        sum_rows(out[unit], to_upper, members[unit][: counts[unit]], lower[:, unit])


@_inner
def _to_first(to_lower: Array, observation: Array, starts: Array, lists: Any, out: Array) -> None:
    members, counts = lists
    counts[:] = 0
    for row in range(len(observation)):
        for entry in range(len(starts)):
            feature = starts[entry] + observation[row, entry]
            members[feature, counts[feature]] = row
            counts[feature] += 1
    for feature in range(len(out)):
        sum_rows(out[feature], to_lower, members[feature][: counts[feature]], None)


@_over_seeds
def adam(
    weight: Array, gradient: Array, mean: Array, square: Array, step: int, rate: float
) -> None:
    """Step `step` of Adam with torch's defaults, on arrays shaped [seeds, values]."""
    size, spread = np.float32(rate / (1 - 0.9**step)), np.float32((1 - 0.999**step) ** -0.5)
    for seed in numba.prange(len(weight)):
        _adam_seed(weight[seed], gradient[seed], mean[seed], square[seed], size, spread)


@_inner
def _adam_seed(
    weight: Array, gradient: Array, mean: Array, square: Array, size: float, spread: float
) -> None:
    for index in range(len(weight)):
        slope = gradient[index]
        average = mean[index] + np.float32(0.1) * (slope - mean[index])
        power = square[index] + np.float32(0.001) * (slope * slope - square[index])
        # The moments of an idle weight would decay into subnormal numbers, which are slow.
        mean[index] = np.float32(0) if abs(average) < np.float32(1e-30) else average
        square[index] = np.float32(0) if power < np.float32(1e-30) else power
        weight[index] -= size * average / (np.sqrt(power) * spread + np.float32(1e-8))
