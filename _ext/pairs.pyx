"""Every pair that reaches the floor, sorted by row and then column.

The scan counts each row's pairs, and logs them while a budget linear in the input lasts. Then the
result is allocated at its exact size and filled from the log, or, if that ran out, by a second
scan. So a list that cannot fit is refused before it has taken any memory.
"""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from .abi cimport ceil_div, get_real, prefetch, set_real
from .index cimport FANOUT
from .pool cimport Job, atomic_fetch_add, atomic_load, atomic_ptrdiff_t, worker_count
from .rows cimport indices_of, new_array
from .search cimport Batch, Search
from .sorting cimport Entry, sort_entries

cnp.import_array()

cdef enum:
    PAGE = 2048             # log entries that a worker claims at once
    ROWS_PER_TASK = 1 << 12
    SHORT_ROW = 64

cdef struct Scribe:
    Entry* next
    Entry* end
    Py_ssize_t unreported
    char own_cache_line[104]

cdef struct Output:
    Py_ssize_t* cursors  # for each row: first its count, then where its next pair goes
    Py_ssize_t* columns
    void* values
    bint wide


cdef inline void place(Output* out, Py_ssize_t row, Py_ssize_t column, double value) noexcept nogil:
    cdef Py_ssize_t at = out.cursors[row]
    out.cursors[row] = at + 1
    out.columns[at] = column
    set_real(out.values, at, value, out.wide)


