"""The matching with the largest sum in a sparse graph, by shortest augmenting paths.

Each row may stay unmatched, as if it had a column of its own of value 0. A search touches only
what it reaches, so a long chain costs about as much as its pairs.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY

from .heap cimport Item, rise, sink
from .pool cimport Job

cnp.import_array()


cdef class Augment(Job):
    cdef const Py_ssize_t[::1] starts, columns  # of each row's pairs
    cdef const double[::1] values
    cdef const Py_ssize_t[::1] order
    cdef Py_ssize_t m                           # column m + r is row r's own
    cdef Py_ssize_t[::1] partners, holders, came_from, reached
    cdef double[::1] prices, distances, gains   # `gains`: each row's value less its column's price
    cdef Item* heap
    cdef Py_ssize_t heap_size, reached_count

    cdef inline void offer(self, Py_ssize_t row, Py_ssize_t column, double distance) noexcept nogil:
        if distance < self.distances[column]:
            if self.distances[column] == INFINITY:
                self.reached[self.reached_count] = column
                self.reached_count += 1
            self.distances[column], self.came_from[column] = distance, row
            rise(self.heap, self.heap_size, Item(distance, self.holders[column] >= 0, column))
            self.heap_size += 1

    cdef void expand(self, Py_ssize_t row, double distance) noexcept nogil:
        cdef Py_ssize_t k, column
        for k in range(self.starts[row], self.starts[row + 1]):
            column = self.columns[k]
            # Rounding must not make a step negative, or a settled column could be reached again.
            self.offer(
                row, column,
                distance + max(self.gains[row] + self.prices[column] - self.values[k], 0),
            )
        self.offer(row, self.m + row, distance + max(self.gains[row], 0))

    cdef void add_row(self, Py_ssize_t row) noexcept nogil:
        cdef Item nearest
        cdef Py_ssize_t k, column, holder
        cdef double rise_in_price
        for k in range(self.starts[row], self.starts[row + 1]):
            self.gains[row] = max(self.gains[row], self.values[k] - self.prices[self.columns[k]])
        self.heap_size = self.reached_count = 0
        self.expand(row, 0)
        while True:
            nearest = self.heap[0]
            self.heap_size -= 1
            sink(self.heap, self.heap_size, 0, self.heap[self.heap_size])
            if self.holders[nearest.payload] < 0:
                break
            if nearest.key == self.distances[nearest.payload]:
                self.expand(self.holders[nearest.payload], nearest.key)

        self.gains[row] -= nearest.key
        for k in range(self.reached_count):
            column = self.reached[k]
            rise_in_price = nearest.key - self.distances[column]
            if rise_in_price > 0:
                self.prices[column] += rise_in_price
                self.gains[self.holders[column]] -= rise_in_price
            self.distances[column] = INFINITY
        column = nearest.payload
        while column >= 0:
            holder = self.came_from[column]
            self.holders[column] = holder
            self.partners[holder], column = column, self.partners[holder]

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.order.shape[0]):
            if k & 63 == 63 and self.should_stop(worker):
                return
            self.add_row(self.order[k])


def partners_of(starts, columns, values, Py_ssize_t m):
    """Each row's column, or -1. Row r has the pairs from `starts[r]` to `starts[r + 1]`."""
    cdef Augment job = Augment()
    cdef Py_ssize_t n = len(starts) - 1
    cdef cnp.ndarray heap = np.empty((len(columns) + n) * sizeof(Item), np.uint8)
    partners = np.full(n, -1, np.intp)
    job.starts, job.columns, job.values, job.m = starts, columns, values, m
    # Along a chain in its own order, each new row could shift all that came before it.
    job.order = np.random.default_rng(0).permutation(n)
    job.partners, job.holders = partners, np.full(m + n, -1, np.intp)
    job.came_from, job.reached = np.empty((2, m + n), np.intp)
    job.prices, job.distances, job.gains = np.zeros(m + n), np.full(m + n, np.inf), np.zeros(n)
    job.heap = <Item*>cnp.PyArray_DATA(heap)
    job.execute(1, 1)
    return np.where(partners < m, partners, -1)
