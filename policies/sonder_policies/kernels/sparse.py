"""A sparse vector times a matrix, in vector registers.

A one-hot input is sparse, and so is a trained layer after ReLU: about a quarter of it is not zero.
Numba has no vector types, so these pieces are written in LLVM's.
"""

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
        self.length = builder.extract_value(self._where[3].shape, 0)

    def at(self, *index: Any, vector: Any = None) -> Any:
        address = cgutils.get_item_pointer(*self._where, index)
        return address if vector is None else self._where[1].bitcast(address, vector.as_pointer())


def _generate_sum(
    context: Any, builder: Any, signature: Any, arguments: Any, relu: bool = False
) -> None:
    out, table, rows, factors, *biases = (
        None if kind == numba.none else _Array(context, builder, kind, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    assert out and table and rows
    size, bias = out.length.type, biases[0] if biases else None

    def sum_columns(start: Any, stop: Any, lanes: int) -> None:
        vector = ir.VectorType(ir.FloatType(), lanes)
        zeros = ir.Constant(vector, None)
        with cgutils.for_range_slice(builder, start, stop, size(lanes)) as (column, _):
            total = cgutils.alloca_once_value(builder, zeros)
            with cgutils.for_range(builder, rows.length) as loop:
                row = builder.zext(builder.load(rows.at(loop.index)), size)
                term = builder.load(table.at(row, column, vector=vector), align=4)
                if factors:
                    factor = _spread(builder, builder.load(factors.at(row)), lanes)
                    term = builder.fmul(factor, term, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            result = builder.load(total)
            if bias:
                result = builder.fadd(result, builder.load(bias.at(column, vector=vector), align=4))
            if relu:
                result = builder.select(builder.fcmp_ordered("<=", result, zeros), zeros, result)
            builder.store(result, out.at(column, vector=vector), align=4)

    # Sums of this many numbers fill half of the registers.
    _, _, features = context.codegen().magic_tuple()
    wide = 128 if "+avx512f" in features.split(",") else 64
    rest = builder.and_(out.length, size(-wide))
    sum_columns(size(0), rest, wide)
    sum_columns(rest, out.length, NARROW)


@intrinsic
def sum_rows(typing: Any, out: Any, table: Any, rows: Any, factors: Any) -> Any:
    """out = the sum of factors[row] * table[row] over `rows`, in order. No `factors` means ones."""
    return numba.void(out, table, rows, factors), _generate_sum


@intrinsic
def relu_of_sum(typing: Any, out: Any, table: Any, rows: Any, factors: Any, bias: Any) -> Any:
    """The same, plus `bias` if there is one, through a ReLU."""
    return numba.void(out, table, rows, factors, bias), partial(_generate_sum, relu=True)


def _list_by_vectors(builder: Any, values: _Array, places: _Array, count: Any) -> None:
    size = values.length.type
    floats, whole = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)
    kind = ir.FunctionType(whole, [whole, ir.VectorType(ir.IntType(1), LANES), whole])
    name = f"llvm.experimental.vector.compress.v{LANES}i32"
    compress = cgutils.get_or_insert_function(builder.module, kind, name)
    with cgutils.for_range_slice(builder, size(0), values.length, size(LANES)) as (start, _):
        part = builder.load(values.at(start, vector=floats), align=4)
        kept = builder.fcmp_unordered("!=", part, ir.Constant(floats, None))
        first = _spread(builder, builder.trunc(start, _INT), LANES)
        here = builder.add(first, ir.Constant(whole, list(range(LANES))))
        packed = builder.call(compress, [here, kept, ir.Constant(whole, ir.Undefined)])
        builder.store(packed, places.at(builder.load(count), vector=whole), align=4)
        found = builder.ctpop(builder.bitcast(kept, ir.IntType(LANES)))
        builder.store(builder.add(builder.load(count), builder.zext(found, size)), count)


def _list_one_by_one(builder: Any, values: _Array, places: _Array, count: Any) -> None:
    # Every place is written, and only a kept one is counted, so there is no branch to mispredict.
    with cgutils.for_range(builder, values.length) as loop:
        value, found = builder.load(values.at(loop.index)), builder.load(count)
        builder.store(builder.trunc(loop.index, _INT), places.at(found))
        kept = builder.fcmp_unordered("!=", value, value.type(0))
        builder.store(builder.add(found, builder.zext(kept, found.type)), count)


@intrinsic
def list_nonzero(typing: Any, values: Any, places: Any) -> Any:
    """Writes the places of the values that are not 0, NaN included, and returns their count."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        values, places = (_Array(context, builder, *pair) for pair in pairs)
        count = cgutils.alloca_once_value(builder, values.length.type(0))
        # LLVM miscompiles `vector.compress` for Arm's SVE, which a CPU's name alone can turn on.
        triple, _, _ = context.codegen().magic_tuple()
        write = _list_by_vectors if triple.startswith("x86_64") else _list_one_by_one
        write(builder, values, places, count)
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
