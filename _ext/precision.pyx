"""Rank each class's predictions, and get its average precision in every setting.

In a ranking, `~row` is prediction `row` moved to another class. It counts only in some settings.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from .abi cimport ceil_div, prefetch
from .pool cimport Job, worker_count
from .sorting cimport Entry, descending_key, sort_entries

cnp.import_array()

cdef enum:
    AHEAD = 24            # rows between a prefetch and its use
    FEW_COPIES = 3
    WORTH_A_THREAD = 1 << 15


cdef inline Py_ssize_t count_bits(uint64_t word) noexcept nogil:
    """By ever wider sums. For the oldest x86-64 processors, the compiler's own is a call."""
    word -= word >> 1 & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL)
    return (word + (word >> 4) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t unmoved(Py_ssize_t row) noexcept nogil:
    return ~row if row < 0 else row


@cython.final
cdef class Ranking(Job):
    cdef const double[::1] scores
    cdef Py_ssize_t[::1] order
    cdef const Py_ssize_t[::1] starts, counts

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t k, n = self.counts[task]
        if not n:
            return
        cdef Py_ssize_t* rows = &self.order[self.starts[task]]
        cdef Entry* entries = <Entry*>malloc(n * sizeof(Entry))
        if entries == NULL:
            self.fail_for_memory()
            return
        for k in range(n):
            if k + AHEAD < n:
                prefetch(&self.scores[unmoved(rows[k + AHEAD])])
            entries[k].key = descending_key(self.scores[unmoved(rows[k])])
            entries[k].payload.index = rows[k]
        sort_entries(entries, n, self, worker)
        for k in range(n):
            rows[k] = entries[k].payload.index
        free(entries)


def rank_by_class(
    scores, const Py_ssize_t[::1] labels, const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] moved, const Py_ssize_t[::1] moved_labels, Py_ssize_t classes, threads,
):
    """`(order, starts, counts)`. Equal scores keep the order of `rows`, and the moved come last."""
    counts = np.bincount(labels, minlength=classes) + np.bincount(moved_labels, minlength=classes)
    starts, order = counts.cumsum() - counts, np.empty(len(rows) + len(moved), np.intp)
    cdef Py_ssize_t[::1] places = starts.copy(), out = order
    cdef Py_ssize_t k, label
    for k in range(len(rows)):
        label = labels[rows[k]]
        out[places[label]] = rows[k]
        places[label] += 1
    for k in range(len(moved)):
        out[places[moved_labels[k]]] = ~moved[k]
        places[moved_labels[k]] += 1
    cdef Ranking job = Ranking()
    job.scores, job.order, job.starts, job.counts = scores, order, starts, counts
    job.execute(classes, worker_count(threads, len(order) // WORTH_A_THREAD))
    return order, starts, counts


cdef void transpose(uint64_t* words) noexcept nogil:
    """64 words as a square of bits, by swapping ever smaller blocks."""
    cdef uint64_t swap, mask = 0x00000000FFFFFFFFULL
    cdef int k, base, size = 32
    while size:
        for base from 0 <= base < 64 by 2 * size:
            for k in range(base, base + size):
                swap = ((words[k] >> size) ^ words[k + size]) & mask
                words[k + size] ^= swap
                words[k] ^= swap << size
        size >>= 1
        mask ^= mask << size


# 64 predictions, the last in rank first. Once transposed, each word is one setting.
cdef struct Block:
    uint64_t hits[64]
    uint64_t judged[64]


@cython.final
cdef class Precision(Job):
    cdef const uint64_t[::1] hits, skips
    cdef const Py_ssize_t[::1] order, starts, counts, repeats
    cdef uint64_t when_moved
    cdef const double[:, ::1] objects
    cdef const double[::1] recall_points
    cdef double[:, ::1] precisions, recalls

    cdef Py_ssize_t fill(self, Block* blocks, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t k, row, copy, copies = 1, at = 0
        cdef uint64_t hits, judged
        cdef bint repeated = self.repeats.shape[0] > 0
        for k in range(first, first + n):
            if k + AHEAD < first + n:
                prefetch(&self.hits[unmoved(self.order[k + AHEAD])])
                prefetch(&self.skips[unmoved(self.order[k + AHEAD])])
            row = self.order[k]
            hits = self.hits[row] if row >= 0 else self.when_moved
            judged = ~self.skips[row] if row >= 0 else self.when_moved
            if repeated:
                copies = self.repeats[k]
            # Spare copies are written over. They cost less than a branch on a random count.
            for copy in range(at, at + (max(copies, <Py_ssize_t>FEW_COPIES) if repeated else 1)):
                blocks[copy >> 6].hits[~copy & 63] = hits
                blocks[copy >> 6].judged[~copy & 63] = judged
            at += copies
        while at & 63:
            blocks[at >> 6].hits[~at & 63] = blocks[at >> 6].judged[~at & 63] = 0
            at += 1
        for k in range(at >> 6):
            transpose(blocks[k].hits)
            transpose(blocks[k].judged)
        return at >> 6

    cdef inline Py_ssize_t needed_for(self, Py_ssize_t point, double objects) noexcept nogil:
        """The fewest objects, from 1, that reach a recall point as `found / objects` rounds."""
        if point < 0:
            return 0
        cdef double recall = self.recall_points[point]
        cdef Py_ssize_t found = <Py_ssize_t>(recall * objects + 0.5)
        return max(found + (found / objects < recall), 1)

    cdef void integrate(
        self, const Block* blocks, Py_ssize_t size, Py_ssize_t label, int setting
    ) noexcept nogil:
        """From the last true positive to the first, so that the best precision so far is known."""
        cdef double best = 0, total = 0, objects = self.objects[label, setting]
        cdef Py_ssize_t k, found = 0, judged = 0, points = self.recall_points.shape[0]
        cdef Py_ssize_t rank, needed, point = points - 1
        cdef uint64_t hits, above
        for k in range(size):
            found += count_bits(blocks[k].hits[setting])
            judged += count_bits(blocks[k].judged[setting])
        self.recalls[label, setting] = found / objects
        while point >= 0 and self.recall_points[point] > found / objects:
            point -= 1
        needed = self.needed_for(point, objects)
        for k in range(size - 1, -1, -1):
            hits = blocks[k].hits[setting]
            judged -= count_bits(blocks[k].judged[setting])
            while hits:
                above = hits | -hits  # the last true one, and all that are ranked above it
                hits &= hits - 1
                rank = judged + count_bits(blocks[k].judged[setting] & above)
                best = max(best, <double>found / rank)
                found -= 1
                if not points:
                    total += best
                while found < needed:
                    total += best
                    point -= 1
                    needed = self.needed_for(point, objects)
        self.precisions[label, setting] = total / (points if points else objects)

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t k, size, first = self.starts[task], n = self.counts[task], rows = n
        cdef int setting
        if self.repeats.shape[0]:
            rows = 0
            for k in range(first, first + n):
                rows += self.repeats[k]
        cdef Block* blocks = <Block*>malloc((ceil_div(rows, 64) + 1) * sizeof(Block))
        if blocks == NULL:
            self.fail_for_memory()
            return
        size = self.fill(blocks, first, n)
        for setting in range(self.objects.shape[1]):
            if self.objects[task, setting] > 0:
                self.integrate(blocks, size, task, setting)
        free(blocks)


def average_precisions(hits, skips, when_moved, ranking, objects, recall_points, repeats, threads):
    """`(precisions, recalls)`, by class and setting like `objects`, and NaN where that is 0.

    `ranking` is `(order, starts, counts)`. With no `recall_points`, every recall counts. If
    `repeats` is not empty, the prediction at `order[k]` counts `repeats[k]` times. A moved
    prediction is true in the settings `when_moved`, and ignored in the others.
    """
    cdef Precision job = Precision()
    results = np.full((2, *objects.shape), np.nan)
    job.hits, job.skips, job.objects, job.repeats = hits, skips, objects, repeats
    job.order, job.starts, job.counts = ranking
    job.recall_points, job.when_moved = recall_points, when_moved
    job.precisions, job.recalls = results
    job.execute(len(objects), worker_count(threads, len(job.order) // WORTH_A_THREAD))
    return results