cdef class Pairs(Search):
    cdef Output out
    cdef bint upper, placing, hasty
    cdef Py_ssize_t row_offset, limit, pages
    cdef atomic_ptrdiff_t pages_claimed, total
    cdef Entry* log
    cdef int[::1] page_owners
    cdef Scribe* scribes

    cdef void search_batch(self, Batch* batch) noexcept nogil:
        cdef Py_ssize_t[FANOUT] counts
        cdef Scribe* scribe = &self.scribes[batch.worker]
        cdef Py_ssize_t i, skipped
        cdef double share = 1
        for i in range(FANOUT):
            counts[i] = 0
        batch.state = counts
        if self.upper and self.rows is self.columns and not batch.tree.top:
            skipped = batch.ids - batch.tree.ids  # ids ascend here, so earlier columns cannot count
            self.scan_boxes(batch, batch.rows, batch.ids, batch.tree.sizes[0] - skipped)
        else:
            self.scan(batch)
        for i in range(batch.n):
            if counts[i]:
                self.out.cursors[batch.ids[i]] = counts[i]
                scribe.unreported += counts[i]
        if scribe.unreported > PAGE:
            if self.hasty:
                share = atomic_load(&self.rows_done) / <double>self.rows.count + 0.02
            if atomic_fetch_add(&self.total, scribe.unreported) > share * self.limit:
                self.stop()
            scribe.unreported = 0

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        if self.upper and column <= batch.ids[row] + self.row_offset:
            return
        if self.placing:
            place(&self.out, batch.ids[row], column, value)
            return
        (<Py_ssize_t*>batch.state)[row] += 1
        cdef Scribe* scribe = &self.scribes[batch.worker]
        cdef Py_ssize_t page
        if scribe.next == scribe.end:
            if atomic_load(&self.pages_claimed) > self.pages:
                return
            page = atomic_fetch_add(&self.pages_claimed, 1)
            if page >= self.pages:
                return
            self.page_owners[page] = batch.worker
            scribe.next = self.log + page * PAGE
            scribe.end = scribe.next + PAGE
        scribe.next.key = <uint64_t>batch.ids[row] << 32 | <uint64_t>column
        scribe.next.payload.value = value
        scribe.next += 1

    def find(self, bint upper, Py_ssize_t row_offset, limit, bint hasty=False):
        """`(rows, columns, values)`, or None if there are more than `limit` pairs.

        `row_offset` is added to the ids of the rows. With `upper`, only row < column counts.
        A `hasty` search also gives up as soon as it is on course to pass the limit.
        """
        cdef Py_ssize_t row, total = 0, n = self.rows.count, tasks = self.plan_tasks(True)
        cdef int workers = worker_count(self.threads, tasks)
        cdef char[::1] scribes = np.zeros(workers * sizeof(Scribe), np.int8)
        self.upper, self.row_offset, self.limit, self.hasty = upper, row_offset, limit, hasty
        self.scribes = <Scribe*>&scribes[0]
        budget = min(8 * (n + self.columns.count) + (1 << 18), limit)
        self.pages = budget // PAGE + workers
        self.page_owners = np.empty(self.pages, np.intc)
        cdef cnp.ndarray log = np.empty(self.pages * PAGE * sizeof(Entry), np.int8)
        cursors = np.zeros(n, np.intp)
        self.log, self.out.cursors = <Entry*>cnp.PyArray_DATA(log), indices_of(cursors)
        self.execute(tasks, workers)

        for row in range(n):
            self.out.cursors[row], total = total, total + self.out.cursors[row]
        if total > limit or self.stopped:
            return None
        cdef bint logged = self.pages_claimed <= self.pages
        if not logged:
            log = None
        columns = np.empty(total, np.intp)
        cdef cnp.ndarray values = new_array(1, &total, self.wide)
        self.out.columns, self.out.values = indices_of(columns), cnp.PyArray_DATA(values)
        self.out.wide = self.wide
        cdef Replay replay = Replay()
        if logged:
            replay.pairs = self
            replay.execute(workers, workers)
        else:
            self.placing = True
            self.execute(tasks, workers)
        log = None

        rows = np.empty(total, np.intp)
        cdef Ordering ordering = Ordering()
        ordering.out, ordering.rows = self.out, indices_of(rows)
        ordering.row_count, ordering.row_offset = n, row_offset
        ordering.rows_per_task = max(1, <object>ROWS_PER_TASK * n // max(n, total // 4, 1))
        ordering.execute(ceil_div(n, ordering.rows_per_task), workers)
        return rows, columns, values


cdef class Replay(Job):
    """One task for each worker's pages, since all the pairs of a row are in one worker's."""

    cdef Pairs pairs

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Output out = self.pairs.out
        cdef const Scribe* scribe = &self.pairs.scribes[task]
        cdef const Entry* entries
        cdef Py_ssize_t page, i, n, ahead
        cdef uint64_t key
        for page in range(self.pairs.pages_claimed):
            if self.pairs.page_owners[page] != task or self.should_stop(worker):
                continue
            entries = self.pairs.log + page * PAGE
            n = scribe.next - entries if scribe.end == entries + PAGE else PAGE
            for i in range(n):
                if i + 96 < n:
                    prefetch(&out.cursors[entries[i + 96].key >> 32])
                    ahead = out.cursors[entries[i + 48].key >> 32]
                    prefetch(&out.columns[ahead])
                    prefetch(<char*>out.values + (ahead << (3 if out.wide else 2)))
                key = entries[i].key
                place(&out, key >> 32, key & 0xFFFFFFFFU, entries[i].payload.value)


cdef class Ordering(Job):
    """Sort each row's pairs by column, and write the row numbers."""

    cdef Output out
    cdef Py_ssize_t* rows
    cdef Py_ssize_t row_count, row_offset, rows_per_task

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Entry[SHORT_ROW] room
        cdef Entry* entries
        cdef Output out = self.out
        cdef Py_ssize_t row, i, n, first_row = task * self.rows_per_task
        cdef Py_ssize_t first = out.cursors[first_row - 1] if first_row else 0
        for row in range(first_row, min(first_row + self.rows_per_task, self.row_count)):
            n = out.cursors[row] - first
            entries = &room[0] if n <= SHORT_ROW else <Entry*>malloc(n * sizeof(Entry))
            if entries == NULL:
                self.fail_for_memory()
                return
            for i in range(n):
                entries[i].key = out.columns[first + i]
                entries[i].payload.value = get_real(out.values, first + i, out.wide)
            sort_entries(entries, n, self, worker)
            for i in range(n):
                self.rows[first + i], out.columns[first + i] = row + self.row_offset, entries[i].key
                set_real(out.values, first + i, entries[i].payload.value, out.wide)
            if n > SHORT_ROW:
                free(entries)
                if self.should_stop(worker):
                    return
            first += n
