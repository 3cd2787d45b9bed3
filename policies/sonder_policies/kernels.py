"""A population's perceptron and Adam on the CPU, tested against plain torch.

At these sizes torch spends as long between its operations as in them. Here a pass is one call,
and each seed is one thread's work, so no result depends on the number of threads.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from sonder_envs.task import Array

# A tile of a product is summed in vector registers, and AVX-512 has room for the most.
TILE_COLUMNS = 32
TILE_ROWS = 8 if binding.get_host_cpu_features().get("avx512f") else 2
# Rows go through the network in blocks that stay in the processor's cache.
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


@intrinsic
def _multiply_tile(typing: Any, out: Any, left: Any, right: Any, top: Any, column: Any) -> Any:
    """One tile of out = left @ right. Numba has no vector types, so this is written in LLVM's."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        types, (top, column) = signature.args, arguments[3:]
        arrays = [context.make_array(types[i])(context, builder, arguments[i]) for i in range(3)]
        vector = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        zeros = ir.Constant(vector, None)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), TILE_COLUMNS), None)

        def address(array: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, types[array], arrays[array], index)

        def lanes(array: int, row: Any) -> Any:
            return builder.bitcast(address(array, row, column), vector.as_pointer())

        height, depth = cgutils.unpack_tuple(builder, arrays[1].shape)
        # A tile that hangs over the last row works that row out again.
        last = builder.sub(height, top.type(1))
        rows = [builder.add(top, top.type(offset)) for offset in range(TILE_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            factors = builder.load(lanes(2, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                scalar = builder.load(address(1, row, loop.index))
                spread = builder.insert_element(zeros, scalar, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, zeros, first_lane)
                term = builder.fmul(spread, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), lanes(0, row), align=4)

    return numba.void(out, left, right, numba.intp, numba.intp), generate


@_inner
def _multiply(out: Array, left: Array, right: Array) -> None:
    for column in range(0, right.shape[1], TILE_COLUMNS):
        for top in range(0, len(left), TILE_ROWS):
            _multiply_tile(out, left, right, top, column)  # type: ignore[call-arg]


@_inner
def _sum_rows(out: Array, table: Array, rows: Array) -> None:
    for unit in range(len(out)):
        out[unit] = 0
    whole = len(rows) - len(rows) % 4
    for index in range(0, whole, 4):
        first, second = table[rows[index]], table[rows[index + 1]]
        third, fourth = table[rows[index + 2]], table[rows[index + 3]]
        for unit in range(len(out)):
            out[unit] += first[unit] + second[unit] + third[unit] + fourth[unit]
    for index in range(whole, len(rows)):
        _add(out, table[rows[index]], np.float32(1))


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
    features = np.empty((len(observation), len(starts)), np.uint32)
    for seed in numba.prange(len(observation)):
        _forward_seed(
            observation[seed],
            starts,
            (first[seed], second[seed], second_bias[seed, 0], last[seed], last_bias[seed, 0]),
            np.float32(scale),
            features[seed],
            hidden[seed],
            out[seed],
        )


@_inner
def _forward_seed(
    observation: Array,
    starts: Array,
    weights: Any,
    scale: float,
    features: Array,
    hidden: Array,
    out: Array,
) -> None:
    first, second, second_bias, last, last_bias = weights
    for top in range(0, len(observation), BLOCK):
        count, kept = min(BLOCK, len(observation) - top), top % hidden.shape[1]
        lower, upper = hidden[0][kept : kept + count], hidden[1][kept : kept + count]
        for row in range(count):
            for entry in range(len(starts)):
                features[entry] = starts[entry] + observation[top + row, entry]
            _sum_rows(lower[row], first, features)
            _relu(lower[row])
        _multiply(upper, lower, second)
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
    members = np.empty((seeds, first.shape[1], rows), np.uint32)
    counts = np.empty((seeds, first.shape[1]), np.uint32)
    for seed in numba.prange(seeds):
        lower, upper = hidden[seed, 0], hidden[seed, 1]
        to_lower, to_upper = room[seed, 0], room[seed, 1]
        _through_last(
            gradient[seed], upper, last[seed], to_upper, to_last[seed], to_last_bias[seed, 0]
        )
        _through_second(
            to_upper, lower, second[seed], to_lower, to_second[seed], to_second_bias[seed, 0]
        )
        _through_first(
            to_lower, observation[seed], starts, members[seed], counts[seed], to_first[seed]
        )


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
def _through_second(
    to_upper: Array, lower: Array, second: Array, to_lower: Array, to_second: Array, to_bias: Array
) -> None:
    # Until the gradient is written there, `to_second` holds the transposed weights.
    for row in range(len(second)):
        for column in range(len(second)):
            to_second[row, column] = second[column, row]
    _multiply(to_lower, to_upper, to_second)
    _multiply(to_second, lower.T, to_upper)
    to_bias[:] = 0
    for row in range(len(lower)):
        _gate(to_lower[row], lower[row])
        _add(to_bias, to_upper[row], np.float32(1))


@_inner
def _through_first(
    to_lower: Array, observation: Array, starts: Array, members: Array, counts: Array, out: Array
) -> None:
    counts[:] = 0
    for row in range(len(observation)):
        for entry in range(len(starts)):
            feature = starts[entry] + observation[row, entry]
            members[feature, counts[feature]] = row
            counts[feature] += 1
    for feature in range(len(out)):
        _sum_rows(out[feature], to_lower, members[feature][: counts[feature]])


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
