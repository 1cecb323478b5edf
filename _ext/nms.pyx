"""Non-maximum suppression. The rows are each group's boxes, best first, and ids are positions.

Only boxes that are still kept scan for others, and no pair is stored, so a pile is the easy case.
For large sparse scenes, `from_pairs` finishes the job from a threaded self-join instead.
"""

from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from .abi cimport ceil_div, lowest_bit, real
from .index cimport FANOUT
from .pool cimport worker_count
from .rows cimport indices_of, new_indices
from .search cimport Batch, Search, copy_box, flush, gather

cdef enum:
    FEW = 64    # boxes in a group that is scored whole
    SLABS = 64
    SAMPLE = 24

# Sets of boxes, as bits. For each edge of a box (x1, y1, x2, y2) and each slab of the scene,
# `reaching` has the boxes whose near edge is at or before the slab, or far edge at or after it.
cdef struct Sieve:
    Py_ssize_t first, words
    uint64_t* alive
    uint64_t* chosen
    uint64_t* reaching
    int* slabs  # of each edge of each box


cdef int fill_sieve(Sieve* sieve, const real* boxes, Py_ssize_t n) noexcept nogil:
    """How many boxes to sift for at once: each is scored against what any of them touches.

    0, with nothing filled, if a few boxes would touch most of the others anyway.
    """
    cdef Py_ssize_t i, edge, words = sieve.words
    cdef real[4] low, scale
    cdef real high, place, size, coverage = 1  # of the scene, by an average box
    cdef const real* box
    cdef uint64_t* sets
    for edge in range(2):  # a sample will do: any rising map from coordinates to slabs is sound
        low[edge], high, size = boxes[edge], boxes[edge], 0
        for i in range(SAMPLE):
            box = boxes + 4 * (n * i // SAMPLE) + edge
            low[edge], high = min(low[edge], box[0]), max(high, box[2])
            size += box[2] - box[0]
        scale[edge] = SLABS / (high - low[edge]) if high > low[edge] else 0
        low[edge + 2], scale[edge + 2] = low[edge], scale[edge]
        coverage *= size / SAMPLE * scale[edge] / SLABS
    if coverage > 0.04:
        return 0
    cdef int* slabs = sieve.slabs
    for i in range(n):
        for edge in range(4):
            place = (boxes[4 * i + edge] - low[edge]) * scale[edge]
            place = place if place > 0 else 0
            slabs[4 * i + edge] = <int>(place if place < SLABS - 1 else SLABS - 1)
    sets = sieve.reaching
    for i in range(n):
        for edge in range(4):
            sets[(edge * SLABS + slabs[4 * i + edge]) * words + (i >> 6)] |= <uint64_t>1 << (i & 63)
    for edge in range(2):
        sets = sieve.reaching + edge * SLABS * words
        for i in range(words, SLABS * words):
            sets[i] |= sets[i - words]
        sets += 2 * SLABS * words
        for i in range((SLABS - 1) * words - 1, -1, -1):
            sets[i] |= sets[i + words]
    return 4 if coverage > 0.005 else 8


cdef inline void choose_touching(
    Sieve* sieve, Py_ssize_t box, Py_ssize_t first_word
) noexcept nogil:
    cdef const int* slabs = sieve.slabs + 4 * box
    cdef Py_ssize_t word, words = sieve.words
    cdef const uint64_t* left = sieve.reaching + slabs[2] * words
    cdef const uint64_t* top = sieve.reaching + (SLABS + slabs[3]) * words
    cdef const uint64_t* right = sieve.reaching + (2 * SLABS + slabs[0]) * words
    cdef const uint64_t* bottom = sieve.reaching + (3 * SLABS + slabs[1]) * words
    cdef uint64_t* chosen = sieve.chosen
    for word in range(first_word, words):
        chosen[word] |= left[word] & top[word] & right[word] & bottom[word]


cdef class Suppression(Search):
    cdef Py_ssize_t* leaders  # the kept box that suppressed each box, or -1

    cdef void found(
        self, Batch* batch, Py_ssize_t row, Py_ssize_t column, double value
    ) noexcept nogil:
        cdef Py_ssize_t leader = batch.ids[row]
        cdef Sieve* sieve = <Sieve*>batch.state
        if column > leader and self.leaders[column] < 0 and self.leaders[leader] < 0:
            self.leaders[column] = leader
            if sieve != NULL:
                column -= sieve.first
                sieve.alive[column >> 6] &= ~(<uint64_t>1 << (column & 63))

    cdef void search_rows(
        self, Batch* batch, Py_ssize_t group, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t i, size = self.rows.box_bytes
        batch.state = NULL
        for i in range(FANOUT):
            batch.floors[i] = self.floor
        if not batch.tree.top and stop - first > FEW:
            self.sweep(batch, first, stop - first)
            return
        while first < stop - 1 and not batch.stopping:
            batch.rows, batch.ids = self.rows.boxes + first * size, self.rows.ids + first
            batch.n = 1 if batch.tree.top else min(stop - first, <Py_ssize_t>FANOUT)
            if not batch.tree.top:
                self.scan_boxes(batch, batch.rows, batch.ids, stop - first)
            elif self.leaders[first] < 0:
                self.scan(batch)
            first += batch.n

    cdef void sweep(self, Batch* batch, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """The next few boxes alive, against those alive that may touch them, themselves first.

        The first tile settles which of the few are kept before any other is scored.
        """
        cdef double[4 * FANOUT] rows
        cdef Py_ssize_t[FANOUT] ids
        cdef Py_ssize_t i, box, word, start = 0, words = ceil_div(n, 64), size = self.rows.box_bytes
        cdef const char* boxes = batch.tree.levels[0]
        cdef uint64_t waiting, bits
        cdef uint64_t* room = <uint64_t*>calloc((2 + 4 * SLABS + 128) * words, sizeof(uint64_t))
        if room == NULL:
            self.fail_for_memory()
            return
        cdef Sieve sieve = Sieve(
            first, words, room, room + words, room + 2 * words,
            <int*>(room + (2 + 4 * SLABS) * words),
        )
        for word in range(words):
            sieve.alive[word] = ~<uint64_t>0 >> max(0, 64 * (word + 1) - n)
        cdef int sifting = 0
        if self.overlap_needed:
            sifting = (
                fill_sieve(&sieve, <const double*>boxes, n) if self.wide
                else fill_sieve(&sieve, <const float*>boxes, n)
            )
        cdef int few = sifting or FANOUT
        batch.state, batch.rows, batch.ids = &sieve, <char*>rows, ids

        while start < words and not batch.stopping:
            batch.n = 0
            for word in range(start, words):
                waiting = sieve.alive[word]
                while waiting and batch.n < few:
                    box = 64 * word + lowest_bit(waiting)
                    waiting &= waiting - 1
                    copy_box(<char*>rows + batch.n * size, boxes + box * size, self.wide)
                    ids[batch.n] = first + box
                    batch.n += 1
                    if sifting:
                        choose_touching(&sieve, box, word)
                if batch.n == few:
                    break
            for word in range(start, words):
                bits = sieve.alive[word] & (sieve.chosen[word] if sifting else ~<uint64_t>0)
                sieve.chosen[word] = 0
                if bits:
                    gather(self, batch, 64 * word, bits)
            flush(self, batch)
            for i in range(batch.n):
                box = ids[i] - first
                sieve.alive[box >> 6] &= ~(<uint64_t>1 << (box & 63))
            while start < words and not sieve.alive[start]:
                start += 1
        free(room)

    def find(self):
        """For each position, that of the box which suppressed it, or -1."""
        cdef Py_ssize_t tasks = self.plan_tasks(False)
        leaders = no_leaders(self.rows.count)
        self.leaders = indices_of(leaders)
        self.execute(tasks, worker_count(self.threads, tasks))
        return leaders


cdef no_leaders(Py_ssize_t count):
    leaders = new_indices(count)
    memset(indices_of(leaders), -1, count * sizeof(Py_ssize_t))
    return leaders


def survivors(leaders, labels):
    """`labels[leaders < 0]`, without the branch for each box that a mask costs."""
    cdef Py_ssize_t i, kept = 0, count = len(leaders)
    result = new_indices(count)
    cdef Py_ssize_t* out = indices_of(result)
    cdef const Py_ssize_t* leader = indices_of(leaders)
    cdef const Py_ssize_t* label = indices_of(labels)
    for i in range(count):
        out[kept] = label[i]
        kept += leader[i] < 0
    return result[:kept].copy()


def from_pairs(const Py_ssize_t[::1] better, const Py_ssize_t[::1] worse, Py_ssize_t count):
    """What `Suppression.find` gives, from the pairs above the threshold, sorted by `better`."""
    result = no_leaders(count)
    cdef Py_ssize_t* leaders = indices_of(result)
    cdef Py_ssize_t i
    for i in range(better.shape[0]):
        if leaders[better[i]] < 0 and leaders[worse[i]] < 0:
            leaders[worse[i]] = better[i]
    return result
