"""Losses over a softmax. Each row is reduced to two numbers, which the formula's kernel takes.

For logits they are the label's lead over a reference and the sum of exp(rival - reference). The
reference is the label's own logit, which saves finding a maximum, unless the exponentials would
leave the dtype's range: then it is the best rival.

The kernel's gradient is the label's; the rivals share its opposite by their softmax among
themselves, which is the derivative of log-sum-exp.
"""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy, memset

from .abi cimport BLOCK, Kernel, Loops, ceil_div, get_real, item_size, prefetch, set_real
from .cpu cimport host_loops
from .plan cimport GRADIENT, LOSS, Plan
from .pool cimport Job, worker_count
from .rows cimport Rows, needs_float64, new_array, open_rows, read

cnp.import_array()

cdef enum:
    BLOCK_ITEMS = 10240
    BLOCKS_PER_TASK = 8
    STRIP_BYTES = 1024
    BYTES_AHEAD = 8192


cdef bint exponentiate(const char* logits, char* out, Py_ssize_t size, bint wide) noexcept nogil:
    """False if a logit is not finite. The series is too long for the CPU to read ahead past it."""
    cdef const Loops* loops = host_loops(wide)
    cdef Py_ssize_t start, line, n
    for start from 0 <= start < size by STRIP_BYTES:
        for line in range(STRIP_BYTES // 64):
            prefetch(logits + start + BYTES_AHEAD + 64 * line)
        n = min(size - start, <Py_ssize_t>STRIP_BYTES) >> (2 + wide)
        if loops.quick_exp(logits + start, NULL, out + start, NULL, n, 0, 0, NULL):
            if loops.exp(logits + start, NULL, out + start, NULL, n, 0, 0, NULL):
                return False
    return True


cdef class Softmax(Job):
    cdef Rows inputs, labels, weights
    cdef bint from_logits, weighted, only_weigh
    cdef const double* class_weights
    cdef double ignored_label   # NaN if there is none
    cdef Kernel kernel
    cdef const double* parameters
    cdef char* values
    cdef char* gradient
    cdef double gradient_scale
    cdef double[:, ::1] sums    # per task: of the losses, and of the weights
    cdef char[:, :, ::1] room   # per worker: inputs, shifted logits, shares, far rows' shares
    cdef Py_ssize_t block

    cdef bint read_labels(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t* labels, double* weights
    ) noexcept nogil:
        """Each row's label and whole weight. False if a label that counts is no class."""
        cdef double[BLOCK] label_room, weight_room
        cdef const double* given = <const double*>read(&self.labels, start, n, label_room)
        cdef const double* row_weights = NULL
        cdef Py_ssize_t i, label
        cdef double weight, classes = self.inputs.width, ignored = self.ignored_label
        if self.weighted:
            row_weights = <const double*>read(&self.weights, start, n, weight_room)
        for i in range(n):
            weight = 1 if row_weights == NULL else row_weights[i]
            if weight == 0 or given[i] == ignored:
                labels[i], weights[i] = 0, 0
                continue
            if not 0 <= given[i] < classes:
                return False
            label = <Py_ssize_t>given[i]
            if label != given[i]:
                return False
            labels[i], weights[i] = label, weight
        if self.class_weights != NULL:
            for i in range(n):
                weights[i] *= self.class_weights[labels[i]]
        return True

    cdef bint reduce_rows(
        self, const void* inputs, const Py_ssize_t* labels, Py_ssize_t n, int worker,
        void* leads, void* rivals, double* totals,
    ) noexcept nogil:
        """Also leaves the rivals' exponentials in the worker's room, and their sums in `totals`."""
        cdef bint wide = self.inputs.wide
        cdef const Loops* loops = host_loops(wide)
        cdef Py_ssize_t i, classes = self.inputs.width, row_bytes = classes * item_size(wide)
        cdef char* shares = &self.room[worker, 2, 0]
        cdef double[BLOCK] own
        cdef Py_ssize_t[BLOCK] far
        cdef Py_ssize_t far_count = 0
        cdef Py_ssize_t first, count, at, step = 16 * ceil_div(BYTES_AHEAD // 2, 16 * row_bytes)
        cdef double most = 1e150 if wide else 1e15, least = 1 / most
        if not self.from_logits:
            for i in range(n):
                set_real(leads, i, get_real(inputs, i * classes + labels[i], wide), wide)
            return loops.all_in_unit_range(inputs, n * classes)
        # A few rows at a time, so that the next ones are on their way while these are summed.
        for first from 0 <= first < n by step:
            count, at = min(n - first, step), first * row_bytes
            if not exponentiate(<const char*>inputs + at, shares + at, count * row_bytes, wide):
                return False
            for i in range(first, first + count):
                own[i] = get_real(shares, i * classes + labels[i], wide)
                set_real(shares, i * classes + labels[i], 0, wide)
            loops.sum_rows(shares + at, count, classes, totals + first)
        for i in range(n):
            set_real(leads, i, 0, wide)
            set_real(rivals, i, totals[i] / own[i], wide)
        for i in range(n):
            far[far_count] = i
            far_count += not (least < own[i] < most and least < totals[i] < most)
        if far_count:
            self.reduce_far_rows(inputs, labels, far, far_count, worker, leads, rivals, totals)
        return True

    cdef void reduce_far_rows(
        self, const void* inputs, const Py_ssize_t* labels, const Py_ssize_t* rows, Py_ssize_t n,
        int worker, void* leads, void* rivals, double* totals,
    ) noexcept nogil:
        """Do these rows again, with the best rival as the reference."""
        cdef bint wide = self.inputs.wide
        cdef const Loops* loops = host_loops(wide)
        cdef Py_ssize_t k, i, classes = self.inputs.width, row_bytes = classes * item_size(wide)
        cdef char* shifted = &self.room[worker, 1, 0]
        cdef char* shares = &self.room[worker, 3, 0]
        cdef double[BLOCK] sums
        cdef double lead
        for k in range(n):
            i = rows[k]
            lead = loops.shift_rivals(
                <const char*>inputs + i * row_bytes, classes, labels[i], shifted + k * row_bytes
            )
            set_real(leads, i, lead, wide)
        loops.exp(shifted, NULL, shares, NULL, n * classes, 0, 0, NULL)
        loops.sum_rows(shares, n, classes, sums)
        for k in range(n):
            i = rows[k]
            totals[i] = max(sums[k], 1)  # only a row with no rivals sums to less
            set_real(rivals, i, totals[i], wide)
            if self.gradient != NULL:
                memcpy(&self.room[worker, 2, i * row_bytes], shares + k * row_bytes, row_bytes)

    cdef bint score_block(
        self, Py_ssize_t start, Py_ssize_t n, const Py_ssize_t* labels, const double* weights,
        int worker, void* values,
    ) noexcept nogil:
        cdef double[BLOCK] leads, rivals, totals, slopes
        cdef bint wide = self.inputs.wide
        cdef const Loops* loops = host_loops(wide)
        cdef Py_ssize_t i, classes = self.inputs.width, row_bytes = classes * item_size(wide)
        cdef char* room = &self.room[worker, 0, 0]
        cdef const void* inputs = read(&self.inputs, start, n, room)
        if not self.reduce_rows(inputs, labels, n, worker, leads, rivals, totals):
            if inputs != room:  # perhaps only masked rows are bad
                memcpy(room, inputs, n * row_bytes)
            for i in range(n):
                if weights[i] == 0:
                    memset(room + i * row_bytes, 0, row_bytes)
            if not self.reduce_rows(room, labels, n, worker, leads, rivals, totals):
                return False
        self.kernel(leads, rivals, values, slopes, n, 0, 0, self.parameters)
        loops.weigh(values, weights, n, 1)
        if self.gradient == NULL:
            return True

        cdef char* row = self.gradient + start * row_bytes
        cdef double slope
        for i in range(n):
            slope = get_real(slopes, i, wide) * weights[i] * self.gradient_scale
            if self.from_logits:
                loops.scale(
                    row, &self.room[worker, 2, i * row_bytes],
                    -slope / totals[i], classes,
                )
            else:
                memset(row, 0, row_bytes)
            set_real(row, labels[i], slope, wide)
            row += row_bytes
        return True

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t[BLOCK] labels
        cdef double[BLOCK] weights, value_room
        cdef void* values = value_room
        cdef Py_ssize_t n, start = task * BLOCKS_PER_TASK * self.block
        cdef Py_ssize_t stop = min(start + BLOCKS_PER_TASK * self.block, self.inputs.count)
        cdef double total = 0, weight = 0
        while start < stop:
            n = min(stop - start, self.block)
            if self.values != NULL:
                values = self.values + start * item_size(self.inputs.wide)
            if not self.read_labels(start, n, labels, weights) or not (
                self.only_weigh or self.score_block(start, n, labels, weights, worker, values)
            ):
                self.stop()
                return
            weight += host_loops(True).total(weights, n)
            if not self.only_weigh:
                total += host_loops(self.inputs.wide).total(values, n)
            start += n
        self.sums[task, 0], self.sums[task, 1] = total, weight

    cdef double column_total(self, int column) noexcept:
        cdef double total = 0
        cdef Py_ssize_t task
        for task in range(self.sums.shape[0]):
            total += self.sums[task, column]
        return total


def losses(
    Plan plan, cnp.ndarray inputs, labels, bint from_logits, weights,
    const double[::1] class_weights, double ignored_label, str reduction, bint with_gradient,
    threads,
):
    """`(losses or their reduction, gradient)`, or None if a row or label is bad."""
    cdef Softmax job = Softmax()
    cdef bint wide = needs_float64(inputs)
    open_rows(&job.inputs, inputs, True, wide)
    open_rows(&job.labels, labels, False, True)
    job.weighted = weights is not None
    if job.weighted:
        open_rows(&job.weights, weights, False, True)
    if class_weights is not None:
        job.class_weights = &class_weights[0]
    job.from_logits, job.ignored_label, job.gradient_scale = from_logits, ignored_label, 1
    job.kernel = plan.kernel(GRADIENT if with_gradient else LOSS, wide)
    job.parameters = plan.parameters

    job.block = max(1, min(BLOCK_ITEMS // job.inputs.width, <Py_ssize_t>BLOCK))
    cdef Py_ssize_t tasks = ceil_div(job.inputs.count, BLOCKS_PER_TASK * job.block)
    cdef int workers = worker_count(threads, tasks // 2)
    cdef Py_ssize_t room_bytes = 64 * ceil_div(job.block * job.inputs.width * item_size(wide), 64)
    job.sums = np.zeros((tasks, 2))
    job.room = np.empty((workers, 4, room_bytes), np.int8)

    cdef cnp.ndarray values = None, gradient = None
    if reduction == "none":
        values = new_array(job.inputs.axes, job.inputs.shape, wide)
        job.values = cnp.PyArray_BYTES(values)
    if with_gradient:
        gradient = new_array(job.inputs.axes + 1, job.inputs.shape, wide)
        job.gradient = cnp.PyArray_BYTES(gradient)
        if reduction == "mean":  # the divisor is needed before the first gradient is written
            job.only_weigh = True
            job.execute(tasks, 1)
            job.only_weigh = False
            job.gradient_scale = 1 / (job.column_total(1) or 1)
    job.execute(tasks, workers)
    if job.stopped:
        return None
    if reduction == "none":
        return values, gradient
    divisor = job.column_total(1) if reduction == "mean" else 1
    return job.column_total(0) / (divisor or 1), gradient
