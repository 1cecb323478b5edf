"""Every pair that reaches the floor, sorted by row and then column.

The scan counts each row's pairs, and logs them while a budget linear in the input lasts. Then the
result is allocated at its exact size and filled from the log, or, if that ran out, by a second
scan. So a list that cannot fit is refused before it has taken any memory.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t
from libc.stdlib cimport free, realloc

from .abi cimport prefetch, set_real
from .index cimport FANOUT
from .pair_lists cimport PairList, Span, write_log_entry
from .pool cimport atomic_fetch_add, atomic_load, atomic_ptrdiff_t, worker_count
from .search cimport Batch, Search
from .sorting cimport Entry

cnp.import_array()

cdef enum:
    PAGE = 2048  # log entries that a worker claims at once

cdef struct Worker:
    Entry* pairs  # of the present batch, as they were found
    Py_ssize_t size, capacity
    Py_ssize_t next, end  # what is left of its page of the log
    Py_ssize_t unreported
    Py_ssize_t counts[FANOUT]
    char own_cache_lines[80]


cdef class Pairs(Search):
    cdef PairList result
    cdef bint upper, placing, hasty
    cdef Py_ssize_t row_offset, limit, budget
    cdef atomic_ptrdiff_t log_claimed, room_claimed, over_budget, total
    cdef Worker* workers

    cdef void search_batch(self, Batch* batch) noexcept nogil:
        cdef Worker* worker = &self.workers[batch.worker]
        cdef Py_ssize_t i, skipped
        batch.state, worker.size = worker, 0
        for i in range(FANOUT):
            worker.counts[i] = 0
        for i in range(batch.n):
            prefetch(&self.result.spans[batch.ids[i]])
        if self.upper and self.rows is self.columns and not batch.tree.top:
            skipped = batch.ids - batch.tree.ids  # ids ascend here, so earlier columns cannot count
            self.scan_boxes(batch, batch.rows, batch.ids, batch.tree.sizes[0] - skipped)
        else:
            self.scan(batch)
        if not self.placing:
            self.log_batch(batch, worker)
            self.check_limit(worker)

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if self.upper and column <= batch.ids[row] + self.row_offset:
            return
        cdef Worker* worker = <Worker*>batch.state
        cdef Py_ssize_t at = worker.counts[row]
        worker.counts[row] = at + 1
        if self.placing:
            at += self.result.row_starts[batch.ids[row]]
            self.result.columns[at] = column
            set_real(self.result.values, at, value, self.wide)
        elif worker.size < worker.capacity or self.grow(worker):
            worker.pairs[worker.size].key = <uint64_t>row << 32 | <uint64_t>column
            worker.pairs[worker.size].payload.value = value
            worker.size += 1

    cdef bint claim(
        self, atomic_ptrdiff_t* claimed, Py_ssize_t count, Py_ssize_t* at
    ) noexcept nogil:
        """Take `count` entries of a budget, from `at`. Once one runs out, nothing is logged."""
        if atomic_load(&self.over_budget):
            return False
        at[0] = atomic_fetch_add(claimed, count)
        if at[0] + count > self.budget:
            atomic_fetch_add(&self.over_budget, 1)
            return False
        return True

    cdef bint grow(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t unused, more = max(worker.capacity // 2, <Py_ssize_t>PAGE)
        if not self.claim(&self.room_claimed, more, &unused):
            return False
        cdef void* larger = realloc(worker.pairs, (worker.capacity + more) * sizeof(Entry))
        if larger == NULL:  # the second scan needs no such room
            atomic_fetch_add(&self.over_budget, 1)
            return False
        worker.pairs, worker.capacity = <Entry*>larger, worker.capacity + more
        return True

    cdef void log_batch(self, const Batch* batch, Worker* worker) noexcept nogil:
        """Note each row's count, and log its pairs side by side."""
        cdef Py_ssize_t[FANOUT] places
        cdef Py_ssize_t i, row, count = 0
        for i in range(FANOUT):
            count += worker.counts[i]
        if count == 0:
            return
        cdef Py_ssize_t page = max(count, <Py_ssize_t>PAGE)
        cdef bint has_room = worker.size == count
        if has_room and worker.next + count > worker.end:
            has_room = self.claim(&self.log_claimed, page, &worker.next)
            worker.end = worker.next + page * has_room
        for i in range(batch.n):
            places[i] = worker.next
            self.result.spans[batch.ids[i]] = Span(worker.next, worker.counts[i])
            worker.next += worker.counts[i]
        worker.unreported += count
        cdef char* log = self.result.log
        cdef bint wide = self.wide
        cdef Entry pair
        for i in range(count * has_room):
            pair = worker.pairs[i]
            row = pair.key >> 32
            write_log_entry(log, places[row], <uint32_t>pair.key, pair.payload.value, wide)
            places[row] += 1

    cdef void check_limit(self, Worker* worker) noexcept nogil:
        cdef double share = 1
        if worker.unreported <= PAGE:
            return
        if self.hasty:
            share = atomic_load(&self.rows_done) / <double>self.rows.count + 0.02
        if atomic_fetch_add(&self.total, worker.unreported) > share * self.limit:
            self.stop()
        worker.unreported = 0

    def find(self, bint upper, Py_ssize_t row_offset, limit, bint hasty=False):
        """`(rows, columns, values)`, or None if there are more than `limit` pairs.

        `row_offset` is added to the ids of the rows. With `upper`, only row < column counts.
        A `hasty` search also gives up as soon as it is on course to pass the limit.
        """
        cdef Py_ssize_t k, tasks = self.plan_tasks(True)
        cdef int workers = worker_count(self.threads, tasks)
        cdef cnp.ndarray room = np.zeros(workers * sizeof(Worker), np.int8)
        self.workers = <Worker*>cnp.PyArray_DATA(room)
        self.upper, self.row_offset, self.limit, self.hasty = upper, row_offset, limit, hasty
        budget = min(12 * (self.rows.count + self.columns.count) + (1 << 18), 2 * limit)
        self.budget = min(budget + workers * PAGE, UINT32_MAX)
        self.result = PairList(self.rows.count, row_offset, self.budget, self.wide)
        try:
            self.execute(tasks, workers)
        finally:
            for k in range(workers):
                free(self.workers[k].pairs)
        if self.stopped or self.result.count_pairs() > limit:
            return None
        self.result.allocate(self.over_budget == 0)
        if self.over_budget:
            self.placing = True
            self.execute(tasks, workers)
        return self.result.in_order(workers)
