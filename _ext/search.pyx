"""The scan that pairs, top-k, matching and NMS share: find the values that reach a floor.

Rows go through the columns of their group in batches. There are three ways through, all exact:

- by overlap, when only boxes that touch the row can reach the floor;
- by the formula's ceiling over each node of the index, most promising node first;
- through every column, when the group is small or nothing is known about the formula.

Candidates are scored as tiles by the formula's kernel, and a subclass is told each value found.
"""

from libc.float cimport FLT_EPSILON, FLT_MIN, DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY
from libc.string cimport memcpy

from .abi cimport WIDEST, ceil_div, get_real, lowest_bit
from .cpu cimport host_loops
from .index cimport enclose, open_tree
from .plan cimport CEILING, DEPTH, TILE
from .pool cimport atomic_fetch_add
from .rows cimport indices_of, new_indices

# In pairs scored.
cdef enum:
    TASK_COST = 1 << 19
    INDEXED_ROW_COST = 400
    WORK_BETWEEN_POLLS = 1 << 16


cdef const void* shapes_of(
    BoxSet boxes, const Py_ssize_t* ids, Py_ssize_t n, double* room
) noexcept nogil:
    cdef Py_ssize_t i, size = boxes.shape_bytes
    for i in range(n):
        memcpy(<char*>room + i * size, boxes.shapes + ids[i] * size, size)
    return room


cdef void score(
    Search search, Batch* batch, const void* boxes, const Py_ssize_t* ids, Py_ssize_t m
) noexcept nogil:
    cdef Py_ssize_t i, word, column, words = ceil_div(m, 64), stride = 64 * words
    cdef double[FANOUT] positive
    cdef uint64_t mark, last = ~<uint64_t>0 >> (stride - m)
    cdef double[WIDEST * FANOUT] row_room
    cdef double[WIDEST * CANDIDATES] column_room
    cdef const void* rows = batch.rows
    if search.columns.shapes != NULL:
        rows = shapes_of(search.rows, batch.ids, batch.n, row_room)
        boxes = shapes_of(search.columns, ids, m, column_room)
    if search.depth != NULL:
        for i in range(batch.n):
            positive[i] = DBL_MIN * DBL_EPSILON if search.wide else FLT_MIN * FLT_EPSILON
        search.depth(rows, boxes, batch.tile, NULL, batch.n, m, stride, NULL)
        search.loops.mark_at_least(batch.tile, batch.n, m, stride, positive, batch.marks)
    search.kernel(rows, boxes, batch.tile, NULL, batch.n, m, stride, search.parameters)
    if search.depth == NULL:
        search.loops.mark_at_least(batch.tile, batch.n, m, stride, batch.floors, batch.marks)
    for i in range(batch.n):
        batch.marks[i * words + words - 1] &= last
        for word in range(words):
            mark = batch.marks[i * words + word]
            while mark:
                column = 64 * word + lowest_bit(mark)
                mark &= mark - 1
                search.found(
                    batch, i, ids[column], get_real(batch.tile, i * stride + column, search.wide)
                )
    batch.work += batch.n * stride
    batch.scored += batch.n * stride
    if batch.work > WORK_BETWEEN_POLLS:
        batch.work, batch.stopping = 0, search.should_stop(batch.worker)


cdef void flush(Search search, Batch* batch) noexcept nogil:
    if batch.pending:
        score(search, batch, batch.candidates, batch.candidate_ids, batch.pending)
        batch.pending = 0


cdef void gather(Search search, Batch* batch, Py_ssize_t first, uint64_t mark) noexcept nogil:
    """Add the marked boxes, counting from the group's box `first`, to the candidates."""
    cdef Py_ssize_t at, pending = batch.pending, size = search.columns.box_bytes
    cdef const char* boxes = batch.tree.levels[0]
    cdef const Py_ssize_t* ids = batch.tree.ids
    cdef bint wide = search.wide
    while mark:
        at = first + lowest_bit(mark)
        mark &= mark - 1
        copy_box(<char*>batch.candidates + pending * size, boxes + at * size, wide)
        batch.candidate_ids[pending] = ids[at]
        pending += 1
    batch.pending = pending
    if pending > CANDIDATES - 64:
        flush(search, batch)


cdef inline Py_ssize_t siblings(const Batch* batch, int level, Py_ssize_t first) noexcept nogil:
    return min(batch.tree.sizes[level] - first, <Py_ssize_t>FANOUT)


