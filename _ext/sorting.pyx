"""A stable sort that tasks can call without the GIL."""

cimport numpy as cnp
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .abi cimport BLOCK, leading_zeros
from .rows cimport Rows, new_indices, open_rows, read

cnp.import_array()

cdef enum:
    FEW = 40
    LONG = 1 << 20


cdef void sort_entries(Entry* entries, Py_ssize_t n, Job job, int worker) noexcept nogil:
    """Sort by key. If the job stops meanwhile, the entries are left in some other order."""
    cdef Py_ssize_t i, at
    cdef Entry moving
    if n <= FEW:
        for i in range(1, n):
            moving, at = entries[i], i
            while at and entries[at - 1].key > moving.key:
                entries[at] = entries[at - 1]
                at -= 1
            entries[at] = moving
        return

    cdef uint64_t differing = 0
    cdef bint in_order = True
    for i in range(1, n):
        differing |= entries[i].key ^ entries[0].key
        in_order &= entries[i - 1].key <= entries[i].key
    if in_order:
        return
    cdef Entry* spare = <Entry*>malloc(n * sizeof(Entry))
    if spare == NULL:
        job.fail_for_memory()
        return

    # Radix passes over the highest bits that differ leave only short runs to finish.
    cdef Entry* source = entries
    cdef Entry* target = spare
    cdef Py_ssize_t[2048] places
    cdef int bits = 11 if n > 4096 else 8, top = 64 - leading_zeros(differing)
    cdef int lowest = max(top - bits * (3 if n > 1 << 18 else 2), 0), shift = lowest
    cdef uint64_t mask = (1 << bits) - 1
    while shift < top and not (n > LONG and job.should_stop(worker)):
        memset(places, 0, sizeof(Py_ssize_t) << bits)
        for i in range(n):
            places[source[i].key >> shift & mask] += 1
        at = 0
        for i in range(1 << bits):
            places[i], at = at, at + places[i]
        for i in range(n):
            at = source[i].key >> shift & mask
            target[places[at]] = source[i]
            places[at] += 1
        source, target = target, source
        shift += bits
    if source != entries:
        memcpy(entries, source, n * sizeof(Entry))
    free(spare)

    at = 0
    while at < n and lowest and shift >= top:
        i = at + 1
        while i < n and entries[i].key >> lowest == entries[at].key >> lowest:
            i += 1
        if i - at > 1:
            sort_entries(entries + at, i - at, job, worker)
        at = i


cdef class Sort(Job):
    cdef Entry* entries
    cdef Py_ssize_t count

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        sort_entries(self.entries, self.count, self, worker)


def best_first(cnp.ndarray scores):
    """The order of descending scores, with ties in input order, or None if a score is NaN.

    NumPy's stable sort is several times slower.
    """
    cdef double[BLOCK] block
    cdef const double* values
    cdef Rows rows
    open_rows(&rows, scores, False, True)
    cdef Py_ssize_t i, start, n = rows.count
    cdef cnp.ndarray room = new_indices(2 * n), result = new_indices(n)
    cdef Entry* entries = <Entry*>cnp.PyArray_DATA(room)
    for start from 0 <= start < n by BLOCK:
        values = <const double*>read(&rows, start, min(n - start, <Py_ssize_t>BLOCK), block)
        for i in range(start, min(start + BLOCK, n)):
            if values[i - start] != values[i - start]:
                return None
            entries[i].key, entries[i].payload.index = descending_key(values[i - start]), i
    cdef Sort job = Sort()
    job.entries, job.count = entries, n
    job.execute(1, 1)
    cdef Py_ssize_t* order = <Py_ssize_t*>cnp.PyArray_DATA(result)
    for i in range(n):
        order[i] = entries[i].payload.index
    return result
