"""Greedy one-to-one matching, in linear memory.

Each row starts with its best column, from the top-k search, and looks again only if that is
taken. With scores, rows choose in score order and keep what they take: COCO's rule. Without, a
better row may displace a column's holder, who chooses again. That ends in the same matching as
taking the best remaining pair each time (Manne and Halappanavar's "suitor" algorithm).
"""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free, malloc

from .abi cimport get_real, set_real
from .pool cimport worker_count
from .rows cimport indices_of
from .search cimport Batch, Search
from .sorting cimport Entry, descending_key, sort_entries

cnp.import_array()

cdef enum:
    FEW_ROWS = 128


cdef class Match(Search):
    cdef const double* scores     # NULL: best value first
    cdef Py_ssize_t* partners     # by row id: its column, or -1
    cdef void* values             # by row id
    cdef Py_ssize_t* holders      # by column id: the position of its row, or -1

    cdef inline bint can_take(self, Py_ssize_t row, Py_ssize_t column, double value) noexcept nogil:
        if self.holders[column] < 0:
            return True
        if self.scores != NULL:
            return False
        cdef Py_ssize_t holder = self.rows.ids[self.holders[column]]
        cdef double held = get_real(self.values, holder, self.wide)
        return value > held or (value == held and row < holder)

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        cdef Py_ssize_t id = batch.ids[0], best = self.partners[id]
        if value < batch.floors[0]:
            return
        # On a tie, pycocotools takes the last column.
        if best >= 0 and value == batch.floors[0] and (column > best) != (self.scores != NULL):
            return
        if self.can_take(id, column, value):
            self.partners[id], batch.floors[0] = column, value

    cdef void propose(self, Batch* batch, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t row, column
        while position >= 0 and not batch.stopping:
            row = self.rows.ids[position]
            if not self.can_take(row, self.partners[row], get_real(self.values, row, self.wide)):
                batch.rows = self.rows.boxes + position * self.rows.box_bytes
                batch.ids, batch.n, batch.floors[0] = self.rows.ids + position, 1, self.floor
                self.partners[row] = -1
                self.scan(batch)
                if self.partners[row] < 0:
                    return
                set_real(self.values, row, batch.floors[0], self.wide)
            column = self.partners[row]
            position, self.holders[column] = self.holders[column], position

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Entry[FEW_ROWS] room
        cdef Entry* queue = room
        cdef Py_ssize_t i, row, n = 0
        if stop - first > FEW_ROWS:
            queue = <Entry*>malloc((stop - first) * sizeof(Entry))
        if queue == NULL:
            self.fail_for_memory()
            return
        for i in range(first, stop):
            if self.partners[self.rows.ids[i]] >= 0:
                queue[n].key, queue[n].payload.index = self.rows.ids[i], i
                n += 1
        sort_entries(queue, n, self, batch.worker)  # ties will keep this order
        for i in range(n):
            row = queue[i].key
            queue[i].key = descending_key(
                get_real(self.values, row, self.wide) if self.scores == NULL else self.scores[row]
            )
        sort_entries(queue, n, self, batch.worker)
        for i in range(n):
            self.propose(batch, queue[i].payload.index)
            if i & 0xFFFF == 0xFFFF:
                batch.stopping = self.should_stop(batch.worker)
        if queue != room:
            free(queue)

    def resolve(self, partners, cnp.ndarray values, cnp.ndarray scores, Py_ssize_t column_ids):
        """Turn each row's best column and value into its match. `scores` is packed float64."""
        cdef Py_ssize_t tasks = self.plan_tasks(False)
        holders = np.full(column_ids, -1, np.intp)
        self.partners, self.holders = indices_of(partners), indices_of(holders)
        self.values = cnp.PyArray_DATA(values)
        if scores is not None:
            self.scores = <const double*>cnp.PyArray_DATA(scores)
        self.execute(tasks, worker_count(self.threads, tasks))
