"""Fill matrices, tile by tile. One matrix, a batch and one matrix per group are the same job."""

import functools

cimport numpy as cnp
from libc.string cimport memcpy

from .abi cimport BLOCK, Buffer, Kernel, ceil_div, item_size, whole_vectors
from .plan cimport DECODE, TILE, Plan
from .pool cimport Job, worker_count
from .rows cimport (
    Rows, indices_of, is_readable, needs_float64, new_array, new_indices, open_boxes, read,
    read_corners,
)

cnp.import_array()

# In pairs.
cdef enum:
    WORTH_RELEASING_THE_GIL = 1 << 13
    WORTH_THREADS = 1 << 18
    SMALLEST_TASK = 1 << 16
    LARGEST_TASK = 1 << 21
    MOST_PLAIN = 1 << 24  # a result that surely fits in memory
    SPILL = 4 * BLOCK

cdef enum:
    BAND = 64  # rows that advance together across a matrix of long rows

cdef struct Operands:
    Rows first, second
    Kernel kernel, check
    const double* parameters

# Rows [row, row + n) of the first set against rows [column, column + m) of the second.
cdef struct Rectangle:
    Py_ssize_t row, n, column, m, stride
    char* out

cdef struct Task:
    Py_ssize_t first_matrix, matrices, piece
    Py_ssize_t offset  # of the first matrix, in the result


cdef int open_operands(
    Operands* operands, Plan plan, first, second, bint wide, order1, order2
) except -1:
    open_boxes(&operands.first, first, plan, wide, order1)
    open_boxes(&operands.second, second, plan, wide, order2)
    operands.kernel = plan.kernel(TILE, wide)
    operands.parameters = plan.parameters
    return 0


cdef int fill_short_rows(const Operands* operands, const Rectangle* area) noexcept nogil:
    """Whole rows of at most BLOCK columns.

    Each row's overrun lands on the next row, which is written later. Only the last rows, whose
    overrun would leave the rectangle, go through a buffer.
    """
    cdef Buffer[2] room1, room2
    cdef double[SPILL + 16] spill
    cdef int faults = 0
    cdef bint wide = operands.first.wide
    cdef Py_ssize_t m = area.m, size = item_size(wide), done = 0, count, direct = area.n
    cdef const void* columns = read_corners(&operands.second, area.column, m, room2, &faults)
    cdef const void* rows
    cdef char* out
    if whole_vectors(m, wide) != m:
        direct = 0 if area.n * m <= SPILL // 2 else area.n - ceil_div(whole_vectors(m, wide) - m, m)
    while done < area.n:
        count = min((direct if done < direct else area.n) - done, <Py_ssize_t>BLOCK)
        rows = read_corners(&operands.first, area.row + done, count, room1, &faults)
        out = area.out + done * m * size
        faults |= operands.kernel(
            rows, columns, <void*>out if done < direct else <void*>spill, NULL,
            count, m, m, operands.parameters,
        )
        if done >= direct:
            memcpy(out, spill, count * m * size)
        done += count
    return faults


cdef inline Py_ssize_t band_rows(const Operands* operands) noexcept nogil:
    """Columns are decoded again for each band, which costs more if they are rotated."""
    return 4 * BAND if operands.first.width > 4 else BAND


cdef int fill_long_rows(const Operands* operands, const Rectangle* area) noexcept nogil:
    """The last tile of a band starts early, to end on a whole vector with no overrun."""
    cdef Buffer[2] room1, room2
    cdef int faults = 0
    cdef bint wide = operands.first.wide
    cdef Py_ssize_t top, left, n, m, start, band = band_rows(operands)
    cdef const void* rows
    cdef const void* columns
    for top from 0 <= top < area.n by band:
        n = min(area.n - top, band)
        rows = read_corners(&operands.first, area.row + top, n, room1, &faults)
        for left from 0 <= left < area.m by BLOCK:
            m = whole_vectors(min(area.m - left, <Py_ssize_t>BLOCK), wide)
            start = min(left, area.m - m)
            columns = read_corners(&operands.second, area.column + start, m, room2, &faults)
            faults |= operands.kernel(
                rows, columns, area.out + (top * area.stride + start) * item_size(wide), NULL,
                n, m, area.stride, operands.parameters,
            )
    return faults


