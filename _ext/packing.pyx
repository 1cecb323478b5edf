"""Reorder boxes so that each run of 16, and of 16 such runs, lies close together.

This is sort-tile-recursive packing, done with counting sorts. Every step looks at its own boxes
to choose an axis and a scale, so clusters and outliers cost only an extra pass. Boxes far longer
than their neighbours are first set apart by shape, or they would stretch everyone's leaves.
The order decides only how fast a search is, never what it finds.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from .abi cimport prefetch, real
from .index cimport FANOUT, BoxSet
from .pool cimport Job, atomic_fetch_add, atomic_ptrdiff_t, worker_count

cnp.import_array()

cdef enum:
    SAMPLE = 32
    MOST_SLABS = 256
    MOST_BINS = 1024
    MOST_DEPTH = 40
    SHAPES = 4              # size classes along each axis
    OWN_TASK = 1 << 13      # a larger stretch becomes a task of the next round
    LONG = 1 << 22          # boxes between looks at Ctrl-C

# A stretch of one group's boxes, with as much spare room beside it.
cdef struct Stretch:
    char* boxes
    Py_ssize_t* ids
    Py_ssize_t spare, offset, n  # its place in the spare arrays, and in its group

cdef struct Survey:
    double low[2]
    double high[2]
    double size[2]  # of the mean box


cdef inline Stretch part_of(
    const Stretch* whole, Py_ssize_t start, Py_ssize_t n, Py_ssize_t box_bytes
) noexcept nogil:
    return Stretch(
        whole.boxes + start * box_bytes, whole.ids + start,
        whole.spare + start, whole.offset + start, n,
    )


cdef Survey survey(const real* boxes, Py_ssize_t n, Py_ssize_t samples) noexcept nogil:
    """The range of the doubled centres, and the mean size, of evenly spaced boxes."""
    cdef Survey seen
    cdef Py_ssize_t i, at, step = n // samples
    cdef const real* box
    cdef int axis
    for axis in range(2):
        seen.low[axis], seen.high[axis], seen.size[axis] = INFINITY, -INFINITY, 0
        for i in range(samples):
            # The wobble keeps a sample of a regular grid from falling on one line.
            at = i * (n - 1) // (samples - 1) if n < 4 * SAMPLE else i * step + i % step
            box = boxes + 4 * at + axis
            seen.low[axis] = min(seen.low[axis], <double>(box[0] + box[2]))
            seen.high[axis] = max(seen.high[axis], <double>(box[0] + box[2]))
            seen.size[axis] += box[2] - box[0]
        seen.size[axis] /= samples
    return seen


cdef inline double spacing(const Survey* seen, Py_ssize_t n) noexcept nogil:
    """The distance between neighbours, were the boxes spread evenly."""
    cdef double width = (seen.high[0] - seen.low[0]) / 2, height = (seen.high[1] - seen.low[1]) / 2
    return max(sqrt(width) * sqrt(height / n), max(width, height) / n)


cdef class Packing(Job):
    cdef bint wide, first_round
    cdef Py_ssize_t box_bytes
    cdef char* spare_boxes
    cdef Py_ssize_t* spare_ids
    cdef uint16_t* bins
    cdef Stretch* current
    cdef Stretch* following
    cdef atomic_ptrdiff_t following_count

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        if self.wide:
            start(self, &self.current[task], worker, <double*>NULL)
        else:
            start(self, &self.current[task], worker, <float*>NULL)


cdef void distribute(
    Packing job, const Stretch* stretch, Py_ssize_t* ends, int count, int worker, real* dtype
) noexcept nogil:
    """Sort by `job.bins`, and leave in `ends` where each of the `count` bins ends."""
    cdef const uint16_t* bins = job.bins + stretch.spare
    cdef const real* boxes = <real*>stretch.boxes
    cdef const Py_ssize_t* ids = stretch.ids
    cdef real* sorted_boxes = <real*>job.spare_boxes + 4 * stretch.spare
    cdef Py_ssize_t* sorted_ids = job.spare_ids + stretch.spare
    cdef Py_ssize_t i, first, at = 0, n = stretch.n
    memset(ends, 0, count * sizeof(Py_ssize_t))
    for i in range(n):
        ends[bins[i]] += 1
    for i in range(count):
        ends[i], at = at, at + ends[i]
    for first from 0 <= first < n by LONG:
        if first and job.should_stop(worker):
            memset(ends, 0, count * sizeof(Py_ssize_t))
            return
        for i in range(first, min(first + LONG, n)):
            at = ends[bins[i]]
            ends[bins[i]] = at + 1
            memcpy(sorted_boxes + 4 * at, boxes + 4 * i, 4 * sizeof(real))
            sorted_ids[at] = ids[i]
            if n > OWN_TASK:  # too many streams for the processor to follow
                prefetch(sorted_boxes + 4 * (at + 4))
                prefetch(sorted_ids + at + 8)
    memcpy(stretch.boxes, sorted_boxes, n * 4 * sizeof(real))
    memcpy(stretch.ids, sorted_ids, n * sizeof(Py_ssize_t))


cdef void start(Packing job, const Stretch* stretch, int worker, real* dtype) noexcept nogil:
    if not job.first_round:
        split(job, stretch, worker, dtype)
        return
    cdef const real* boxes = <real*>stretch.boxes
    cdef uint16_t* bins = job.bins + stretch.spare
    cdef Py_ssize_t i, first = 0, n = stretch.n
    cdef Py_ssize_t[SHAPES * SHAPES] ends
    cdef Survey seen = survey(boxes, n, min(n, <Py_ssize_t>SAMPLE))
    # Two leaves across, or twice the smaller side of the mean box if the boxes are piled up.
    cdef real large = max(8 * spacing(&seen, n), 2 * min(seen.size[0], seen.size[1]))
    cdef real width, height, larger = 4 * large, largest = 16 * large
    cdef int shapes = 0, shape
    for i in range(n):
        width, height = boxes[4 * i + 2] - boxes[4 * i], boxes[4 * i + 3] - boxes[4 * i + 1]
        shape = <int>(width > large) + <int>(width > larger) + <int>(width > largest)
        shape += SHAPES * (<int>(height > large) + <int>(height > larger) + <int>(height > largest))
        bins[i] = shape
        shapes |= shape
    if not shapes:
        split(job, stretch, worker, dtype)
        return
    distribute(job, stretch, ends, SHAPES * SHAPES, worker, dtype)
    for shape in range(SHAPES * SHAPES):
        descend(job, part_of(stretch, first, ends[shape] - first, job.box_bytes), worker, dtype)
        first = ends[shape]


cdef void descend(Packing job, Stretch stretch, int worker, real* dtype) noexcept nogil:
    if stretch.n > OWN_TASK:
        job.following[atomic_fetch_add(&job.following_count, 1)] = stretch
    elif stretch.n > FANOUT:
        split(job, &stretch, worker, dtype)


cdef void split(Packing job, const Stretch* stretch, int worker, real* dtype) noexcept nogil:
    """Cut into slabs, as many as leave the leaves shaped like the boxes."""
    cdef Py_ssize_t n = stretch.n, first = 0, stop, slab = FANOUT
    cdef Survey seen = survey(<real*>stretch.boxes, n, min(n // 2, <Py_ssize_t>SAMPLE))
    cdef double gap = spacing(&seen, n)
    if not gap > 0:
        seen = survey(<real*>stretch.boxes, n, n)
        gap = spacing(&seen, n)
        if not gap > 0:  # one centre for all: no order is better than another
            return
    cdef double across = (seen.high[0] - seen.low[0]) / (seen.size[0] + gap)
    cdef double down = (seen.high[1] - seen.low[1]) / (seen.size[1] + gap)
    cdef double slabs = sqrt(<double>n / FANOUT * max(across, down) / min(across, down))
    slabs = max(slabs, 2) if slabs < MOST_SLABS else MOST_SLABS
    # A power of two, cut at its multiples, keeps every node of the tree inside or around slabs.
    while slab * slabs * 1.4 < n:
        slab *= 2
    sort_along(job, stretch, down > across, &seen, slab, 0, worker, dtype)
    while first < n and slab > FANOUT:
        stop = min(n, first + slab - (stretch.offset + first) % slab)
        descend(job, part_of(stretch, first, stop - first, job.box_bytes), worker, dtype)
        first = stop


cdef void sort_along(
    Packing job, const Stretch* stretch, int axis, const Survey* seen, Py_ssize_t slab,
    int depth, int worker, real* dtype,
) noexcept nogil:
    """Sort by centre, only as finely as the cuts at multiples of `slab` need."""
    cdef Py_ssize_t[MOST_BINS] ends
    cdef const real* edges = <real*>stretch.boxes + axis
    cdef uint16_t* bins = job.bins + stretch.spare
    cdef Py_ssize_t i, size, first = 0, n = stretch.n
    cdef int bin, count = min(4 * (n // slab) + 8, <Py_ssize_t>MOST_BINS)
    cdef double range_seen = seen.high[axis] - seen.low[axis]
    # A sample falls short of both ends, so the bins reach a little further.
    cdef real low = seen.low[axis] - range_seen / 16, last = count - 1, place
    cdef real scale = count / (range_seen * 1.125)
    for i in range(n):
        place = (edges[4 * i] + edges[4 * i + 2] - low) * scale
        place = place if place > 0 else 0
        bins[i] = <int>(place if place < last else last)
    distribute(job, stretch, ends, count, worker, dtype)

    cdef Stretch crowd
    cdef Survey closer
    for bin in range(count):
        size = ends[bin] - first
        if FANOUT < size < n and 2 * size > slab and depth < MOST_DEPTH:
            crowd = part_of(stretch, first, size, job.box_bytes)
            if crowd.offset % slab + size > slab:  # a cut runs through this bin
                closer = survey(<real*>crowd.boxes, size, min(size, <Py_ssize_t>SAMPLE))
                if closer.high[axis] == closer.low[axis]:
                    closer = survey(<real*>crowd.boxes, size, size)
                if closer.high[axis] > closer.low[axis]:
                    sort_along(job, &crowd, axis, &closer, slab, depth + 1, worker, dtype)
        first = ends[bin]


def pack(list box_sets, groups, threads):
    """Reorder `groups` in each of `box_sets`, which have one dtype."""
    cdef Packing job = Packing()
    cdef BoxSet boxes = box_sets[0]
    cdef Py_ssize_t group, tasks = 0, total = 0
    job.wide, job.box_bytes, job.first_round = boxes.wide, boxes.box_bytes, True
    most = sum([len(groups) + box_set.count // OWN_TASK for box_set in box_sets])
    cdef char[:, ::1] rounds = np.empty((2, (most + 1) * sizeof(Stretch)), np.int8)
    job.current, job.following = <Stretch*>&rounds[0, 0], <Stretch*>&rounds[1, 0]
    for boxes in box_sets:
        for group in groups.tolist():
            if boxes.counts[group] > FANOUT:
                job.current[tasks] = Stretch(
                    boxes.boxes + boxes.starts[group] * job.box_bytes,
                    boxes.ids + boxes.starts[group], total, 0, boxes.counts[group],
                )
                tasks += 1
                total += boxes.counts[group]

    cdef cnp.ndarray spare = np.empty(total * (job.box_bytes + sizeof(Py_ssize_t) + 2), np.int8)
    job.spare_boxes = cnp.PyArray_BYTES(spare)
    job.spare_ids = <Py_ssize_t*>(job.spare_boxes + total * job.box_bytes)
    job.bins = <uint16_t*>(job.spare_ids + total)
    cdef int workers = worker_count(threads, total // OWN_TASK)
    while tasks:
        job.execute(tasks, workers)
        tasks, job.following_count, job.first_round = job.following_count, 0, False
        job.current, job.following = job.following, job.current
