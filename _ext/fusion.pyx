"""Weighted boxes fusion. The rows are each group's boxes, best first, and ids are positions.

A box joins the cluster whose average so far it matches best. Averages move, so there is no index.
"""

import numpy as np

from .abi cimport get_real, set_real
from .pool cimport worker_count
from .search cimport Batch, Search


cdef class Fusion(Search):
    """Its columns are room for the averages: a group's clusters take its first places."""

    cdef const double[::1] weights
    cdef double[:, ::1] sums  # by cluster: of each weighted coordinate, and of the weights
    cdef Py_ssize_t[::1] clusters

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if self.clusters[batch.ids[0]] < 0 or value > batch.floors[0]:
            self.clusters[batch.ids[0]], batch.floors[0] = column, value

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t at, k, cluster, count = 0, size = self.rows.box_bytes
        cdef double* sums
        batch.n = 1
        for at in range(first, stop):
            batch.rows, batch.ids = self.rows.boxes + at * size, self.rows.ids + at
            batch.floors[0] = self.floor
            self.scan_boxes(batch, batch.tree.levels[0], batch.tree.ids, count)
            if batch.stopping:
                return
            if self.clusters[at] < 0:
                self.clusters[at] = first + count
                count += 1
            cluster = self.clusters[at]
            sums = &self.sums[cluster, 0]
            sums[4] += self.weights[at]
            for k in range(4):
                sums[k] += self.weights[at] * get_real(batch.rows, k, self.wide)
                set_real(self.columns.boxes, 4 * cluster + k, sums[k] / sums[4], self.wide)

    def fuse(self, weights):
        """For each position, the place of its cluster's average. Weights are positive."""
        cdef Py_ssize_t tasks = self.plan_tasks(False)
        clusters = np.full(self.rows.count, -1, np.intp)
        self.weights, self.clusters, self.sums = weights, clusters, np.zeros((self.rows.count, 5))
        self.execute(tasks, worker_count(self.threads, tasks))
        return clusters
