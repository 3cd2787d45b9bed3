"""A sparse vector times a matrix, in vector registers.

A one-hot input is sparse, and so is a trained layer after ReLU: about a quarter of it is not zero.
Numba has no vector types, so these pieces are written in LLVM's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba.extending
from llvmlite import ir
from numba.core import cgutils

# Widths are multiples of NARROW.
NARROW = 32
LANES = 16

intrinsic: Any = numba.extending.intrinsic
_INT = ir.IntType(32)


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first_lane = ir.Constant(ir.VectorType(_INT, lanes), None)
    return builder.shuffle_vector(
        builder.insert_element(vector, scalar, _INT(0)), vector, first_lane
    )


class _Array:
    """An array argument of generated code."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._where = context, builder, kind, context.make_array(kind)(context, builder, value)
        self.are_floats = kind.dtype == numba.float32
        self.length = builder.extract_value(self._where[3].shape, 0)

    def at(self, *index: Any, vector: Any = None) -> Any:
        address = cgutils.get_item_pointer(*self._where, index)
        return address if vector is None else self._where[1].bitcast(address, vector.as_pointer())


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        None if kind == numba.none else _Array(context, builder, kind, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _by_columns(context: Any, builder: Any, width: Any, write: Callable[[Any, Any], None]) -> None:
    """Has `write(column, vector type)` make the code for each stretch of a row."""
    # This many numbers fill half of the registers.
    _, _, features = context.codegen().magic_tuple()
    wide, size = 128 if "+avx512f" in features.split(",") else 64, width.type
    rest = builder.and_(width, size(-wide))
    for start, stop, lanes in ((size(0), rest, wide), (rest, width, NARROW)):
        with cgutils.for_range_slice(builder, start, stop, size(lanes)) as (column, _):
            write(column, ir.VectorType(ir.FloatType(), lanes))


def _plus(builder: Any, total: Any, term: Any, factors: _Array | None, row: Any) -> Any:
    if factors and factors.are_floats:
        factor = _spread(builder, builder.load(factors.at(row)), term.type.count)
        term = builder.fmul(factor, term, flags=["contract"])
    return builder.fadd(total, term, flags=["contract"])


def _generate_sum(context: Any, builder: Any, *call: Any, mode: str = "") -> None:
    out, table, rows, factors, *biases = _arrays(context, builder, *call)

    def write(column: Any, vector: Any) -> None:
        zeros, place = ir.Constant(vector, None), out.at(column, vector=vector)
        start = builder.load(place, align=4) if mode == "add" else zeros
        total = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, rows.length) as loop:
            row = builder.zext(builder.load(rows.at(loop.index)), column.type)
            term = builder.load(table.at(row, column, vector=vector), align=4)
            builder.store(_plus(builder, builder.load(total), term, factors, row), total)
        result = builder.load(total)
        for bias in filter(None, biases):
            result = builder.fadd(result, builder.load(bias.at(column, vector=vector), align=4))
        if mode == "relu":
            result = builder.select(builder.fcmp_ordered("<=", result, zeros), zeros, result)
        builder.store(result, place, align=4)

    _by_columns(context, builder, out.length, write)


@intrinsic
def sum_rows(typing: Any, out: Any, table: Any, rows: Any, factors: Any) -> Any:
    """out = the sum of factors[row] * table[row] over `rows`, in order.

    Whole numbers as `factors` are a one-hot input's values, and stand for ones.
    """
    return numba.void(out, table, rows, factors), _generate_sum


@intrinsic
def add_rows(typing: Any, out: Any, table: Any, rows: Any, factors: Any) -> Any:
    """The same, going on from the sum that `out` holds."""
    return numba.void(out, table, rows, factors), partial(_generate_sum, mode="add")


@intrinsic
def relu_of_sum(typing: Any, out: Any, table: Any, rows: Any, factors: Any, bias: Any) -> Any:
    """`sum_rows`, plus `bias` if there is one, through a ReLU."""
    return numba.void(out, table, rows, factors, bias), partial(_generate_sum, mode="relu")


@intrinsic
def add_to_rows(typing: Any, values: Any, table: Any, rows: Any, factors: Any) -> Any:
    """table[row] += factors[row] * values for each of `rows`: the backward pass of `sum_rows`."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        values, table, rows, factors = _arrays(context, builder, *call)

        def write(column: Any, vector: Any) -> None:
            term = builder.load(values.at(column, vector=vector), align=4)
            with cgutils.for_range(builder, rows.length) as loop:
                row = builder.zext(builder.load(rows.at(loop.index)), column.type)
                place = table.at(row, column, vector=vector)
                total = _plus(builder, builder.load(place, align=4), term, factors, row)
                builder.store(total, place, align=4)

        _by_columns(context, builder, values.length, write)

    return numba.void(values, table, rows, factors), generate


def _places_of_bits(module: Any) -> Any:
    """For each byte, the places of its set bits, padded to 8."""
    places = b"".join(
        bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
    )
    name = "places_of_bits"
    if name not in module.globals:
        cgutils.global_constant(module, name, cgutils.make_bytearray(places))
    return module.globals[name].bitcast(ir.VectorType(ir.IntType(8), 8).as_pointer())


@intrinsic
def list_nonzero(typing: Any, values: Any, places: Any) -> Any:
    """Writes the places of the values that are not 0, NaN included, and returns their count.

    The values number a multiple of 8, and `places` has room for them all.
    """

    # LLVM's `vector.compress` would be slow without AVX-512, and is miscompiled for Arm's SVE.
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        values, places = _arrays(context, builder, *call)
        size, table = values.length.type, _places_of_bits(builder.module)
        floats, whole = ir.VectorType(ir.FloatType(), 8), ir.VectorType(_INT, 8)
        count = cgutils.alloca_once_value(builder, size(0))
        with cgutils.for_range_slice(builder, size(0), values.length, size(8)) as (start, _):
            part = builder.load(values.at(start, vector=floats), align=4)
            kept = builder.fcmp_unordered("!=", part, ir.Constant(floats, None))
            byte = builder.zext(builder.bitcast(kept, ir.IntType(8)), size)
            found = builder.zext(builder.load(builder.gep(table, [byte]), align=1), whole)
            found = builder.add(found, _spread(builder, builder.trunc(start, _INT), 8))
            builder.store(found, places.at(builder.load(count), vector=whole), align=4)
            builder.store(builder.add(builder.load(count), builder.ctpop(byte)), count)
        return builder.load(count)

    return numba.intp(values, places), generate


@intrinsic
def transpose_tile(typing: Any, out: Any, matrix: Any, top: Any, left: Any) -> Any:
    """Transposes the square of LANES by LANES numbers that starts at matrix[top, left]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, matrix = (_Array(context, builder, signature.args[i], arguments[i]) for i in (0, 1))
        (top, left), floats = arguments[2:], ir.VectorType(ir.FloatType(), LANES)
        half, whole = LANES // 2, ir.VectorType(_INT, LANES)

        def line(array: _Array, row: Any, down: int, column: Any) -> Any:
            return array.at(builder.add(row, row.type(down)), column, vector=floats)

        lines = [builder.load(line(matrix, top, down, left), align=4) for down in range(LANES)]
        halves = [
            ir.Constant(whole, [start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])
            for start in (0, half)
        ]
        # Each interleaving moves one bit of a number's row into its column.
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(*pair, lanes) for pair in pairs for lanes in halves]
        for down, values in enumerate(lines):
            builder.store(values, line(out, left, down, top), align=4)

    return numba.void(out, matrix, numba.intp, numba.intp), generate
