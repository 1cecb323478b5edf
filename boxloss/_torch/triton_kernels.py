"""The loops around a printed formula: rows, a softmax, a matrix and a best match.

Offsets are int64, and grids have one axis, as the others hold only 65,535 programs. Sums go into a
slot for each program, in float64: with no atomics, results repeat. An argument that is None is
compiled away.
"""

import triton
import triton.language as tl


@triton.jit
def _load_row(start, step, present, WIDTH: tl.constexpr, DTYPE: tl.constexpr):
    row = ()
    for k in tl.static_range(WIDTH):
        number = tl.load(start + k * tl.cast(step, tl.int64), present, other=0).to(DTYPE)
        row = row + (number,)  # noqa: RUF005  (Triton has no unpacking)
    return row


@triton.jit
def _load_weights(weights, step, rows, present, DTYPE: tl.constexpr):
    """Rows past the end get weight 0."""
    if weights is None:
        weight = present.to(DTYPE)
    else:
        weight = tl.load(weights + rows * step, present, other=0).to(DTYPE)
    return weight


@triton.jit
def _weighed(values, weight):
    return tl.where(weight == 0, 0, values * weight)


@triton.jit
def _store_losses(values, sums, value, counted, rows, present):
    """Each row's value, or this program's sums of the values and of what a mean divides by."""
    if sums is None:
        tl.store(values + rows, value, present)
    else:
        tl.store(sums + tl.program_id(0), tl.sum(value.to(tl.float64)))
        tl.store(sums + tl.num_programs(0) + tl.program_id(0), tl.sum(counted.to(tl.float64)))


