"""A `Perceptron`'s passes and Adam's step, as Triton kernels.

An observation comes as its one-hot features, 32 to a word of bits. A seed's weights come as one
narrow `table` of UNITS columns, whose rows are `first`, `second`, `last`, and then the two biases.
Zeros pad a layer from its WIDTH to UNITS, `first` to WORDS words, and `last` to HEADS rows.
Products sum in float32.

Triton reads annotations as its own types, so tensors have none.
"""

import triton
import triton.language as tl

# What a pass keeps for `descend`: each hidden layer's outputs, and the gradients before its ReLU.
HIDDEN_1, HIDDEN_2, SLOPE_1, SLOPE_2, KEPT = map(tl.constexpr, range(5))
# The first layer is taken this many words at a time.
STRIDE = tl.constexpr(2)
INPUTS = tl.constexpr(64)


@triton.jit
def block(table, top, ROWS: tl.constexpr, UNITS: tl.constexpr):
    return table + (tl.arange(0, ROWS) + top)[:, None] * UNITS + tl.arange(0, UNITS)[None, :]


@triton.jit
def one_hot(bits, rows, word, WORDS: tl.constexpr):
    """[rows, INPUTS]: the features from `word` on."""
    words = tl.load(bits + rows[:, None] * WORDS + word + tl.arange(0, STRIDE)[None, :])
    features = (words[:, :, None] >> tl.arange(0, 32)[None, None, :]) & 1
    return tl.reshape(features, (rows.shape[0], INPUTS)).to(tl.float32)


@triton.jit
def table_of(tables, WORDS: tl.constexpr, UNITS: tl.constexpr, HEADS: tl.constexpr):
    """This program's seed, and its table."""
    seed = tl.program_id(1).to(tl.int64)
    return seed, tables + seed * ((32 * WORDS + UNITS + HEADS + 2) * UNITS)


@triton.jit
def forward(table, bits, rows, WORDS: tl.constexpr, UNITS: tl.constexpr, HEADS: tl.constexpr):
    """Both hidden layers, and the outputs before they are scaled."""
    narrow: tl.constexpr = table.dtype.element_ty
    second = table + 32 * WORDS * UNITS
    biases = second + (UNITS + HEADS) * UNITS
    sums = tl.zeros((rows.shape[0], UNITS), tl.float32)
    for word in range(0, WORDS, STRIDE):
        features = one_hot(bits, rows, word, WORDS).to(narrow)
        sums = tl.dot(features, tl.load(block(table, 32 * word, INPUTS, UNITS)), sums)
    hidden_1 = tl.maximum(sums, 0.0).to(narrow)
    sums = tl.dot(hidden_1, tl.load(block(second, 0, UNITS, UNITS)))
    hidden_2 = tl.maximum(sums + tl.load(block(biases, 0, 1, UNITS)), 0.0).to(narrow)
    out = tl.dot(hidden_2, tl.trans(tl.load(block(second, UNITS, HEADS, UNITS))))
    return hidden_1, hidden_2, out + tl.load(block(biases + UNITS, 0, 1, HEADS))


@triton.jit
def write_outputs(
    tables,
    bits,
    out,
    kept,
    count,
    scale,
    WORDS: tl.constexpr,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    TILE: tl.constexpr,
):
    """A program for each TILE of a seed's `count` rows. `kept`, if any, has whole tiles."""
    seed, table = table_of(tables, WORDS, UNITS, HEADS)
    top, head = tl.program_id(0) * TILE, tl.arange(0, HEADS)[None, :]
    row = top + tl.arange(0, TILE)
    rows = seed * count + tl.minimum(row, count - 1)
    hidden_1, hidden_2, values = forward(table, bits, rows, WORDS, UNITS, HEADS)
    is_real = (row[:, None] < count) & (head < OUTPUTS)
    tl.store(out + rows[:, None] * OUTPUTS + head, values * scale, is_real)
    if kept is not None:
        tl.store(kept_at(kept, HIDDEN_1, TILE, UNITS), hidden_1)
        tl.store(kept_at(kept, HIDDEN_2, TILE, UNITS), hidden_2)


@triton.jit
def kept_at(kept, PART: tl.constexpr, TILE: tl.constexpr, UNITS: tl.constexpr):
    """This program's tile of [seeds, KEPT, tiles, TILE, UNITS]."""
    tile = (tl.program_id(1).to(tl.int64) * KEPT + PART) * tl.num_programs(0) + tl.program_id(0)
    return block(kept + tile * (TILE * UNITS), 0, TILE, UNITS)