cdef int check_unpaired(const Operands* operands, const Rectangle* area) noexcept nogil:
    """Boxes that have nothing to be compared with must still be good ones."""
    cdef Buffer room, unused
    cdef const Rows* rows = &operands.first if area.n else &operands.second
    cdef Py_ssize_t done, count, total = area.n + area.m
    cdef Py_ssize_t start = area.row if area.n else area.column
    cdef int faults = 0
    for done from 0 <= done < total by BLOCK:
        count = min(total - done, <Py_ssize_t>BLOCK)
        faults |= operands.check(
            read(rows, start + done, count, &room), NULL, NULL, &unused, count, 0, 0, &rows.policy
        )
    return faults


cdef inline int fill(const Operands* operands, const Rectangle* area) noexcept nogil:
    if area.n == 0 or area.m == 0:
        return check_unpaired(operands, area)
    if area.stride <= BLOCK:
        return fill_short_rows(operands, area)
    return fill_long_rows(operands, area)


cdef inline Py_ssize_t cost(Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """In pairs: reading a box costs about 16 of them."""
    return n * m + 16 * (n + m) + 64


cdef class Matrices(Job):
    """A task is a run of small matrices, or one piece of a large one."""

    cdef Operands operands
    cdef const Py_ssize_t* starts1
    cdef const Py_ssize_t* counts1
    cdef const Py_ssize_t* starts2
    cdef const Py_ssize_t* counts2
    cdef char* out
    cdef Py_ssize_t task_cost
    cdef Task* tasks

    cdef void cut(self, Py_ssize_t matrix, Py_ssize_t* down, Py_ssize_t* across) noexcept nogil:
        cdef Py_ssize_t n = self.counts1[matrix], m = self.counts2[matrix]
        cdef Py_ssize_t pieces = cost(n, m) // self.task_cost
        down[0] = max(1, min(pieces, n // band_rows(&self.operands)))
        across[0] = max(1, min(pieces // down[0], m // (2 * BLOCK)))

    cdef Py_ssize_t list_tasks(self, Py_ssize_t matrices) noexcept nogil:
        cdef Py_ssize_t matrix, piece, down, across, size, count = 0, offset = 0
        cdef Py_ssize_t load = self.task_cost
        for matrix in range(matrices):
            size = cost(self.counts1[matrix], self.counts2[matrix])
            if size < self.task_cost and load < self.task_cost:
                self.tasks[count - 1].matrices += 1
                load += size
            else:
                self.cut(matrix, &down, &across)
                for piece in range(down * across):
                    self.tasks[count] = Task(matrix, 1, piece, offset)
                    count += 1
                load = size
            offset += self.counts1[matrix] * self.counts2[matrix]
        return count

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t matrix, n, m, top, left, down = 1, across = 1
        cdef Task own = self.tasks[task]
        cdef Py_ssize_t offset = own.offset
        cdef Rectangle area
        if own.matrices == 1:
            self.cut(own.first_matrix, &down, &across)
        cdef Py_ssize_t band = own.piece // across, strip = own.piece % across
        for matrix in range(own.first_matrix, own.first_matrix + own.matrices):
            n, m = self.counts1[matrix], self.counts2[matrix]
            top, left = n * band // down, m * strip // across
            area = Rectangle(
                self.starts1[matrix] + top, n * (band + 1) // down - top,
                self.starts2[matrix] + left, m * (strip + 1) // across - left,
                m, self.out + (offset + top * m + left) * item_size(self.operands.first.wide),
            )
            if fill(&self.operands, &area):
                self.stop()
            offset += n * m

    cdef bint succeeds(self, Py_ssize_t matrices, threads) except -1:
        cdef Py_ssize_t matrix, total = 0
        for matrix in range(matrices):
            total += cost(self.counts1[matrix], self.counts2[matrix])
        cdef int workers = worker_count(threads, 2 * total // WORTH_THREADS)
        self.task_cost = min(max(total // (16 * workers), SMALLEST_TASK), LARGEST_TASK)
        cdef cnp.ndarray room = new_indices(4 * (2 * (total // self.task_cost) + 2))
        self.tasks = <Task*>cnp.PyArray_DATA(room)
        self.execute(self.list_tasks(matrices), workers)
        return not self.stopped


def fill_matrices(Plan plan, first, second, side1, side2, cnp.ndarray out, threads):
    """Write one matrix after another to the packed array `out`. False if a box read was bad.

    Each side is `(order, starts, counts)`: matrix k takes `counts[k]` boxes from position
    `starts[k]` of `order`, or of the array itself if `order` is None.
    """
    cdef Matrices job = Matrices()
    open_operands(&job.operands, plan, first, second, needs_float64(out), side1[0], side2[0])
    job.starts1, job.counts1 = indices_of(side1[1]), indices_of(side1[2])
    job.starts2, job.counts2 = indices_of(side2[1]), indices_of(side2[2])
    job.operands.check = plan.kernel(DECODE, needs_float64(out))
    job.out = cnp.PyArray_BYTES(out)
    return job.succeeds(len(side1[1]), threads)


cdef inline Py_ssize_t box_count(object boxes, Py_ssize_t width) noexcept:
    if is_readable(boxes) and cnp.PyArray_NDIM(boxes) == 2 and cnp.PyArray_DIM(boxes, 1) == width:
        return cnp.PyArray_DIM(boxes, 0)
    return 0


cdef bint fill_in_threads(const Operands* operands, Rectangle* area, threads) except -1:
    cdef Matrices job = Matrices.__new__(Matrices)
    job.operands, job.out = operands[0], area.out
    job.starts1, job.counts1, job.starts2, job.counts2 = &area.row, &area.n, &area.column, &area.m
    return job.succeeds(1, threads)


cpdef plain_matrix(Plan plan, first, second, threads):
    """The matrix of two arrays of good boxes, unless it is huge. For anything else, None."""
    cdef Py_ssize_t n = box_count(first, plan.width), m = box_count(second, plan.width)
    if not 0 < <double>n * m <= MOST_PLAIN:
        return None
    if threads is not None:
        worker_count(threads, 1)
    cdef Operands operands
    cdef bint wide = needs_float64(<cnp.ndarray>first) or needs_float64(<cnp.ndarray>second)
    open_operands(&operands, plan, first, second, wide, None, None)
    cdef Py_ssize_t[2] shape = [n, m]
    cdef cnp.ndarray out = new_array(2, shape, wide)
    cdef Rectangle area = Rectangle(0, n, 0, m, m, cnp.PyArray_BYTES(out))
    cdef bint filled
    if n * m < WORTH_RELEASING_THE_GIL:
        filled = not fill(&operands, &area)
    elif cost(n, m) < WORTH_THREADS:
        with nogil:
            filled = not fill(&operands, &area)
    else:
        filled = fill_in_threads(&operands, &area, threads)
    return out if filled else None


def with_plain_calls(function, plans):
    """`function`, with calls like `function(a, b, "giou")` answered here where they can be.

    On ten boxes a Python frame costs as much as the matrix. `plans` is a `PlanCache`.
    """
    cdef Plan last_plan = None
    last_name = None

    def pairwise(*arguments, **options):
        nonlocal last_name, last_plan
        if options or not 2 <= len(arguments) <= 3:
            return function(*arguments, **options)
        name = arguments[2] if len(arguments) == 3 else "iou"
        if type(name) is not str:
            return function(*arguments)
        cdef Plan plan = last_plan  # a reference of its own: another thread may replace that
        if name is not last_name:
            plan = plans[name, "xyxy", "raise", "auto"]
            last_name, last_plan = name, plan
        matrix = plain_matrix(plan, arguments[0], arguments[1], None)
        return function(*arguments) if matrix is None else matrix

    return functools.update_wrapper(pairwise, function)