cdef inline unsigned touching(
    Search search, const Batch* batch, const void* window, int level, Py_ssize_t first
) noexcept nogil:
    """A bit for each of the siblings from `first` that reaches into the window."""
    cdef const char* entries = batch.tree.levels[level] + first * search.columns.box_bytes
    return search.loops.mark_touching(window, entries) & (1 << siblings(batch, level, first)) - 1


cdef void visit_touching(
    Search search, Batch* batch, const void* window, int level, Py_ssize_t first, unsigned mark
) noexcept nogil:
    """Descend into the marked nodes. All are tested before any is entered, so the tests overlap."""
    cdef Py_ssize_t[FANOUT] children
    cdef unsigned[FANOUT] marks
    cdef Py_ssize_t k, count = 0
    while mark:
        children[count] = (first + lowest_bit(mark)) * FANOUT
        marks[count] = touching(search, batch, window, level - 1, children[count])
        count += 1
        mark &= mark - 1
    for k in range(count):
        if batch.stopping:
            return
        if level == 1:
            gather(search, batch, children[k], marks[k])
        else:
            visit_touching(search, batch, window, level - 1, children[k], marks[k])


cdef void visit_promising(Search search, Batch* batch, int level, Py_ssize_t first) noexcept nogil:
    cdef double[FANOUT * FANOUT] ceilings
    cdef double[FANOUT] promise
    cdef int[FANOUT] order
    cdef Py_ssize_t i, k, at, kept = 0, count = siblings(batch, level, first)
    cdef double best
    if level == 0:
        gather(search, batch, first, (1 << count) - 1)
        if batch.pending >= 3 * FANOUT:  # early, because what is found raises the floors
            flush(search, batch)
        return
    search.ceiling(
        batch.rows, batch.tree.levels[level] + first * search.columns.box_bytes, ceilings, NULL,
        batch.n, count, FANOUT, search.parameters,
    )
    for k in range(count):
        if not reaches_a_floor(search, batch, ceilings, k):
            continue
        best = -INFINITY
        for i in range(batch.n):
            best = max(best, get_real(ceilings, i * FANOUT + k, search.wide))
        at = kept
        while at and promise[at - 1] < best:
            promise[at], order[at] = promise[at - 1], order[at - 1]
            at -= 1
        promise[at], order[at] = best, k
        kept += 1
    for at in range(kept):
        if reaches_a_floor(search, batch, ceilings, order[at]) and not batch.stopping:
            visit_promising(search, batch, level - 1, (first + order[at]) * FANOUT)