@triton.jit
def backward(second, hidden_1, hidden_2, slope, kept, slopes):
    """Keeps `slope`, the gradient at the outputs, and those that follow from it."""
    narrow: tl.constexpr = second.dtype.element_ty
    TILE: tl.constexpr = slope.shape[0]
    HEADS: tl.constexpr = slope.shape[1]
    UNITS: tl.constexpr = hidden_1.shape[1]
    sums = tl.dot(slope.to(narrow), tl.load(block(second, UNITS, HEADS, UNITS)))
    slope_2 = tl.where(hidden_2 > 0, sums, 0.0).to(narrow)
    sums = tl.dot(slope_2, tl.trans(tl.load(block(second, 0, UNITS, UNITS))))
    tl.store(kept_at(kept, SLOPE_1, TILE, UNITS), tl.where(hidden_1 > 0, sums, 0.0).to(narrow))
    tl.store(kept_at(kept, SLOPE_2, TILE, UNITS), slope_2)
    tile = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    tl.store(block(slopes + tile * (TILE * HEADS), 0, TILE, HEADS), slope.to(narrow))


@triton.jit
def carry_back(
    tables,
    gradient,
    kept,
    slopes,
    count,
    scale,
    WORDS: tl.constexpr,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    TILE: tl.constexpr,
):
    """The backward pass of any loss, from its `gradient` at what `write_outputs` wrote."""
    seed, table = table_of(tables, WORDS, UNITS, HEADS)
    row, head = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, HEADS)[None, :]
    is_real = (row < count) & (head < OUTPUTS)
    slope = scale * tl.load(gradient + (seed * count + row) * OUTPUTS + head, is_real, 0.0)
    hidden_1 = tl.load(kept_at(kept, HIDDEN_1, TILE, UNITS))
    hidden_2 = tl.load(kept_at(kept, HIDDEN_2, TILE, UNITS))
    backward(table + 32 * WORDS * UNITS, hidden_1, hidden_2, slope, kept, slopes)


@triton.jit
def regress(
    tables,
    bits,
    columns,
    goals,
    misses,
    kept,
    slopes,
    count,
    scale,
    WORDS: tl.constexpr,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    BATCH: tl.constexpr,
    TILE: tl.constexpr,
):
    """Both passes at once, for the mean squared error of one output a row, in units of `scale`.

    `bits`, `columns`, `goals` and `misses` have `count` rows a seed, of which it takes BATCH.
    """
    seed, table = table_of(tables, WORDS, UNITS, HEADS)
    rows = seed * count + tl.program_id(0) * TILE + tl.arange(0, TILE)
    hidden_1, hidden_2, values = forward(table, bits, rows, WORDS, UNITS, HEADS)
    is_taken = tl.arange(0, HEADS)[None, :] == tl.load(columns + rows).to(tl.int32)[:, None]
    miss = tl.where(is_taken, values - tl.load(goals + rows)[:, None] / scale, 0.0)
    tl.store(misses + rows, tl.sum(miss, 1))
    tl.store(kept_at(kept, HIDDEN_1, TILE, UNITS), hidden_1)
    tl.store(kept_at(kept, HIDDEN_2, TILE, UNITS), hidden_2)
    backward(table + 32 * WORDS * UNITS, hidden_1, hidden_2, miss * (2 / BATCH), kept, slopes)


@triton.jit
def adam(state, WHICH: tl.constexpr, copy, row, column, SHAPE: tl.constexpr, gradient):
    """torch's Adam, on some of this seed's weights. SHAPE has their rows, their columns, and the
    columns of `copy`, which is their place in the table."""
    weight, moments, step, rate = state[0][WHICH], state[1][WHICH], state[2], state[3]
    seed, seeds = tl.program_id(1).to(tl.int64), tl.num_programs(1).to(tl.int64)
    is_real, places = (row < SHAPE[0]) & (column < SHAPE[1]), row * SHAPE[1] + column
    own, size = seed * (SHAPE[0] * SHAPE[1]), seeds * (SHAPE[0] * SHAPE[1])
    weight, means = weight + own + places, moments + own + places
    squares = means + size
    mean = 0.9 * tl.load(means, is_real, 0.0) + 0.1 * gradient
    square = 0.999 * tl.load(squares, is_real, 0.0) + 0.001 * gradient * gradient
    # These are the logarithms of 0.9 and 0.999.
    length = rate / (1 - tl.exp(step * -0.10536051565782628))
    spread = tl.rsqrt(1 - tl.exp(step * -0.0010005003335835344))
    value = tl.load(weight, is_real, 0.0) - length * mean / (tl.sqrt(square) * spread + 1e-8)
    tl.store(means, mean, is_real)
    tl.store(squares, square, is_real)
    tl.store(weight, value, is_real)
    tl.store(copy + row * SHAPE[2] + column, value.to(copy.dtype.element_ty), is_real)


