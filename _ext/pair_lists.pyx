"""From the pairs that a search logged or placed to three arrays, sorted by row and then column."""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free, malloc

from .abi cimport ceil_div, get_real, prefetch, real, set_real
from .rows cimport indices_of, new_array, new_indices
from .sorting cimport Entry, sort_entries

cnp.import_array()

cdef enum:
    ROWS_PER_TASK = 1 << 12
    ROWS_AHEAD = 48  # the log is in the search's order, so each row is a cache miss
    FEW = 8
    SHORT_ROW = 64


cdef inline uint32_t column_of(const char* entry) noexcept nogil:
    cdef uint32_t column
    memcpy(&column, entry, 4)
    return column


cdef inline double value_of(const char* entry, bint wide) noexcept nogil:
    cdef double value
    memcpy(&value, entry + 4, 8)
    return get_real(&value, 0, wide)


cdef inline void sort_few(
    const char* entries, Py_ssize_t n, Py_ssize_t* columns, real* values
) noexcept nogil:
    """Sort a row's `n` pairs with no branch, by reading and writing FEW whatever `n` is."""
    cdef uint32_t[FEW] keys, ranks
    cdef uint32_t i, k, size = 4 + sizeof(real)
    for i in range(FEW):
        keys[i] = column_of(entries + i * size) | -<uint32_t>(i >= n)  # no column has all bits set
        ranks[i] = 0
    for k in range(FEW):
        for i in range(FEW):
            ranks[i] += keys[k] < keys[i]
    for i in range(FEW):
        columns[ranks[i]] = keys[i]
        memcpy(values + ranks[i], entries + i * size + 4, sizeof(real))


cdef class PairList(Job):
    def __init__(self, Py_ssize_t row_count, Py_ssize_t row_offset, log_entries, bint wide):
        self.row_count, self.row_offset, self.wide = row_count, row_offset, wide
        self.span_array = np.zeros(row_count + ROWS_AHEAD, np.uint64)
        self.log_array = np.empty((log_entries + FEW + 1) * entry_bytes(wide), np.int8)
        self.spans = <Span*>cnp.PyArray_DATA(self.span_array)
        self.log = cnp.PyArray_BYTES(self.log_array)

    cdef Py_ssize_t count_pairs(self) noexcept:
        cdef Py_ssize_t row, total = 0
        for row in range(self.row_count):
            total += self.spans[row].count
        self.total = total
        return total

    cdef int allocate(self, bint logged) except -1:
        if not logged:
            self.log, self.log_array = NULL, None
            self.start_array = self.starts_of_every(1)
            self.row_starts = indices_of(self.start_array)
        self.column_array = new_indices(self.total)
        self.value_array = new_array(1, &self.total, self.wide)
        self.columns = indices_of(self.column_array)
        self.values = cnp.PyArray_DATA(self.value_array)
        return 0

    cdef object starts_of_every(self, Py_ssize_t step):
        """Where every `step`th row starts in the result, and then where that ends."""
        cdef Py_ssize_t part, row, at = 0, parts = ceil_div(self.row_count, step)
        array = new_indices(parts + 1)
        cdef Py_ssize_t* starts = indices_of(array)
        for part in range(parts):
            starts[part] = at
            for row in range(part * step, min((part + 1) * step, self.row_count)):
                at += self.spans[row].count
        starts[parts] = at
        return array

    cdef tuple in_order(self, int workers):
        rows = new_indices(self.total)
        self.rows = indices_of(rows)
        cdef double pairs_per_row = self.total / <double>max(self.row_count, 1)
        self.rows_per_task = max(1, <Py_ssize_t>(ROWS_PER_TASK / max(pairs_per_row / 4, 1)))
        task_starts = self.starts_of_every(self.rows_per_task)
        self.task_starts = indices_of(task_starts)
        self.execute(len(task_starts) - 1, workers)
        self.log_array = None
        return rows, self.column_array, self.value_array

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t row, i, first_row = task * self.rows_per_task, size = entry_bytes(self.wide)
        cdef Py_ssize_t at = self.task_starts[task], end = self.task_starts[task + 1]
        cdef const char* log = self.log
        cdef const char* entries
        cdef Span span
        for row in range(first_row, min(first_row + self.rows_per_task, self.row_count)):
            span = self.spans[row]
            if at == end:
                return
            if log != NULL:
                entries = log + self.spans[row + ROWS_AHEAD].first * size
                prefetch(entries)
                prefetch(entries + FEW * size - 1)
            if log == NULL or span.count > FEW or at + FEW > end:
                if not self.sort_any_row(row, at, worker):
                    return
            elif span.count:
                # What runs past this row is written over by the next ones.
                entries = log + span.first * size
                if self.wide:
                    sort_few(entries, span.count, self.columns + at, <double*>self.values + at)
                else:
                    sort_few(entries, span.count, self.columns + at, <float*>self.values + at)
                for i in range(FEW):
                    self.rows[at + i] = row + self.row_offset
            at += span.count

    cdef bint sort_any_row(self, Py_ssize_t row, Py_ssize_t at, int worker) noexcept nogil:
        """False if the job has stopped."""
        cdef Entry[SHORT_ROW] room
        cdef Py_ssize_t i, n = self.spans[row].count
        cdef const char* logged
        cdef Entry* entries = &room[0] if n <= SHORT_ROW else <Entry*>malloc(n * sizeof(Entry))
        if entries == NULL:
            self.fail_for_memory()
            return False
        for i in range(n):
            if self.log == NULL:
                entries[i].key = self.columns[at + i]
                entries[i].payload.value = get_real(self.values, at + i, self.wide)
            else:
                logged = self.log + (self.spans[row].first + i) * entry_bytes(self.wide)
                entries[i].key = column_of(logged)
                entries[i].payload.value = value_of(logged, self.wide)
        sort_entries(entries, n, self, worker)
        for i in range(n):
            self.rows[at + i], self.columns[at + i] = row + self.row_offset, entries[i].key
            set_real(self.values, at + i, entries[i].payload.value, self.wide)
        if n <= SHORT_ROW:
            return True
        free(entries)
        return not self.should_stop(worker)
