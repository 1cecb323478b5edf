"""The best k columns of each row. A row's floor rises to its kth best value as the scan goes."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from .abi cimport item_size, prefetch, set_real
from .heap cimport Item, precedes, rise, sink
from .index cimport FANOUT
from .pool cimport worker_count
from .rows cimport indices_of
from .search cimport Batch, Search

cnp.import_array()

# For each row of the batch, a heap with its worst partner on top. An item's key is the value, its
# payload the column, and its tie lower for the column that loses a tie.
cdef struct Heaps:
    Item* partners
    Py_ssize_t sizes[FANOUT]


cdef class TopK(Search):
    cdef Py_ssize_t k, stride, tie_sign
    cdef bint skip_self, overlaps_win
    cdef Item* partners
    cdef Py_ssize_t* indices
    cdef char* values

    cdef void search_batch(self, Batch* batch) noexcept nogil:
        cdef Heaps heaps
        cdef double[4 * FANOUT] lonely_rows
        cdef Py_ssize_t[FANOUT] lonely_ids
        cdef Py_ssize_t i, lonely = 0, size = self.rows.box_bytes
        heaps.partners = self.partners + batch.worker * FANOUT * (self.k + 1)
        batch.state = &heaps
        for i in range(FANOUT):
            heaps.sizes[i] = 0
        for i in range(batch.n):
            prefetch(self.indices + batch.ids[i] * self.stride)
            prefetch(self.values + batch.ids[i] * self.stride * item_size(self.wide))
        if batch.tree.top and self.overlaps_win and not self.overlap_needed:
            # A row with k positive values is done. The rest start again, from their new floors.
            self.scan_touching(batch)
            self.write(batch, &heaps)
            for i in range(batch.n):
                if not batch.floors[i] > 0:
                    memcpy(<char*>lonely_rows + lonely * size, batch.rows + i * size, size)
                    lonely_ids[lonely], batch.floors[lonely] = batch.ids[i], batch.floors[i]
                    lonely += 1
            batch.rows, batch.ids, batch.n = <char*>lonely_rows, lonely_ids, lonely
        if batch.n:
            self.scan(batch)
            self.write(batch, &heaps)

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if not value >= batch.floors[row] or (self.skip_self and column == batch.ids[row]):
            return
        cdef Heaps* heaps = <Heaps*>batch.state
        cdef Item* heap = heaps.partners + row * self.k
        cdef Item partner = Item(value, column * self.tie_sign, column)
        if heaps.sizes[row] < self.k:
            rise(heap, heaps.sizes[row], partner)
            heaps.sizes[row] += 1
        elif precedes(heap[0], partner):
            sink(heap, self.k, 0, partner)
        if heaps.sizes[row] == self.k:
            batch.floors[row] = heap[0].key

    cdef void write(self, const Batch* batch, Heaps* heaps) noexcept nogil:
        """Empty the heaps into the result, worst partner last."""
        cdef Py_ssize_t i, size, at
        cdef Item* heap
        for i in range(batch.n):
            heap = heaps.partners + i * self.k
            for size in range(heaps.sizes[i] - 1, -1, -1):
                at = batch.ids[i] * self.stride + size
                self.indices[at] = heap[0].payload
                set_real(self.values, at, heap[0].key, self.wide)
                sink(heap, size, 0, heap[size])
            heaps.sizes[i] = 0

    def find(
        self, indices, cnp.ndarray values, bint skip_self, bint overlaps_win, bint prefer_last
    ):
        """Write over the slots of the (N, k) arrays that have a partner.

        `overlaps_win` promises that disjoint boxes never score above 0.
        """
        cdef Py_ssize_t tasks = self.plan_tasks(True)
        cdef int workers = worker_count(self.threads, tasks)
        self.stride = indices.shape[1]
        self.k = max(1, min(self.stride, self.columns.count))
        cdef cnp.ndarray room = np.empty(workers * FANOUT * (self.k + 1) * sizeof(Item), np.int8)
        self.partners = <Item*>cnp.PyArray_DATA(room)
        self.indices, self.values = indices_of(indices), cnp.PyArray_BYTES(values)
        self.skip_self, self.overlaps_win = skip_self, overlaps_win
        self.tie_sign = 1 if prefer_last else -1
        self.execute(tasks, workers)
