from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .abi cimport item_size
from .pool cimport Job


# Where a row's pairs lie in the log.
cdef struct Span:
    uint32_t first, count


cdef class PairList(Job):
    cdef Span* spans
    cdef char* log               # NULL once the pairs are to be placed in the result directly
    cdef Py_ssize_t* row_starts  # and then where each row's go
    cdef Py_ssize_t* rows
    cdef Py_ssize_t* columns
    cdef void* values
    cdef bint wide
    cdef Py_ssize_t row_count, row_offset, total, rows_per_task
    cdef Py_ssize_t* task_starts
    cdef object span_array, log_array, start_array, column_array, value_array

    cdef Py_ssize_t count_pairs(self) noexcept
    cdef int allocate(self, bint logged) except -1
    cdef object starts_of_every(self, Py_ssize_t step)
    cdef tuple in_order(self, int workers)
    cdef bint sort_any_row(self, Py_ssize_t row, Py_ssize_t at, int worker) noexcept nogil


# An entry of the log is a 32-bit column and a value, with no gap.
cdef inline Py_ssize_t entry_bytes(bint wide) noexcept nogil:
    return 4 + item_size(wide)


cdef inline void write_log_entry(
    char* log, Py_ssize_t at, uint32_t column, double value, bint wide
) noexcept nogil:
    cdef char* entry = log + at * entry_bytes(wide)
    cdef float narrow = <float>value
    memcpy(entry, &column, 4)
    if wide:
        memcpy(entry + 4, &value, 8)
    else:
        memcpy(entry + 4, &narrow, 4)