cdef inline bint reaches_a_floor(
    Search search, const Batch* batch, const void* ceilings, Py_ssize_t child
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(batch.n):
        if not get_real(ceilings, i * FANOUT + child, search.wide) < batch.floors[i]:
            return True
    return False


cdef void start_batch(
    Search search, Batch* batch, const char* rows, const Py_ssize_t* ids, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    batch.rows, batch.ids, batch.n = rows, ids, n
    for i in range(FANOUT):
        batch.floors[i] = search.floor
    search.search_batch(batch)


cdef void search_touched_rows(
    Search search, Batch* batch, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Against a few columns most rows touch none, and 16 of them are ruled out at once."""
    cdef double[4 * FANOUT] rows
    cdef Py_ssize_t[FANOUT] ids
    cdef Py_ssize_t column, at, n = 0, size = search.rows.box_bytes
    cdef unsigned mark
    while first < stop and not batch.stopping:
        mark = 0
        for column in range(batch.tree.sizes[0]):
            mark |= search.loops.mark_touching(
                batch.tree.levels[0] + column * size, search.rows.boxes + first * size
            )
        mark &= (1 << min(stop - first, <Py_ssize_t>FANOUT)) - 1
        while mark:
            at = first + lowest_bit(mark)
            mark &= mark - 1
            copy_box(<char*>rows + n * size, search.rows.boxes + at * size, search.wide)
            ids[n] = search.rows.ids[at]
            n += 1
            if n == FANOUT:
                start_batch(search, batch, <char*>rows, ids, n)
                n = 0
        first += FANOUT
    if n:
        start_batch(search, batch, <char*>rows, ids, n)


cdef class Search(Job):
    def __init__(self, Plan plan, BoxSet rows, BoxSet columns, rule, threads, progress):
        """`rule` is a `boxloss._arrays.scenes.Rule`."""
        self.rows, self.columns, self.wide = rows, columns, rows.wide
        self.threads, self.progress, self.rows_total = threads, progress, rows.count
        self.floor, self.overlap_needed = rule.floor, rule.overlap_needed
        self.loops = host_loops(self.wide)
        self.kernel = plan.kernel(TILE, self.wide)
        if rule.intersecting:
            self.depth = plan.kernel(DEPTH, self.wide)
        if rule.has_ceiling and columns.roots != NULL:
            self.ceiling = plan.kernel(CEILING, self.wide)
        memcpy(self.parameters, plan.parameters, sizeof(plan.parameters))
        self.parameters[plan.parameter_count] = columns.widest
        self.parameters[plan.parameter_count + 1] = columns.tallest

    cdef Py_ssize_t plan_tasks(self, bint split_groups) except -1:
        """Cut the rows into tasks of like cost, and say how many there are."""
        cdef Py_ssize_t group, n, row_cost, first, step, load = 0, tasks = 0
        cdef const Py_ssize_t* roots = self.columns.roots
        # Each task holds a whole batch or group, or has many rows.
        cdef Py_ssize_t most = min(self.rows.groups, self.rows.count) + self.rows.count // FANOUT
        self.cut_array = new_indices(2 * (most + 2))
        self.cuts = <Cut*>indices_of(self.cut_array)
        self.cuts[0] = Cut(0, 0)
        for group in range(self.rows.groups):
            n = self.rows.counts[group]
            row_cost = self.columns.counts[group] + 64
            if roots != NULL and roots[group] >= 0:
                row_cost = INDEXED_ROW_COST
            load += n * row_cost
            if load < TASK_COST:
                continue
            step = FANOUT * ceil_div(TASK_COST, FANOUT * row_cost) if split_groups else n
            for first from step <= first < n by step:
                tasks += 1
                self.cuts[tasks] = Cut(group, first)
            tasks, load = tasks + 1, 0
            self.cuts[tasks] = Cut(group + 1, 0)
        if load:
            tasks += 1
            self.cuts[tasks] = Cut(self.rows.groups, 0)
        return tasks

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Batch batch
        cdef Py_ssize_t group = self.cuts[task].group, first = self.cuts[task].row, stop, done = 0
        cdef Py_ssize_t last_group = self.cuts[task + 1].group, last_stop = self.cuts[task + 1].row
        batch.worker, batch.pending, batch.work, batch.stopping = worker, 0, 0, False
        while group < last_group + (last_stop > 0) and not batch.stopping:
            stop = last_stop if group == last_group else self.rows.counts[group]
            if stop > first and self.columns.counts[group]:
                open_tree(&batch.tree, self.columns, group)
                self.search_rows(
                    &batch, group, self.rows.starts[group] + first, self.rows.starts[group] + stop
                )
            done += stop - first
            group, first = group + 1, 0
        atomic_fetch_add(&self.rows_done, done)

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        """Handle the rows at positions `first` to `stop`. By default, a batch at a time."""
        cdef bint few_columns = batch.tree.sizes[0] <= FANOUT < (stop - first) // 4
        if few_columns and self.overlap_needed:
            search_touched_rows(self, batch, first, stop)
            return
        while first < stop and not batch.stopping:
            start_batch(
                self, batch, self.rows.boxes + first * self.rows.box_bytes, self.rows.ids + first,
                min(stop - first, <Py_ssize_t>FANOUT),
            )
            first += FANOUT

    cdef void search_batch(self, Batch* batch) noexcept nogil:
        pass

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        """`row` is a place in the batch, and `column` an id. Within a tile, rows come in order."""

    cdef void scan(self, Batch* batch) noexcept nogil:
        if batch.tree.top and self.overlap_needed:
            self.scan_touching(batch)
        elif batch.tree.top and self.ceiling != NULL:
            visit_promising(self, batch, batch.tree.top, 0)
            flush(self, batch)
        else:
            self.scan_boxes(batch, batch.tree.levels[0], batch.tree.ids, batch.tree.sizes[0])

    cdef void scan_touching(self, Batch* batch) noexcept nogil:
        cdef double[4] window
        enclose(batch.rows, batch.n, window, self.wide)
        cdef int top = batch.tree.top
        visit_touching(self, batch, window, top, 0, touching(self, batch, window, top, 0))
        flush(self, batch)

    cdef void scan_boxes(
        self, Batch* batch, const char* boxes, const Py_ssize_t* ids, Py_ssize_t m
    ) noexcept nogil:
        cdef Py_ssize_t first = 0
        while first < m and not batch.stopping:
            score(
                self, batch, boxes + first * self.columns.box_bytes, ids + first,
                min(m - first, <Py_ssize_t>CANDIDATES),
            )
            first += CANDIDATES