@triton.jit(do_not_specialize=["later"])
def descend(
    tables,
    weights,
    moments,
    bits,
    kept,
    slopes,
    count,
    steps,
    later,
    rates,
    WORDS: tl.constexpr,
    UNITS: tl.constexpr,
    HEADS: tl.constexpr,
    FEATURES: tl.constexpr,
    WIDTH: tl.constexpr,
    OUTPUTS: tl.constexpr,
    BATCH: tl.constexpr,
    TILE: tl.constexpr,
    SLICE: tl.constexpr,
):
    """Each program forms the gradient of some rows of a seed's weights, and applies it at once.

    They take INPUTS rows of `first`, or SLICE of `second`, or the rest. `weights` and `moments` are
    in the order of `Perceptron.weights`. This is Adam's step number `steps` + `later`. Any rows of
    the BATCH beyond `count` have slopes of 0.
    """
    seed, table = table_of(tables, WORDS, UNITS, HEADS)
    part, second = tl.program_id(0), table + 32 * WORDS * UNITS
    state = weights, moments, tl.load(steps) + later, tl.load(rates)
    kept += seed * (KEPT * BATCH * UNITS)
    units = tl.arange(0, UNITS)[None, :]
    if part < WORDS // STRIDE:
        of_first = tl.zeros((INPUTS, UNITS), tl.float32)
        for top in range(0, BATCH, TILE):
            rows = seed * count + tl.minimum(top + tl.arange(0, TILE), count - 1)
            features = one_hot(bits, rows, part * STRIDE, WORDS)
            slope_1 = tl.load(block(kept, top + SLOPE_1 * BATCH, TILE, UNITS))
            of_first = tl.dot(tl.trans(features.to(slope_1.dtype)), slope_1, of_first)
        inputs = part * INPUTS + tl.arange(0, INPUTS)[:, None]
        adam(state, 0, table, inputs, units, (FEATURES, WIDTH, UNITS), of_first)
    elif part < WORDS // STRIDE + UNITS // SLICE:
        unit = (part - WORDS // STRIDE) * SLICE
        of_second = tl.zeros((SLICE, UNITS), tl.float32)
        for top in range(0, BATCH, TILE):
            row = top + HIDDEN_1 * BATCH + tl.arange(0, TILE)
            hidden_1 = tl.load(kept + row[:, None] * UNITS + unit + tl.arange(0, SLICE)[None, :])
            slope_2 = tl.load(block(kept, top + SLOPE_2 * BATCH, TILE, UNITS))
            of_second = tl.dot(tl.trans(hidden_1), slope_2, of_second)
        lower = unit + tl.arange(0, SLICE)[:, None]
        adam(state, 1, second, lower, units, (WIDTH, WIDTH, UNITS), of_second)
    else:
        of_last = tl.zeros((HEADS, UNITS), tl.float32)
        of_bias, of_last_bias = tl.zeros((UNITS,), tl.float32), tl.zeros((HEADS,), tl.float32)
        for top in range(0, BATCH, TILE):
            slope = tl.load(block(slopes + seed * (BATCH * HEADS), top, TILE, HEADS))
            hidden_2 = tl.load(block(kept, top + HIDDEN_2 * BATCH, TILE, UNITS))
            of_last = tl.dot(tl.trans(slope), hidden_2, of_last)
            before = tl.load(block(kept, top + SLOPE_2 * BATCH, TILE, UNITS))
            of_bias += tl.sum(before.to(tl.float32), 0)
            of_last_bias += tl.sum(slope.to(tl.float32), 0)
        last, biases = second + UNITS * UNITS, second + (UNITS + HEADS) * UNITS
        heads = tl.arange(0, HEADS)
        adam(state, 2, biases, 0, units, (1, WIDTH, 0), of_bias[None, :])
        adam(state, 3, last, heads[:, None], units, (OUTPUTS, WIDTH, UNITS), of_last)
        adam(state, 4, biases + UNITS, 0, heads, (1, OUTPUTS, 0), of_last_bias)