@triton.jit
def rows_kernel(
    a, a_strides, b, b_strides, weights, weight_step, values, sums, by_a, by_b, count, scale,
    parameters, FORMULA: tl.constexpr, NORMALIZED: tl.constexpr, WIDTH: tl.constexpr,
    DTYPE: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    present = rows < count
    first = _load_row(a + rows * a_strides[0], a_strides[1], present, WIDTH, DTYPE)
    second = _load_row(b + rows * b_strides[0], b_strides[1], present, WIDTH, DTYPE)
    weight = _load_weights(weights, weight_step, rows, present, DTYPE)
    found = FORMULA(first, second, parameters)

    counted = weight
    if NORMALIZED:
        counted = _weighed(found[1], weight)
    _store_losses(values, sums, _weighed(found[0], weight), counted, rows, present)
    factor = tl.cast(scale, tl.int64).to(tl.float64, bitcast=True).to(DTYPE)
    for k in tl.static_range(WIDTH):
        if by_a is not None:
            slope = found[1 + NORMALIZED + k]
            tl.store(by_a + rows * WIDTH + k, _weighed(slope, weight) * factor, present)
        if by_b is not None:
            slope = found[len(found) - WIDTH + k]
            tl.store(by_b + rows * WIDTH + k, _weighed(slope, weight) * factor, present)


@triton.jit
def _load_rivals(starts, step, columns, labels, present, classes, DTYPE: tl.constexpr):
    wanted = present[:, None] & (columns < classes) & (columns != labels[:, None])
    logits = tl.load(starts[:, None] + columns * step, wanted, other=0).to(DTYPE)
    return tl.where(wanted, logits, float("-inf"))


@triton.jit
def softmax_kernel(
    a, a_strides, b, b_strides, weights, weight_step, values, sums, by_a, count, classes, scale,
    parameters, FORMULA: tl.constexpr, LOGITS: tl.constexpr, LARGEST: tl.constexpr,
    DTYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """`_ext/softmax.pyx` explains the method. A row is read up to three times, from cache."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    lanes = tl.arange(0, COLUMNS).to(tl.int64)[None, :]
    present = rows < count
    starts, step = a + rows * a_strides[0], a_strides[1]
    labels = tl.load(b + rows * b_strides[0], present, other=0)
    known = present & (labels >= 0) & (labels < classes)
    lead = tl.where(known, tl.load(starts + labels * step, known, other=0).to(DTYPE), float("nan"))
    best = tl.full((ROWS,), -LARGEST, DTYPE)
    total = tl.zeros((ROWS,), DTYPE)
    if LOGITS:
        left = 0
        while left < classes:
            rivals = _load_rivals(starts, step, left + lanes, labels, present, classes, DTYPE)
            better = tl.maximum(best, tl.max(rivals, 1))
            total = total * tl.exp(best - better) + tl.sum(tl.exp(rivals - better[:, None]), 1)
            best = better
            left += COLUMNS
        lead = lead - best
    total = tl.where(total < 1, 1, total)  # only a row with no rivals sums to less
    weight = _load_weights(weights, weight_step, rows, present, DTYPE)
    found = FORMULA((lead,), (total,), parameters)
    _store_losses(values, sums, _weighed(found[0], weight), weight, rows, present)

    if by_a is not None:
        slope = found[1] * tl.cast(scale, tl.int64).to(tl.float64, bitcast=True).to(DTYPE)
        left = 0
        while left < classes:
            columns = left + lanes
            shares = tl.zeros((ROWS, COLUMNS), DTYPE)
            if LOGITS:
                rivals = _load_rivals(starts, step, columns, labels, present, classes, DTYPE)
                shares = tl.exp(rivals - best[:, None]) / total[:, None]
            gradient = tl.where(columns == labels[:, None], 1, -shares) * slope[:, None]
            tl.store(
                by_a + rows[:, None] * classes + columns,
                _weighed(gradient, weight[:, None]),
                present[:, None] & (columns < classes),
            )
            left += COLUMNS


@triton.jit
def _load_boxes(boxes, strides, image, places, count, WIDTH: tl.constexpr, DTYPE: tl.constexpr):
    start = boxes + image * strides[0] + places * strides[1]
    return _load_row(start, strides[2], places < count, WIDTH, DTYPE)


@triton.jit
def matrix_kernel(
    a, a_strides, b, b_strides, out, n, m, parameters, FORMULA: tl.constexpr, WIDTH: tl.constexpr,
    DTYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """One side is a column and the other a row, so work on a single box is not repeated."""
    tile = tl.program_id(0).to(tl.int64)
    across, down = tl.cdiv(m, COLUMNS), tl.cdiv(n, ROWS)
    image = tile // across // down
    rows = (tile // across % down * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tile % across * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    first = _load_boxes(a, a_strides, image, rows, n, WIDTH, DTYPE)
    second = _load_boxes(b, b_strides, image, columns, m, WIDTH, DTYPE)
    found = FORMULA(first, second, parameters)
    tl.store(out + (image * n + rows) * m + columns, found[0], (rows < n) & (columns < m))


@triton.jit
def best_match_kernel(
    a, a_strides, b, b_strides, mask_a, mask_b, values, indices, n, m, parameters,
    FORMULA: tl.constexpr, FLOOR: tl.constexpr, UNMATCHED: tl.constexpr, WIDTH: tl.constexpr,
    DTYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each lane keeps its own best, and the lanes meet once. NaN wins, then the lowest index."""
    tile, down = tl.program_id(0).to(tl.int64), tl.cdiv(n, ROWS)
    image, rows = tile // down, tile % down * ROWS + tl.arange(0, ROWS)
    first = _load_boxes(a, a_strides, image, rows[:, None], n, WIDTH, DTYPE)
    best = tl.full((ROWS, COLUMNS), FLOOR, DTYPE)
    places = tl.full((ROWS, COLUMNS), -1, tl.int64)
    left = tl.full((), 0, tl.int64)
    while left < m:
        columns = (left + tl.arange(0, COLUMNS))[None, :]
        allowed = columns < m
        if mask_b is not None:
            allowed &= tl.load(mask_b + image * m + columns, allowed, other=0) != 0
        second = _load_boxes(b, b_strides, image, columns, m, WIDTH, DTYPE)
        value = FORMULA(first, second, parameters)[0]
        wins = allowed & (best == best) & ((value > best) | (value != value))
        best, places = tl.where(wins, value, best), tl.where(wins, columns, places)
        left += COLUMNS

    ranked = tl.where(best == best, best, float("inf"))
    top = tl.max(ranked, 1)
    place = tl.min(tl.where(ranked == top[:, None], places, m), 1)
    top = tl.where(tl.max((best != best).to(tl.int32), 1) > 0, float("nan"), top)
    if mask_a is not None:
        place = tl.where(tl.load(mask_a + image * n + rows, rows < n, other=0) != 0, place, -1)
    top = tl.where(place < 0, tl.full((), UNMATCHED, DTYPE), top)
    tl.store(values + image * n + rows, top, rows < n)
    tl.store(indices + image * n + rows, place, rows < n)
