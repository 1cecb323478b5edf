from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .abi cimport Kernel, Loops
from .index cimport FANOUT, BoxSet, Tree
from .plan cimport Plan
from .pool cimport Job

cdef enum:
    CANDIDATES = 256  # columns in a tile
    WORDS = 4         # of 64 bits, to mark them


# Up to 16 rows of one group, on their way through the columns of that group.
cdef struct Batch:
    const char* rows
    const Py_ssize_t* ids
    Py_ssize_t n
    double floors[FANOUT]  # values below a row's floor are not reported
    Tree tree
    int worker
    void* state            # the subclass's own
    Py_ssize_t pending, work, scored  # pairs: since the last poll, and in all
    bint stopping
    Py_ssize_t candidate_ids[CANDIDATES]
    double candidates[4 * CANDIDATES]
    double tile[FANOUT * CANDIDATES]
    uint64_t marks[FANOUT * WORDS]


cdef struct Cut:
    Py_ssize_t group, row


cdef class Search(Job):
    cdef BoxSet rows, columns
    cdef Kernel kernel, depth, ceiling
    cdef double parameters[18]
    cdef const Loops* loops
    cdef double floor
    cdef bint overlap_needed, wide
    cdef object threads
    cdef object cut_array
    cdef Cut* cuts  # where each task starts

    cdef Py_ssize_t plan_tasks(self, bint split_groups) except -1
    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil
    cdef void search_batch(self, Batch* batch) noexcept nogil
    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil

    cdef void scan(self, Batch* batch) noexcept nogil
    cdef void scan_touching(self, Batch* batch) noexcept nogil
    cdef void scan_boxes(
        self, Batch* batch, const char* boxes, const Py_ssize_t* ids, Py_ssize_t m
    ) noexcept nogil


cdef void gather(Search search, Batch* batch, Py_ssize_t first, uint64_t mark) noexcept nogil
cdef void flush(Search search, Batch* batch) noexcept nogil


cdef inline void copy_box(void* target, const void* source, bint wide) noexcept nogil:
    if wide:
        memcpy(target, source, 32)
    else:
        memcpy(target, source, 16)
