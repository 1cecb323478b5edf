"""Greedy one-to-one matching, in linear memory.

Each row starts with its best column, from the top-k search, and looks again only if that is
taken. With scores, rows choose in score order and keep what they take: COCO's rule. Without, a
better row may displace a column's holder, who chooses again. That ends in the same matching as
taking the best remaining pair each time (Manne and Halappanavar's "suitor" algorithm).

In a pile, rows can displace each other so often that this takes cubic time. Once it has cost as
much as the other way would, the group starts again by that way: a chain of best partners, which
ends in a pair that are each other's best.
"""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free, malloc

from .abi cimport get_real, set_real
from .index cimport FANOUT
from .pool cimport worker_count
from .rows cimport indices_of
from .search cimport Batch, Search
from .sorting cimport Entry, descending_key, sort_entries

cnp.import_array()

cdef enum:
    FEW_ROWS = 128

# While a column looks for its best free row.
cdef struct Choice:
    Py_ssize_t position
    double value


cdef class Match(Search):
    cdef const double* scores     # NULL: best value first
    cdef Py_ssize_t* partners     # by row id: its column, or -1
    cdef void* values             # by row id
    cdef Py_ssize_t* holders      # by column id: the position of its row, or -1

    cdef inline bint can_take(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if self.holders[column] < 0:
            return True
        if self.scores != NULL or batch.state != NULL:
            return False
        cdef Py_ssize_t holder = self.rows.ids[self.holders[column]]
        cdef double held = get_real(self.values, holder, self.wide)
        return value > held or (value == held and row < holder)

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        cdef Py_ssize_t id = batch.ids[row], best = self.partners[id], position
        cdef Choice* choice = <Choice*>batch.state
        if choice != NULL and choice.position >= 0:
            position = batch.ids + row - self.rows.ids
            if self.is_free(position) and (
                value > choice.value
                or (value == choice.value and id < self.rows.ids[choice.position])
            ):
                choice[0] = Choice(position, value)
            return
        if value < batch.floors[0]:
            return
        # On a tie, pycocotools takes the last column.
        if best >= 0 and value == batch.floors[0] and (column > best) != (self.scores != NULL):
            return
        if self.can_take(batch, id, column, value):
            self.partners[id], batch.floors[0] = column, value

    cdef Py_ssize_t choose_column(self, Batch* batch, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t row = self.rows.ids[position]
        batch.rows = self.rows.boxes + position * self.rows.box_bytes
        batch.ids, batch.n, batch.floors[0] = self.rows.ids + position, 1, self.floor
        self.partners[row] = -1
        self.scan(batch)
        if self.partners[row] >= 0:
            set_real(self.values, row, batch.floors[0], self.wide)
        return self.partners[row]

    cdef Py_ssize_t choose_row(
        self, Batch* batch, Py_ssize_t suitor, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        """The position of the best free row for the column that `suitor` has chosen."""
        cdef Choice* choice = <Choice*>batch.state
        cdef Py_ssize_t i, place = 0, column = self.partners[self.rows.ids[suitor]]
        while batch.tree.ids[place] != column:
            place += 1
        choice[0] = Choice(suitor, get_real(self.values, self.rows.ids[suitor], self.wide))
        while first < stop:
            batch.rows = self.rows.boxes + first * self.rows.box_bytes
            batch.ids, batch.n = self.rows.ids + first, min(stop - first, <Py_ssize_t>FANOUT)
            for i in range(FANOUT):
                batch.floors[i] = choice.value
            self.scan_boxes(
                batch, batch.tree.levels[0] + place * self.columns.box_bytes,
                batch.tree.ids + place, 1,
            )
            first += FANOUT
        place, choice.position = choice.position, -1
        return place

    cdef inline bint is_free(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t column = self.partners[self.rows.ids[position]]
        return column < 0 or self.holders[column] != position

    cdef void follow_chains(
        self, Batch* batch, Entry* chain, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        """`chain` has room for the group's rows. Each link is a better pair than the one before."""
        cdef Choice choice = Choice(-1, 0)
        cdef Py_ssize_t i, start, position, column, rival, length = 0
        batch.state = &choice
        for i in range(batch.tree.sizes[0]):
            self.holders[batch.tree.ids[i]] = -1
        for start in range(first, stop):
            chain[0].payload.index, length = start, self.is_free(start)
            while length and not batch.stopping:
                position = chain[length - 1].payload.index
                column = self.choose_column(batch, position)
                rival = position if column < 0 else self.choose_row(batch, position, first, stop)
                if rival != position:
                    chain[length].payload.index = rival
                    length += 1
                    continue
                length -= 1
                if column >= 0:
                    self.holders[column] = position
        batch.state = NULL

    cdef void propose(self, Batch* batch, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t row, column
        cdef double value
        while position >= 0 and not batch.stopping:
            row = self.rows.ids[position]
            value = get_real(self.values, row, self.wide)
            if not self.can_take(batch, row, self.partners[row], value):
                if self.choose_column(batch, position) < 0:
                    return
            column = self.partners[row]
            position, self.holders[column] = self.holders[column], position

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Entry[FEW_ROWS] room
        cdef Entry* queue = room
        cdef Py_ssize_t i, row, n = 0, boxes = stop - first + batch.tree.sizes[0]
        batch.state, batch.scored = NULL, 0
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
            if self.scores == NULL and batch.scored > 4.0 * boxes * (boxes + 64):
                self.follow_chains(batch, queue, first, stop)
                break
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
