"""Each box's best partner, by trying every pair and storing none: for anchors against few targets.

The kernel runs along a block of the first set, and keeps each box's best value so far.
"""

cimport numpy as cnp
from libc.string cimport memcpy, memmove

from .abi cimport BLOCK, Buffer, Kernel, ceil_div, item_size, real
from .plan cimport BEST, Plan
from .pool cimport Job, worker_count
from .rows cimport Rows, decode, indices_of, needs_float64, open_boxes, read

cnp.import_array()

cdef enum:
    PAIRS_PER_WORKER = 1 << 17


cdef const void* unmasked_corners(
    const Rows* rows, const char* mask, Py_ssize_t start, Py_ssize_t* count, Py_ssize_t* places,
    Buffer* room, int* faults,
) noexcept nogil:
    """Of `count` boxes from `start`, those that the mask allows, their number and their places."""
    cdef const char* given = <const char*>read(rows, start, count[0], room)
    cdef Py_ssize_t i, kept = 0, row_bytes = rows.width * item_size(rows.wide)
    if mask == NULL:
        for i in range(count[0]):
            places[i] = i
    else:
        for i in range(count[0]):
            if mask[start + i]:
                memmove(<char*>room + kept * row_bytes, given + i * row_bytes, row_bytes)
                places[kept] = i
                kept += 1
        given, count[0] = <const char*>room, kept
    return decode(rows, given, count[0], room + 1, faults)


cdef inline void note_winners(
    const real* winners, const Py_ssize_t* columns, Py_ssize_t n, Py_ssize_t* partners
) noexcept nogil:
    """`columns[-1]` is -1, for a box that the block gave no better partner. Columns only rise."""
    cdef Py_ssize_t i
    for i in range(n):
        partners[i] = max(partners[i], columns[<Py_ssize_t>winners[i]])


cdef class Best(Job):
    """A task is one block of one image's first set."""

    cdef Rows first, second
    cdef const char* mask1
    cdef const char* mask2
    cdef Kernel kernel
    cdef const double* parameters
    cdef Py_ssize_t n, m
    cdef double floor, unmatched
    cdef void* values
    cdef Py_ssize_t* indices

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        if self.first.wide:
            search_block(self, task, worker, <double*>self.values)
        else:
            search_block(self, task, worker, <float*>self.values)


cdef void search_block(Best job, Py_ssize_t task, int worker, real* values) noexcept nogil:
    cdef Buffer[2] room1, room2
    cdef real[BLOCK] best, winners
    cdef Py_ssize_t[BLOCK] rows, partners
    cdef Py_ssize_t[1 + BLOCK] columns
    cdef Py_ssize_t blocks = ceil_div(job.n, BLOCK), image = task // blocks
    cdef Py_ssize_t top = image * job.n + task % blocks * BLOCK
    cdef Py_ssize_t i, left, m, given = min((image + 1) * job.n - top, <Py_ssize_t>BLOCK), n = given
    cdef Py_ssize_t* indices = job.indices + top
    cdef real floor = job.floor, unmatched = job.unmatched
    cdef int faults = 0
    cdef const void* a = unmasked_corners(&job.first, job.mask1, top, &n, rows, room1, &faults)
    cdef const void* b
    columns[0] = -1
    for i in range(BLOCK):
        best[i], partners[i] = floor, -1
    for left from 0 <= left < job.m by BLOCK:
        m = min(job.m - left, <Py_ssize_t>BLOCK)
        b = unmasked_corners(
            &job.second, job.mask2, image * job.m + left, &m, &columns[1], room2, &faults
        )
        if n == 0 or m == 0 or (left and job.should_stop(worker)):
            continue
        for i in range(m):
            columns[1 + i] += left
        faults |= job.kernel(b, a, best, winners, m, n, 0, job.parameters)
        note_winners(&winners[0], &columns[1], n, partners)
    for i in range(n):
        best[i] = best[i] if best[i] > floor else unmatched
    if n == given:
        memcpy(values + top, best, n * sizeof(real))
        memcpy(indices, partners, n * sizeof(Py_ssize_t))
    else:
        for i in range(given):
            values[top + i], indices[i] = unmatched, -1
        for i in range(n):
            values[top + rows[i]], indices[rows[i]] = best[i], partners[i]
    if faults:
        job.stop()


def find(
    Plan plan, first, second, cnp.ndarray mask1, cnp.ndarray mask2, double floor, double unmatched,
    cnp.ndarray values, indices, threads,
):
    """Fill `values` and `indices`, of shape (..., N). False if a box is bad.

    The boxes have the same leading axes. Masks are packed booleans, or None. A partner must score
    more than `floor`, and a box that has none gets `unmatched` and -1.
    """
    cdef Best job = Best()
    cdef bint wide = needs_float64(values)
    open_boxes(&job.first, first, plan, wide, None)
    open_boxes(&job.second, second, plan, wide, None)
    job.n, job.m = first.shape[first.ndim - 2], second.shape[second.ndim - 2]
    job.mask1 = NULL if mask1 is None else cnp.PyArray_BYTES(mask1)
    job.mask2 = NULL if mask2 is None else cnp.PyArray_BYTES(mask2)
    job.kernel, job.parameters = plan.kernel(BEST, wide), plan.parameters
    job.floor, job.unmatched = floor, unmatched
    job.values, job.indices = cnp.PyArray_DATA(values), indices_of(indices)
    cdef Py_ssize_t tasks = job.first.count // job.n * ceil_div(job.n, BLOCK)
    job.execute(tasks, worker_count(threads, job.first.count * job.m // PAIRS_PER_WORKER))
    return not job.stopped
