"""Weighted boxes fusion. The rows are each group's boxes, best first, and ids are positions.

A box joins the cluster whose average so far it matches best. A cluster is named by its first box.

The columns hold the averages. In a group with an index, each takes the place that its first box
had there: the tree starts empty, and its nodes grow as averages appear and move. In any other
group they take the first places.
"""

import numpy as np

from libc.math cimport INFINITY

from .abi cimport get_real, set_real
from .index cimport FANOUT, Tree
from .pool cimport worker_count
from .search cimport Batch, Search


cdef void empty_tree(const Tree* tree, bint wide) noexcept nogil:
    cdef Py_ssize_t k
    cdef int level
    for level in range(tree.top + 1):
        for k in range(4 * tree.sizes[level]):
            set_real(<char*>tree.levels[level], k, INFINITY if k % 4 < 2 else -INFINITY, wide)


cdef void grow_nodes(const Tree* tree, Py_ssize_t place, bint wide) noexcept nogil:
    """Make the nodes above a box hold it."""
    cdef Py_ssize_t k, node = place
    cdef double own, bound
    cdef int level
    for level in range(1, tree.top + 1):
        node //= FANOUT
        for k in range(4):
            own = get_real(tree.levels[0], 4 * place + k, wide)
            bound = get_real(tree.levels[level], 4 * node + k, wide)
            bound = min(own, bound) if k < 2 else max(own, bound)
            set_real(<char*>tree.levels[level], 4 * node + k, bound, wide)


cdef class Fusion(Search):
    cdef const double[::1] weights
    cdef double[:, ::1] sums  # by cluster: of each weighted coordinate, and of the weights
    cdef Py_ssize_t[::1] clusters
    cdef Py_ssize_t[::1] places  # by cluster: where its average is, among its group's columns

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        cdef Py_ssize_t* best = &self.clusters[batch.ids[0]]
        cdef bint wins_a_tie = value == batch.floors[0] and column < best[0]
        if best[0] < 0 or value > batch.floors[0] or wins_a_tie:
            best[0], batch.floors[0] = column, value

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Tree* tree = &batch.tree
        cdef Py_ssize_t at, count = 0
        if tree.top:
            empty_tree(tree, self.wide)
            for at in range(stop - first):
                self.places[tree.ids[at]] = at
        batch.n = 1
        for at in range(first, stop):
            batch.rows, batch.ids = self.rows.boxes + at * self.rows.box_bytes, self.rows.ids + at
            batch.floors[0] = self.floor
            if tree.top:
                self.scan_touching(batch)
            else:
                self.scan_boxes(batch, tree.levels[0], tree.ids, count)
            if batch.stopping:
                return
            if self.clusters[at] < 0:
                self.clusters[at] = at
                if not tree.top:
                    self.places[at], self.columns.ids[first + count] = count, at
                    count += 1
            self.add(batch, at, self.clusters[at])

    cdef void add(self, const Batch* batch, Py_ssize_t at, Py_ssize_t cluster) noexcept nogil:
        cdef double* sums = &self.sums[cluster, 0]
        cdef Py_ssize_t k, place = self.places[cluster]
        sums[4] += self.weights[at]
        for k in range(4):
            sums[k] += self.weights[at] * get_real(batch.rows, k, self.wide)
            set_real(<char*>batch.tree.levels[0], 4 * place + k, sums[k] / sums[4], self.wide)
        grow_nodes(&batch.tree, place, self.wide)

    def fuse(self, weights):
        """Each position's cluster, and the `sums`. Weights are positive."""
        cdef Py_ssize_t tasks = self.plan_tasks(False), n = self.rows.count
        clusters, sums = np.full(n, -1, np.intp), np.zeros((n, 5))
        self.weights, self.clusters, self.sums = weights, clusters, sums
        self.places = np.empty(n, np.intp)
        self.execute(tasks, worker_count(self.threads, tasks))
        return clusters, sums
