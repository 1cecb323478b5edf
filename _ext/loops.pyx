"""Inner loops that hold no formula but need wide vectors. Built once per instruction set.

Compilers vectorise a reduction only if its order cannot matter, so the sums here are
taken in fixed lanes.
"""

from .abi cimport Kernel, Loops, real

include "exponential.pxi"  # generated; it includes primitives.pxi

cdef enum:
    LANES = 16

cdef uint32_t[32] BIT
BIT[:] = [2**<object>position for position in range(32)]


cdef double total(const real* values, Py_ssize_t n) noexcept nogil:
    cdef double[2 * LANES] sums
    cdef double result = 0
    cdef Py_ssize_t i, lane, whole = n & -(2 * LANES)
    for lane in range(2 * LANES):
        sums[lane] = 0
    for i from 0 <= i < whole by 2 * LANES:
        for lane in range(2 * LANES):
            sums[lane] += values[i + lane]
    for i in range(whole, n):
        sums[i - whole] += values[i]
    for lane in range(LANES):
        result += sums[lane] + sums[LANES + lane]
    return result


cdef inline void weigh_rows(
    real* values, const double* weights, Py_ssize_t n, int width
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n):
        for k in range(width):
            values[width * i + k] = <real>select64(
                weights[i] == 0, 0, values[width * i + k] * weights[i]
            )


cdef void weigh(real* values, const double* weights, Py_ssize_t n, int width) noexcept nogil:
    if width == 1:  # a width that the compiler knows vectorises
        weigh_rows(values, weights, n, 1)
    elif width == 4:
        weigh_rows(values, weights, n, 4)
    else:
        weigh_rows(values, weights, n, width)


cdef void scale(real* out, const real* values, double factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef real narrow = <real>factor
    if 1e-30 < abs64(factor) < 1e30:
        for i in range(n):
            out[i] = values[i] * narrow
    else:  # the factor may not fit float32, although the products do
        for i in range(n):
            out[i] = <real>(values[i] * factor)


cdef inline void add_neighbours(const real* values, real* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = values[2 * i] + values[2 * i + 1]


cdef void sum_rows(const real* values, Py_ssize_t n, Py_ssize_t width, double* out) noexcept nogil:
    """A lane adds at most eight values before they go into the float64 total.

    The lanes of 16 rows are folded together: within one row, that would not vectorise.
    """
    cdef real[LANES] sums
    cdef real[LANES * LANES] lanes, folded
    cdef const real* row
    cdef double rest
    cdef Py_ssize_t i, k, lane, first, rows, start, stop, whole = width & -LANES
    for i in range(n):
        rest = 0
        for k in range(whole, width):
            rest += values[i * width + k]
        out[i] = rest
    for first from 0 <= first < n by LANES:
        rows = min(n - first, <Py_ssize_t>LANES)
        for start from 0 <= start < whole by 8 * LANES:
            stop = min(start + 8 * LANES, whole)
            for i in range(rows):
                row = values + (first + i) * width
                for lane in range(LANES):
                    sums[lane] = row[start + lane]
                for k in range(start + 16, stop, 16):
                    for lane in range(LANES):
                        sums[lane] += row[k + lane]
                for lane in range(LANES):
                    lanes[i * LANES + lane] = sums[lane]
            add_neighbours(&lanes[0], &folded[0], 8 * rows)
            add_neighbours(&folded[0], &lanes[0], 4 * rows)
            add_neighbours(&lanes[0], &folded[0], 2 * rows)
            for i in range(rows):
                out[first + i] += folded[2 * i] + folded[2 * i + 1]


cdef double shift_rivals(
    const real* row, Py_ssize_t width, Py_ssize_t label, real* out
) noexcept nogil:
    """Write the label's rivals less the best of them, and -inf for it. Return its lead."""
    cdef real[LANES] tops
    cdef real best = -INFINITY
    cdef Py_ssize_t k, lane, whole = width & -LANES
    memcpy(out, row, width * sizeof(real))
    out[label] = -INFINITY
    for lane in range(LANES):
        tops[lane] = best
    for k from 0 <= k < whole by LANES:
        for lane in range(LANES):
            tops[lane] = max(tops[lane], out[k + lane])
    for lane in range(LANES):
        best = max(best, tops[lane])
    for k in range(whole, width):
        best = max(best, out[k])
    for k in range(width):
        out[k] -= best
    out[label] = -INFINITY
    return <double>row[label] - best


cdef bint all_in_unit_range(const real* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef int inside = 1
    for i in range(n):
        inside &= (values[i] >= 0) & (values[i] <= 1)
    return inside


cdef inline uint32_t mark_32(const real* values, real floor) noexcept nogil:
    cdef uint32_t k, mark = 0
    for k in range(32):
        mark |= BIT[k] & -<uint32_t>(values[k] >= floor)
    return mark


cdef void mark_at_least(
    const real* tile, Py_ssize_t n, Py_ssize_t m, Py_ssize_t stride,
    const double* floors, uint64_t* marks,
) noexcept nogil:
    """Set a bit for each value that reaches its row's floor. `stride` is a multiple of 64.

    Bits past column `m` are left for the caller to clear.
    """
    cdef Py_ssize_t i, start
    cdef real floor
    for i in range(n):
        floor = <real>floors[i]
        for start in range(0, stride, 64):
            marks[0] = mark_32(tile, floor)
            if start + 32 < m:
                marks[0] |= <uint64_t>mark_32(tile + 32, floor) << 32
            marks += 1
            tile += 64


cdef unsigned mark_touching(const real* window, const real* boxes) noexcept nogil:
    """Set a bit for each of 16 boxes that reaches into `window`. Padding of no size does not."""
    cdef unsigned mark = 0
    cdef int k
    cdef real x1 = window[0], y1 = window[1], x2 = window[2], y2 = window[3]
    for k in range(LANES):
        mark |= BIT[k] & -<unsigned>(
            (boxes[4 * k] < x2) & (boxes[4 * k + 1] < y2)
            & (boxes[4 * k + 2] > x1) & (boxes[4 * k + 3] > y1)
        )
    return mark


cdef void fill_table(Loops* table, real* dtype) noexcept:
    # The table takes untyped pointers, so that drivers need not be written per dtype.
    (<void**>&table.total)[0] = <void*>total[real]
    (<void**>&table.weigh)[0] = <void*>weigh[real]
    (<void**>&table.scale)[0] = <void*>scale[real]
    (<void**>&table.sum_rows)[0] = <void*>sum_rows[real]
    (<void**>&table.shift_rivals)[0] = <void*>shift_rivals[real]
    (<void**>&table.all_in_unit_range)[0] = <void*>all_in_unit_range[real]
    (<void**>&table.mark_at_least)[0] = <void*>mark_at_least[real]
    (<void**>&table.mark_touching)[0] = <void*>mark_touching[real]


cdef Loops[2] tables
fill_table(&tables[0], <float*>NULL)
fill_table(&tables[1], <double*>NULL)
tables[0].exp, tables[1].exp = <Kernel>exp_float32, <Kernel>exp_float64
tables[0].quick_exp, tables[1].quick_exp = <Kernel>quick_exp_float32, <Kernel>quick_exp_float64
TABLES = <size_t>&tables[0]
