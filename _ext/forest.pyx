"""Clusters that grow pair by pair. Each is a ring of boxes, and the smaller of two is renamed."""

import numpy as np


cdef class Forest:
    cdef readonly object root_array  # for each box, one box of its cluster
    cdef Py_ssize_t[::1] roots, following, sizes
    cdef const Py_ssize_t[::1] sources
    cdef Py_ssize_t[::1] last_seen  # by source: the last test that met it
    cdef Py_ssize_t tests

    def __init__(self, Py_ssize_t count, sources):
        """With `sources`, which are numbers from 0, no cluster takes two boxes of one."""
        self.roots = self.root_array = np.arange(count)
        self.following, self.sizes = np.arange(count), np.ones(count, np.intp)
        self.sources = sources
        if sources is not None:
            self.last_seen = np.zeros(sources.max(initial=0) + 1, np.intp)

    cdef bint share_a_source(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t _
        self.tests += 1
        for _ in range(self.sizes[first]):
            self.last_seen[self.sources[first]] = self.tests
            first = self.following[first]
        for _ in range(self.sizes[second]):
            if self.last_seen[self.sources[second]] == self.tests:
                return True
            second = self.following[second]
        return False

    def join(self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] cols):
        """Take these pairs in order."""
        cdef Py_ssize_t k, _, box, kept, added
        cdef bint by_source = self.sources is not None
        with nogil:
            for k in range(rows.shape[0]):
                kept, added = self.roots[rows[k]], self.roots[cols[k]]
                if kept == added or (by_source and self.share_a_source(kept, added)):
                    continue
                if self.sizes[kept] < self.sizes[added]:
                    kept, added = added, kept
                box = added
                for _ in range(self.sizes[added]):
                    self.roots[box] = kept
                    box = self.following[box]
                self.sizes[kept] += self.sizes[added]
                self.following[kept], self.following[added] = (
                    self.following[added], self.following[kept]
                )
