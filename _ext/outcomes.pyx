"""Match each image's predictions to its objects, in score order, for every setting at once.

A setting is a threshold and a range of areas, and has one bit of a word. So one pass over a
prediction's candidates matches it in all of them. Setting 0 is the main one: it also gives each
prediction its partner and, if it is false, its type of error (TIDE, Bolya et al. 2020).

Candidates come from the shared scan and are used at once, so a pile takes no more memory than any
other scene.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t

from .abi cimport prefetch
from .index cimport FANOUT, open_tree
from .pool cimport atomic_fetch_add, worker_count
from .search cimport Batch, Search, copy_box
from .sorting cimport Entry, descending_key, sort_entries

cnp.import_array()

cpdef enum Outcome:
    LOCALIZATION, CLASS, BOTH, DUPLICATE, BACKGROUND, MATCHED, IGNORED, OVER_CAP

cpdef enum Standing:  # of a prediction, by the dataset's own rule
    JUDGED, LEFT_OUT, FORGIVEN_IF_UNMATCHED

cpdef enum:
    ANY_CLASS = -1

# By the overlap with its own class: under the background's, up to the threshold, or above it.
# Then by that with another class: bit 0 if above the background's, and bit 1 if at the threshold.
cdef Outcome[3][4] ERROR_TYPES = [
    [BACKGROUND, BOTH, CLASS, CLASS],
    [LOCALIZATION, LOCALIZATION, LOCALIZATION, LOCALIZATION],
    [DUPLICATE, DUPLICATE, CLASS, CLASS],
]

cdef struct Candidate:
    Py_ssize_t column
    double value

# What the scans found for a batch: `counts[row]` candidates from `items + row * capacity`.
cdef struct Found:
    Candidate* items
    Py_ssize_t capacity
    Py_ssize_t counts[FANOUT]

cdef enum:
    SIZES = 4
    FEW = 48

cdef struct Size:
    double low, high
    uint64_t settings

cdef struct Verdict:
    uint64_t hits, skips  # the settings in which it is a true positive, and in which it is ignored
    Py_ssize_t partner


cdef inline void sort_few(
    Entry* queue, const Py_ssize_t* rows, const double* scores, Py_ssize_t n
) noexcept nogil:
    """Count how many beat each score. That has no branch to mispredict, and vectorises."""
    cdef double[FEW] own, beaten
    cdef Py_ssize_t k, other
    for k in range(n):
        own[k], beaten[k] = scores[rows[k]], 0
    for other in range(n):
        for k in range(other):
            beaten[k] += 1.0 if own[other] > own[k] else 0.0
        for k in range(other + 1, n):
            beaten[k] += 1.0 if own[other] >= own[k] else 0.0
    for k in range(n):
        queue[<Py_ssize_t>beaten[k]].payload.index = rows[k]


cdef class Collector(Search):
    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        cdef Found* found = <Found*>batch.state
        found.items[row * found.capacity + found.counts[row]] = Candidate(column, value)
        found.counts[row] += 1


@cython.final
cdef class Matcher(Collector):
    """Its rows are the predictions in their own order, and `regions` scans the crowd regions."""

    cdef Collector regions
    # The rule.
    cdef const double[::1] thresholds
    cdef Size[SIZES] sizes
    cdef const uint64_t[:, ::1] extra_bits
    cdef double background
    cdef Py_ssize_t cap
    cdef bint cap_by_class, best_only, divides
    cdef uint64_t every, each_area  # all settings, and the first threshold's
    # By prediction.
    cdef const double[::1] scores, widths, heights
    cdef const Py_ssize_t[::1] labels
    cdef const uint8_t[::1] standings
    cdef uint64_t[::1] hits, skips
    cdef uint8_t[::1] outcomes, ranks
    cdef int[::1] partners
    # By object.
    cdef const double[::1] object_areas
    cdef const Py_ssize_t[::1] object_labels
    cdef const uint64_t[::1] counted  # the settings in which it must be found
    cdef const uint8_t[::1] is_crowd
    cdef uint64_t[::1] taken
    cdef Py_ssize_t[::1] holders, claimants
    # By worker.
    cdef uint8_t[:, ::1] queues, candidates
    cdef Py_ssize_t[:, ::1] seen

    cdef inline double area_of(self, Py_ssize_t row, const double* box) noexcept nogil:
        if self.widths.shape[0]:
            return self.widths[row] * self.heights[row]
        return (box[2] - box[0]) * (box[3] - box[1])

    cdef inline uint64_t reached(self, double value) noexcept nogil:
        cdef Py_ssize_t k, count = 0
        for k in range(self.thresholds.shape[0]):
            count += value >= self.thresholds[k]
        return ((<uint64_t>1 << count) - 1) * self.each_area

    cdef inline uint64_t out_of_range(self, double area) noexcept nogil:
        cdef uint64_t bits = 0
        cdef Size size
        cdef int k
        for k in range(SIZES):
            size = self.sizes[k]
            bits |= size.settings * ((area < size.low) | (area > size.high))
        return bits

    cdef inline void settle(
        self, Verdict* verdict, Py_ssize_t column, uint64_t settings
    ) noexcept nogil:
        cdef uint64_t counted = self.counted[column]
        verdict.hits |= settings & counted
        verdict.skips |= settings & ~counted
        if counted:  # crowds and difficult objects forgive any number of predictions
            self.taken[column] |= settings
        if settings & 1:
            verdict.partner = column

    cdef void take_best_free(
        self, Verdict* verdict, const Candidate* items, Py_ssize_t n, bint forgiving
    ) noexcept nogil:
        """COCO's rule, among the objects that count or those that forgive. The last wins a tie."""
        cdef Candidate best
        cdef uint64_t settings, chosen = 1
        cdef Py_ssize_t k, column
        while chosen:
            chosen, best = 0, Candidate(-1, -INFINITY)
            for k in range(n):
                column = items[k].column
                if items[k].value < best.value or (
                    items[k].value == best.value and column < best.column
                ):
                    continue
                settings = ~self.counted[column] if forgiving else self.counted[column]
                settings &= ~(self.taken[column] | verdict.hits | verdict.skips)
                if settings and (settings & self.reached(items[k].value)):
                    chosen, best = settings & self.reached(items[k].value), items[k]
            if chosen:
                self.settle(verdict, best.column, chosen)

    cdef void take_best_only(
        self, Verdict* verdict, const Candidate* items, Py_ssize_t n
    ) noexcept nogil:
        """VOC's rule: the best object, taken or not. Crowd regions come after it."""
        cdef Candidate best = Candidate(-1, -INFINITY)
        cdef Py_ssize_t k
        for k in range(n):
            if not self.is_crowd[items[k].column]:
                keep_nearer(&best, items[k])
        if best.column >= 0:
            self.settle(verdict, best.column, self.reached(best.value) & ~self.taken[best.column])
        for k in range(n):
            if self.is_crowd[items[k].column]:
                self.settle(verdict, items[k].column, self.reached(items[k].value) & ~verdict.hits)

    cdef inline Outcome error_type(
        self, Verdict* verdict, Candidate own, Candidate other
    ) noexcept nogil:
        """From the nearest box of its own class, and the nearest object of another.

        It looks the type up, as a processor cannot foresee it.
        """
        cdef double threshold = self.thresholds[0]
        cdef int own_level = (own.value >= self.background) + (own.value > threshold)
        cdef int other_level = (other.value > self.background) | 2 * (other.value >= threshold)
        cdef Outcome outcome = ERROR_TYPES[own_level][other_level]
        cdef bint takes_other = (outcome == CLASS) | ((own_level == 0) & (other.value > own.value))
        verdict.partner = other.column if takes_other else own.column
        return outcome

    cdef inline void judge(
        self, Py_ssize_t row, const double* box, double area, Candidate* items, Py_ssize_t n
    ) noexcept nogil:
        cdef Verdict verdict = Verdict(0, 0, -1)
        cdef Candidate item
        cdef Candidate[3] nearest  # of its own class, of another, and of no interest
        cdef Py_ssize_t k, label, rivals = 0, own_label = self.labels[row]
        cdef double threshold = self.thresholds[0], either
        nearest[0] = nearest[1] = nearest[2] = Candidate(-1, -INFINITY)
        if (box[2] < box[0]) | (box[3] < box[1]):
            n = 0
        for k in range(n):
            item = items[k]
            # These are intersections, divided in pycocotools' order so that its ties are ours.
            either = area + self.object_areas[item.column] - item.value if self.divides else 1
            item.value /= area if self.is_crowd[item.column] else either
            label = self.object_labels[item.column]
            keep_nearer(&nearest[(label != own_label) << (self.counted[item.column] == 0)], item)
            items[rivals] = item
            rivals += (item.value >= threshold) & ((label == own_label) | (label == ANY_CLASS))
        if rivals == 1:  # then every rule is the same
            item = items[0]
            self.settle(&verdict, item.column, self.reached(item.value) & ~self.taken[item.column])
        elif rivals and self.best_only:
            self.take_best_only(&verdict, items, rivals)
        elif rivals:
            self.take_best_free(&verdict, items, rivals, False)
            self.take_best_free(&verdict, items, rivals, True)
        if self.standings.shape[0] and self.standings[row] == FORGIVEN_IF_UNMATCHED:
            verdict.skips = self.every & ~verdict.hits
        verdict.skips |= self.out_of_range(area) & ~verdict.hits

        cdef Outcome outcome = IGNORED
        cdef Py_ssize_t unused = 0
        cdef Py_ssize_t* claimant
        if verdict.hits & 1:
            outcome, self.holders[verdict.partner] = MATCHED, row
        elif not verdict.skips & 1:
            outcome = self.error_type(&verdict, nearest[0], nearest[1])
            claimant = &self.claimants[verdict.partner] if outcome <= CLASS else &unused
            claimant[0] = row if claimant[0] < 0 else claimant[0]
        self.record(row, verdict, outcome)

    cdef inline void record(self, Py_ssize_t row, Verdict verdict, Outcome outcome) noexcept nogil:
        self.hits[row] = verdict.hits | self.extra_bits[<int>outcome, 0]
        self.skips[row] = verdict.skips | self.extra_bits[<int>outcome, 1]
        self.partners[row], self.outcomes[row] = verdict.partner, outcome

    cdef Py_ssize_t line_up(self, Entry* queue, Py_ssize_t image, int worker) noexcept nogil:
        """The image's predictions that take part, best first."""
        cdef Py_ssize_t k, row, rank, kept = 0, n = self.rows.counts[image]
        cdef const Py_ssize_t* rows = self.rows.ids + self.rows.starts[image]
        cdef Py_ssize_t* seen = &self.seen[worker, 0]
        if n <= FEW:
            sort_few(queue, rows, &self.scores[0], n)
        else:
            for k in range(n):
                queue[k].key, queue[k].payload.index = descending_key(self.scores[rows[k]]), rows[k]
            sort_entries(queue, n, self, worker)
        for k in range(n):
            row = queue[k].payload.index
            rank = seen[self.labels[row]]
            seen[self.labels[row]], self.ranks[row] = rank + 1, min(rank, 255)
            if (rank if self.cap_by_class else k) >= self.cap:
                self.record(row, Verdict(0, self.every, -1), OVER_CAP)
            elif self.standings.shape[0] and self.standings[row] == LEFT_OUT:
                self.record(row, Verdict(0, self.every, -1), IGNORED)
            else:
                queue[kept] = queue[k]
                kept += 1
        for k in range(n):
            seen[self.labels[rows[k]]] = 0
        return kept

    cdef void fetch_ahead(self, Py_ssize_t image) noexcept nogil:
        """Results files are often in class order, which scatters an image's rows over memory."""
        cdef Py_ssize_t k, row
        for k in range(min(self.rows.counts[image], <Py_ssize_t>64)):
            row = self.rows.ids[self.rows.starts[image] + k]
            prefetch(self.rows.boxes + 32 * row + 31)
            prefetch(&self.scores[row])
            prefetch(&self.labels[row])
            prefetch(&self.hits[row])
            prefetch(&self.skips[row])
            prefetch(&self.partners[row])
            if self.widths.shape[0]:
                prefetch(&self.widths[row])
                prefetch(&self.heights[row])

    cdef void match_image(self, Batch* batches, Py_ssize_t image) noexcept nogil:
        cdef double[4 * FANOUT] boxes
        cdef double[FANOUT] areas
        cdef Py_ssize_t[FANOUT] ids
        cdef Found* found = <Found*>batches[0].state
        cdef Entry* queue = <Entry*>&self.queues[batches[0].worker, 0]
        cdef Py_ssize_t k, n, row, first = 0, count = self.line_up(queue, image, batches[0].worker)
        open_tree(&batches[0].tree, self.columns, image)
        open_tree(&batches[1].tree, self.regions.columns, image)
        # In score order, neighbours in a batch lie far apart, which would defeat an index.
        cdef Py_ssize_t step = 1 if batches[0].tree.top or batches[1].tree.top else FANOUT
        while first < count and not batches[0].stopping:
            n = min(step, count - first)
            for k in range(n):
                row = ids[k] = queue[first + k].payload.index
                copy_box(&boxes[4 * k], self.rows.boxes + 32 * row, True)
                areas[k], found.counts[k] = self.area_of(row, &boxes[4 * k]), 0
            batches[0].rows = batches[1].rows = <const char*>boxes
            batches[0].ids = batches[1].ids = ids
            batches[0].n = batches[1].n = n
            self.scan(&batches[0])
            if batches[1].tree.sizes[0]:
                self.regions.scan(&batches[1])
            for k in range(n):
                self.judge(
                    queue[first + k].payload.index, &boxes[4 * k], areas[k],
                    found.items + k * found.capacity, found.counts[k],
                )
            first += n

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Batch[2] batches  # for the objects, and for the regions
        cdef Found found
        cdef Py_ssize_t k, side, image, done = 0
        found.items = <Candidate*>&self.candidates[worker, 0]
        found.capacity = self.candidates.shape[1] // (FANOUT * sizeof(Candidate))
        for side in range(2):
            # As no worker 0 scans the regions, only this job answers Ctrl-C and reports progress.
            batches[side].worker, batches[side].state = worker + side, &found
            batches[side].pending, batches[side].work, batches[side].stopping = 0, 0, False
            for k in range(FANOUT):
                batches[side].floors[k] = self.regions.floor if side else self.floor
        for image in range(self.cuts[task].group, self.cuts[task + 1].group):
            if image + 1 < self.rows.groups:
                self.fetch_ahead(image + 1)
            if self.rows.counts[image] and not batches[0].stopping:
                self.match_image(batches, image)
                done += self.rows.counts[image]
        atomic_fetch_add(&self.rows_done, done)

    def match(self, Collector regions, rule, pred, truth, Py_ssize_t classes):
        """`(hits, skips, outcomes, ranks, partners)` by prediction, and `(holders, claimants)`.

        The arguments are described in `boxloss._evaluation.matching`.
        """
        cdef Py_ssize_t n = self.rows.count, m = len(truth.labels), tasks = self.plan_tasks(False)
        cdef int workers = worker_count(self.threads, tasks)
        cdef object width
        self.regions = regions
        self.thresholds, width = rule.thresholds, len(rule.thresholds)
        for k, (low, high) in enumerate(rule.area_ranges):
            self.sizes[k] = Size(low, high, ((1 << width) - 1) << (k * width))
        self.background, self.cap, self.cap_by_class = rule.background, rule.cap, rule.cap_by_class
        self.best_only, self.divides = rule.best_only, rule.divides
        self.extra_bits = rule.extra_bits
        self.every = (1 << width * <object>SIZES) - 1
        self.each_area = self.every // ((1 << width) - 1)
        self.scores, self.labels, self.widths, self.heights, self.standings = pred
        self.object_labels, self.object_areas, self.counted, self.is_crowd = truth

        kinds = np.uint64, np.uint64, np.uint8, np.uint8, np.intc
        by_prediction = [np.empty(n, kind) for kind in kinds]
        self.hits, self.skips, self.outcomes, self.ranks, self.partners = by_prediction
        by_object = np.full((2, m), -1, np.intp)
        self.holders, self.claimants = by_object
        self.taken = np.zeros(m, np.uint64)
        most_rows = self.rows.count_array.max(initial=1)
        most_columns = (self.columns.count_array + regions.columns.count_array).max(initial=1)
        self.queues = np.empty((workers, (most_rows + 8) * sizeof(Entry)), np.uint8)
        room = FANOUT * (most_columns + 1) * sizeof(Candidate)
        self.candidates = np.empty((workers, room), np.uint8)
        self.seen = np.zeros((workers, classes + 16), np.intp)
        self.execute(tasks, workers)
        return by_prediction, by_object


cdef inline void keep_nearer(Candidate* best, Candidate item) noexcept nogil:
    """The first column wins a tie."""
    cdef Py_ssize_t is_nearer = (item.value > best.value) | (
        (item.value == best.value) & (item.column < best.column)
    )
    best.column += is_nearer * (item.column - best.column)
    best.value = max(item.value, best.value)
