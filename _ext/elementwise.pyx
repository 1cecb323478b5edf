"""Row against row: aligned metrics, box losses, binary losses and format conversion.

Values, gradients, weights and sums are all handled while a block is in cache. Tasks have a fixed
size and their sums are added in order, so a total has the same bits at any thread count.
"""

cimport numpy as cnp
from libc.string cimport memcpy, memset

from .abi cimport BLOCK, WIDEST, Buffer, Kernel, Loops, ceil_div, item_size, real
from .cpu cimport host_loops
from .plan cimport (
    BOUNDS, DECODE, FAULTS, GRADIENT, LOSS, NORMALIZER, PULLBACK, SIZES, VALUE, Plan,
)
from .pool cimport Job, worker_count
from .rows cimport Rows, decode, needs_float64, new_array, open_boxes, open_rows, read

cnp.import_array()

cdef enum:
    BLOCKS_PER_TASK = 32


cdef const void* without_masked(
    const Rows* rows, const void* values, const double* weights, Py_ssize_t n, Buffer* room
) noexcept nogil:
    cdef Py_ssize_t i, row_bytes = rows.width * item_size(rows.wide)
    if values != room:
        memcpy(room, values, n * row_bytes)
    for i in range(n):
        if weights[i] == 0:
            memset(<char*>room + i * row_bytes, 0, row_bytes)
    return room


