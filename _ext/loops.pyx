"""Inner loops that hold no formula but need wide vectors. Built once per instruction set.

Compilers vectorise a reduction only if its order cannot matter, so the maxima and sums here are
taken over integers or fixed lanes. That also gives the same bits on every instruction set.
"""

from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t

from .abi cimport Loops, real

include "primitives.pxi"

cdef enum:
    LANES = 16

ctypedef fused word:
    int32_t
    int64_t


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


cdef void weigh(real* values, const double* weights, Py_ssize_t n, int width) noexcept nogil:
    cdef Py_ssize_t i, k
    if width == 1:
        for i in range(n):
            values[i] = <real>select64(weights[i] == 0, 0, values[i] * weights[i])
    else:
        for i in range(n):
            for k in range(4):
                values[4 * i + k] = <real>select64(
                    weights[i] == 0, 0, values[4 * i + k] * weights[i]
                )


cdef void scale(real* out, const real* values, double factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef real by = <real>factor
    for i in range(n):
        out[i] = values[i] * by


cdef inline word flip_negatives(word bits, word magnitude) noexcept nogil:
    """Between a float's bits and an integer of the same order; it is its own inverse."""
    return bits ^ (magnitude if bits < 0 else 0)


cdef inline word best_rival(
    const word* row, word label, word classes, word magnitude, word* largest
) noexcept nogil:
    cdef word k, key, lowest = -magnitude - 1, best = lowest, top = largest[0]
    for k in range(classes):
        top = max(top, row[k] & magnitude)
        key = flip_negatives(row[k], magnitude)
        best = max(best, lowest if k == label else key)
    largest[0] = top
    return flip_negatives(best, magnitude)


cdef bint shift_by_rivals(
    const real* logits, const Py_ssize_t* labels, Py_ssize_t n, Py_ssize_t classes,
    real* shifted, real* leads,
) noexcept nogil:
    """Subtract each row's best logit other than the label's. Nonzero if a logit is not finite."""
    cdef Py_ssize_t i, k
    cdef int32_t largest32 = 0
    cdef int64_t largest64 = 0
    cdef real best
    for i in range(n):
        if real is float:
            best = real_of_bits32(
                best_rival[int32_t](<const int32_t*>logits, labels[i], classes, INT32_MAX, &largest32)
            )
        else:
            best = real_of_bits64(
                best_rival[int64_t](<const int64_t*>logits, labels[i], classes, INT64_MAX, &largest64)
            )
        if classes == 1:
            best = -INFINITY
        for k in range(classes):
            shifted[k] = logits[k] - best
        leads[i] = logits[labels[i]] - best
        shifted[labels[i]] = -INFINITY
        logits += classes
        shifted += classes
    return <uint32_t>largest32 >= bits32(INFINITY) or <uint64_t>largest64 >= bits64(INFINITY)


cdef void sum_shares(const real* shares, Py_ssize_t n, Py_ssize_t classes, real* out) noexcept nogil:
    """Row sums of values from 0 to 1. The bits of 1 + x hold x in fixed point, to 2^-52."""
    cdef Py_ssize_t i, k, start, count
    cdef uint64_t fixed
    cdef double result
    for i in range(n):
        result = 0
        for start in range(0, classes, 1024):  # more terms could overflow
            count = min(classes - start, 1024)
            fixed = 0
            for k in range(count):
                fixed += bits64(1.0 + shares[k])
            result += <int64_t>(fixed - count * bits64(1.0)) * 2.220446049250313e-16
            shares += count
        out[i] = <real>max(result, 1.0)  # only a row with no rivals sums to less


cdef bint all_in_unit_range(const real* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef int inside = 1
    for i in range(n):
        inside &= (values[i] >= 0) & (values[i] <= 1)
    return inside


cdef void mark_at_least(
    const real* tile, Py_ssize_t n, Py_ssize_t stride, const double* floors, uint64_t* marks
) noexcept nogil:
    """Set a bit for each value that reaches its row's floor. `stride` is a multiple of 64."""
    cdef Py_ssize_t i, start
    cdef uint64_t k, mark
    cdef real floor
    for i in range(n):
        floor = <real>floors[i]
        for start in range(0, stride, 64):
            mark = 0
            for k in range(64):
                mark |= <uint64_t>(tile[k] >= floor) << k
            marks[0] = mark
            marks += 1
            tile += 64


cdef unsigned mark_touching(const real* window, const real* boxes) noexcept nogil:
    """Set a bit for each of 16 boxes that meets `window`, edges included."""
    cdef unsigned mark = 0
    cdef int k
    cdef real x1 = window[0], y1 = window[1], x2 = window[2], y2 = window[3]
    for k in range(LANES):
        mark |= <unsigned>(
            (boxes[4 * k] <= x2) & (boxes[4 * k + 1] <= y2)
            & (boxes[4 * k + 2] >= x1) & (boxes[4 * k + 3] >= y1)
        ) << k
    return mark


cdef void fill_table(Loops* table, real* dtype) noexcept:
    # The table takes untyped pointers, so that drivers need not be written per dtype.
    (<void**>&table.total)[0] = <void*>total[real]
    (<void**>&table.weigh)[0] = <void*>weigh[real]
    (<void**>&table.scale)[0] = <void*>scale[real]
    (<void**>&table.shift_by_rivals)[0] = <void*>shift_by_rivals[real]
    (<void**>&table.sum_shares)[0] = <void*>sum_shares[real]
    (<void**>&table.all_in_unit_range)[0] = <void*>all_in_unit_range[real]
    (<void**>&table.mark_at_least)[0] = <void*>mark_at_least[real]
    (<void**>&table.mark_touching)[0] = <void*>mark_touching[real]


cdef Loops[2] tables
fill_table(&tables[0], <float*>NULL)
fill_table(&tables[1], <double*>NULL)
TABLES = <size_t>&tables[0]
