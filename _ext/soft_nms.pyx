"""Soft-NMS. The rows are each group's boxes, and ids are the caller's rows.

Scores only fall, so the heap may hold old ones: an entry is brought up to date when it surfaces.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport exp
from libc.stdint cimport uint8_t

from .heap cimport Item, sink
from .pool cimport worker_count
from .search cimport Batch, Search

cnp.import_array()


cdef class Decay(Search):
    cdef double[::1] scores
    cdef uint8_t[::1] taken
    cdef Item* heaps    # each group has the stretch that its rows have
    cdef double sigma   # 0 for linear decay
    cdef double min_score

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if not self.taken[column]:
            self.scores[column] *= exp(-value * value / self.sigma) if self.sigma else 1 - value

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Item* heap = self.heaps + first
        cdef Py_ssize_t k, id, size = stop - first
        for k in range(size):
            id = self.rows.ids[first + k]
            heap[k] = Item(-self.scores[id], id, first + k)
        for k in range(size // 2, -1, -1):
            sink(heap, size, k, heap[k])
        batch.n, batch.floors[0] = 1, self.floor
        while size and -heap[0].key >= self.min_score and not batch.stopping:
            id = heap[0].tie
            if self.scores[id] < -heap[0].key:
                sink(heap, size, 0, Item(-self.scores[id], id, heap[0].payload))
                continue
            self.taken[id] = True
            batch.rows = self.rows.boxes + heap[0].payload * self.rows.box_bytes
            batch.ids = self.rows.ids + heap[0].payload
            size -= 1
            sink(heap, size, 0, heap[size])
            self.scan(batch)

    def decay(self, double[::1] scores, double sigma, double min_score):
        """Lower `scores` in place, and say which boxes are kept."""
        cdef Py_ssize_t tasks = self.plan_tasks(False)
        cdef cnp.ndarray room = np.empty(self.rows.count * sizeof(Item), np.uint8)
        taken = np.zeros(self.rows.count, np.uint8)
        self.scores, self.taken, self.heaps = scores, taken, <Item*>cnp.PyArray_DATA(room)
        self.sigma, self.min_score = sigma, min_score
        self.execute(tasks, worker_count(self.threads, tasks))
        return taken.view(bool)