cdef class Elementwise(Job):
    cdef Rows first, second, weights
    cdef bint paired, weighted
    cdef Kernel kernel, pullback, normalizer
    cdef const double* parameters
    cdef char* values       # NULL if only their sum is wanted
    cdef char* vectors      # gradients or converted boxes; NULL if there are none
    cdef Py_ssize_t vector_width
    cdef double vector_scale
    cdef double* sums       # per task: of the values, and of the normalizer
    cdef Py_ssize_t block

    cdef int evaluate(
        self, Py_ssize_t start, Py_ssize_t n, const double* mask, void* values, void* vectors,
        void* norms,
    ) noexcept nogil:
        cdef Buffer given1, given2, corners1, corners2, by_corners
        cdef int faults = 0
        cdef const void* given = read(&self.first, start, n, &given1)
        cdef const void* b = read(&self.second, start, n, &given2) if self.paired else NULL
        if mask != NULL:
            given = without_masked(&self.first, given, mask, n, &given1)
            b = without_masked(&self.second, b, mask, n, &given2)
        cdef const void* a = decode(&self.first, given, n, &corners1, &faults)
        if self.paired:
            b = decode(&self.second, b, n, &corners2, &faults)
        faults |= self.kernel(
            a, b, values, vectors if self.pullback == NULL else &by_corners,
            n, 0, 0, self.parameters,
        )
        if self.pullback != NULL:
            self.pullback(given, &by_corners, NULL, vectors, n, 0, 0, &self.first.policy)
        if self.normalizer != NULL:
            self.normalizer(a, b, norms, NULL, n, 0, 0, self.parameters)
        return faults

    cdef int evaluate_weighted(
        self, Py_ssize_t start, Py_ssize_t n, void* values, void* vectors, void* norms
    ) noexcept nogil:
        cdef int faults = self.evaluate(start, n, NULL, values, vectors, norms)
        if not self.weighted:
            return faults
        cdef Buffer room
        cdef const Loops* loops = host_loops(self.first.wide)
        cdef const double* weights = <const double*>read(&self.weights, start, n, &room)
        if faults:  # perhaps only in rows that weight 0 masks
            faults = self.evaluate(start, n, weights, values, vectors, norms)
        loops.weigh(values, weights, n, 1)
        if vectors != NULL:
            loops.weigh(vectors, weights, n, self.first.width)
        if self.normalizer != NULL:
            loops.weigh(norms, weights, n, 1)
        return faults

    cdef inline void* vectors_at(self, Py_ssize_t row) noexcept nogil:
        if self.vectors == NULL:
            return NULL
        return self.vectors + row * self.vector_width * item_size(self.first.wide)

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Buffer value_room, norms
        cdef const Loops* loops = host_loops(self.first.wide)
        cdef void* values = &value_room
        cdef void* vectors
        cdef Py_ssize_t n, start = task * BLOCKS_PER_TASK * self.block
        cdef Py_ssize_t stop = min(start + BLOCKS_PER_TASK * self.block, self.first.count)
        cdef double total = 0, norm = 0
        while start < stop:
            n = min(stop - start, self.block)
            vectors = self.vectors_at(start)
            if self.values != NULL:
                values = self.values + start * item_size(self.first.wide)
            if self.evaluate_weighted(start, n, values, vectors, &norms):
                self.stop()
                return
            if vectors != NULL and self.vector_scale != 1:
                loops.scale(vectors, vectors, self.vector_scale, n * self.first.width)
            if self.sums != NULL:
                total += loops.total(values, n)
            if self.normalizer != NULL:
                norm += loops.total(&norms, n)
            start += n
        if self.sums != NULL:
            self.sums[2 * task], self.sums[2 * task + 1] = total, norm

    cdef Py_ssize_t task_count(self) noexcept:
        self.block = 4 * BLOCK // self.first.width
        return ceil_div(self.first.count, BLOCKS_PER_TASK * self.block)

    cdef bint succeeds(self, threads) except -1:
        cdef Py_ssize_t tasks = self.task_count()
        self.execute(tasks, worker_count(threads, tasks // 2))
        return not self.stopped

    cdef cnp.ndarray new_values(self):
        cdef cnp.ndarray values = new_array(self.first.axes, self.first.shape, self.first.wide)
        self.values = cnp.PyArray_BYTES(values)
        return values


cdef inline void add_rows(
    const real* rows, Py_ssize_t n, Py_ssize_t width, double* sums
) noexcept nogil:
    cdef double[WIDEST] own
    cdef Py_ssize_t i, k
    for k in range(width):
        own[k] = 0
    for i in range(n):
        for k in range(width):
            own[k] += rows[i * width + k]
    for k in range(width):
        sums[k] += own[k]


cdef class SummedGradients(Elementwise):
    """Adds up the gradients of each `run_length` rows. A task is some whole runs."""

    cdef Py_ssize_t run_length, task_rows
    cdef double* run_sums

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Buffer values, slopes
        cdef Py_ssize_t n, done, part, start = task * self.task_rows, width = self.first.width
        cdef Py_ssize_t stop = min(start + self.task_rows, self.first.count)
        cdef double* sums
        while start < stop:
            n = min(stop - start, self.block)
            if self.evaluate_weighted(start, n, &values, &slopes, NULL):
                self.stop()
                return
            done = 0
            while done < n:
                part = min(n - done, self.run_length - (start + done) % self.run_length)
                sums = self.run_sums + (start + done) // self.run_length * width
                if self.first.wide:
                    add_rows(<double*>&slopes + done * width, part, width, sums)
                elif width == 4:  # a width that the compiler knows stays in registers
                    add_rows(<float*>&slopes + done * 4, part, 4, sums)
                else:
                    add_rows(<float*>&slopes + done * width, part, width, sums)
                done += part
            start += n

    cdef Py_ssize_t task_count(self) noexcept:
        Elementwise.task_count(self)
        self.task_rows = self.run_length * ceil_div(BLOCKS_PER_TASK * self.block, self.run_length)
        return ceil_div(self.first.count, self.task_rows)


cpdef bint is_wide(cnp.ndarray first, cnp.ndarray second, bint boxes) noexcept:
    """Whole-number targets of a binary loss are 0 or 1, which need no precision."""
    cdef bint counts = boxes or cnp.PyArray_ISFLOAT(second)
    return needs_float64(first) or (counts and needs_float64(second))


cdef int open_pair(
    Elementwise job, Plan plan, cnp.ndarray first, cnp.ndarray second, bint boxes
) except -1:
    cdef bint wide = is_wide(first, second, boxes)
    if boxes:
        open_boxes(&job.first, first, plan, wide, None)
        open_boxes(&job.second, second, plan, wide, None)
    else:
        open_rows(&job.first, first, False, wide)
        open_rows(&job.second, second, False, wide)
    job.paired, job.parameters, job.vector_scale = True, plan.parameters, 1
    job.vector_width = job.first.width
    return 0


def aligned(Plan plan, first, second, threads):
    """The metric of two box arrays of one shape, or None if a box is bad."""
    cdef Elementwise job = Elementwise.__new__(Elementwise)
    open_pair(job, plan, first, second, True)
    job.kernel = plan.kernel(VALUE, job.first.wide)
    values = job.new_values()
    return values if job.succeeds(threads) else None


def losses(
    Plan plan, cnp.ndarray first, second, bint boxes, weights,
    bint summed, bint normalized, bint with_gradient, double gradient_scale, threads,
):
    """`(losses or their sum, gradient, sum of the normalizer)`, or None if a row is bad.

    The two arrays have one shape, and `weights`, unless None, has one number for each row.
    """
    cdef Elementwise job = Elementwise.__new__(Elementwise)
    open_pair(job, plan, first, second, boxes)
    cdef bint wide = job.first.wide
    cdef Py_ssize_t task, slots = 2 * job.task_count()
    cdef cnp.ndarray gradient = None
    job.kernel = plan.kernel(GRADIENT if with_gradient else LOSS, wide)
    if with_gradient:
        gradient = new_array(cnp.PyArray_NDIM(first), job.first.shape, wide)
        job.vectors, job.vector_scale = cnp.PyArray_BYTES(gradient), gradient_scale
        if plan.decodes:
            job.pullback = plan.kernel(PULLBACK, wide)
    if weights is not None:
        job.weighted = True
        open_rows(&job.weights, weights, False, True)
    if normalized:
        job.normalizer = plan.kernel(NORMALIZER, wide)
    cdef cnp.ndarray out = new_array(1, &slots, True) if summed else job.new_values()
    if summed:
        job.sums = <double*>cnp.PyArray_DATA(out)
    if not job.succeeds(threads):
        return None
    if not summed:
        return out, gradient, 0.0
    cdef double total = 0, norm = 0
    for task in range(slots // 2):
        total += job.sums[2 * task]
        norm += job.sums[2 * task + 1]
    return total, gradient, norm


def summed_gradients(Plan plan, cnp.ndarray first, second, weights, cnp.ndarray sums, threads):
    """Add the loss's weighted gradients by `first`, of shape (..., M, width), along its M.

    `sums` is a packed float64 array of shape (..., width). False if a box is bad.
    """
    cdef SummedGradients job = SummedGradients.__new__(SummedGradients)
    open_pair(job, plan, first, second, True)
    open_rows(&job.weights, weights, False, True)
    job.weighted, job.kernel = True, plan.kernel(GRADIENT, job.first.wide)
    if plan.decodes:
        job.pullback = plan.kernel(PULLBACK, job.first.wide)
    job.run_length = job.first.shape[job.first.axes - 1]
    job.run_sums = <double*>cnp.PyArray_DATA(sums)
    return job.succeeds(threads)


cdef Elementwise single_job(Plan plan, boxes, order, bint wide):
    cdef Elementwise job = Elementwise.__new__(Elementwise)
    open_boxes(&job.first, boxes, plan, wide, order)
    job.first.decode = NULL
    job.parameters, job.vector_scale = &plan.policy, 1
    return job


def convert(Plan plan, boxes, order, cnp.ndarray out, threads, bint as_bounds=False):
    """Write `boxes[order]` to the packed array `out`, in the plan's output format.

    False if a box is bad.
    """
    cdef bint wide = needs_float64(out)
    cdef Elementwise job = single_job(plan, boxes, order, wide)
    job.kernel = plan.kernel(BOUNDS if as_bounds else DECODE, wide)
    job.vectors = cnp.PyArray_BYTES(out)
    job.vector_width = cnp.PyArray_DIM(out, cnp.PyArray_NDIM(out) - 1)
    return job.succeeds(threads)


def keep_their_sizes(Plan plan, boxes):
    """Whether float32 corners would."""
    cdef Elementwise job = single_job(plan, boxes, None, False)
    job.kernel = plan.kernel(SIZES, False)
    return job.succeeds(None)


def faults(Plan plan, boxes, bint wide, threads):
    """For each box, 0 or the code of what is wrong with it."""
    cdef Elementwise job = single_job(plan, boxes, None, wide)
    job.kernel = plan.kernel(FAULTS, wide)
    codes = job.new_values()
    job.succeeds(threads)
    return codes
