"""Read callers' arrays a block at a time, so that no layout or dtype costs a whole copy."""

import numpy as np

cimport cython
from libc.string cimport memcpy

from .abi cimport item_size, prefetch, real
from .plan cimport DECODE

cnp.import_array()

ctypedef fused stored:
    float
    double
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long
    unsigned long
    long long
    unsigned long long

cdef object half_table = None
cdef const float* halves = NULL  # the value of every float16, by its bits


cdef bint is_readable(object array) noexcept:
    if not cnp.PyArray_CheckExact(array):
        return False
    cdef int kind = cnp.PyArray_TYPE(<cnp.ndarray>array)
    return (kind <= cnp.NPY_DOUBLE or kind == cnp.NPY_FLOAT16) and cnp.PyArray_ISBEHAVED_RO(array)


def readable(array):
    """Whether drivers can take `array` as it is."""
    return is_readable(array)


def from_lists(list boxes):
    """A list of lists or tuples of four Python numbers as an array, or else None.

    NumPy, which must first discover the shape and dtype, is several times slower.
    """
    cdef Py_ssize_t i, k
    cdef Py_ssize_t[2] shape = [len(boxes), 4]
    cdef cnp.ndarray result = new_array(2, shape, True)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    for i in range(shape[0]):
        box = boxes[i]
        if (type(box) is not list and type(box) is not tuple) or len(box) != 4:
            return None
        for k in range(4):
            value = box[k]
            if type(value) is not float and type(value) is not int:
                return None
            try:
                out[4 * i + k] = value
            except OverflowError:
                return None
    return result


cdef bint needs_float64(cnp.ndarray array) noexcept:
    return cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT and cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT16


def result_dtype(*arrays):
    for array in arrays:
        if needs_float64(array):
            return np.dtype(np.float64)
    return np.dtype(np.float32)


cdef int open_rows(Rows* rows, cnp.ndarray array, bint vectors, bint wide) except -1:
    """View `array`, which must outlive `rows`. With `vectors`, its last axis is one row."""
    global half_table, halves
    cdef int axis
    rows.data = <const char*>cnp.PyArray_DATA(array)
    rows.shape = <const Py_ssize_t*>cnp.PyArray_DIMS(array)
    rows.strides = <const Py_ssize_t*>cnp.PyArray_STRIDES(array)
    rows.axes = cnp.PyArray_NDIM(array) - vectors
    rows.width = rows.shape[rows.axes] if vectors else 1
    rows.item_stride = rows.strides[rows.axes] if vectors else 0
    rows.count = 1
    for axis in range(rows.axes):
        rows.count *= rows.shape[axis]
    rows.type_number = cnp.PyArray_TYPE(array)
    rows.wide = wide
    rows.in_place = cnp.PyArray_IS_C_CONTIGUOUS(array) and (
        rows.type_number == (cnp.NPY_DOUBLE if wide else cnp.NPY_FLOAT)
    )
    rows.order = NULL
    rows.decode = NULL
    if rows.type_number == cnp.NPY_FLOAT16 and halves == NULL:
        table = np.arange(65536, dtype=np.uint16).view(np.float16).astype(np.float32)
        if halves == NULL:  # NumPy may have let another thread in
            half_table, halves = table, <const float*>cnp.PyArray_DATA(table)
    return 0


cdef int open_boxes(Rows* rows, cnp.ndarray array, Plan plan, bint wide, object order) except -1:
    open_rows(rows, array, True, wide)
    rows.policy = plan.policy
    if plan.decodes:
        rows.decode = plan.kernel(DECODE, wide)
    if order is not None:
        rows.order, rows.count, rows.in_place = indices_of(order), len(order), False
    return 0


cdef inline void copy_run(
    const Rows* rows, const stored* first, Py_ssize_t step, const Py_ssize_t* order,
    Py_ssize_t n, real* out,
) noexcept nogil:
    cdef Py_ssize_t i, k, width = rows.width, gap = rows.item_stride
    cdef const char* row
    cdef real[4] box
    if order == NULL and step == width * sizeof(stored) and (width == 1 or gap == sizeof(stored)):
        for i in range(n * width):
            out[i] = widened(first[i], rows, out)
    elif width == 4 and gap == sizeof(stored) and order == NULL:  # each row is one move
        for i in range(n):
            row = <const char*>first + step * i
            for k in range(4):
                box[k] = widened((<const stored*>row)[k], rows, out)
            memcpy(out + 4 * i, box, sizeof(box))
    elif width == 1 and order == NULL:
        for i in range(n):
            out[i] = widened((<const stored*>(<const char*>first + step * i))[0], rows, out)
    elif width == 4:
        for i in range(n):
            if order != NULL and i + 16 < n:
                prefetch(<const char*>first + step * order[i + 16])
            row = <const char*>first + step * (i if order == NULL else order[i])
            for k in range(4):
                out[4 * i + k] = widened((<const stored*>(row + k * gap))[0], rows, out)
    else:
        for i in range(n):
            row = <const char*>first + step * (i if order == NULL else order[i])
            for k in range(width):
                out[width * i + k] = widened((<const stored*>(row + k * gap))[0], rows, out)


cdef inline real widened(stored value, const Rows* rows, real* out) noexcept nogil:
    if stored is cython.ushort:
        if rows.type_number == cnp.NPY_FLOAT16:
            return halves[value]
    return <real>value


cdef void copy_any_run(
    const Rows* rows, const char* first, Py_ssize_t step, const Py_ssize_t* order,
    Py_ssize_t n, real* out,
) noexcept nogil:
    cdef int kind = rows.type_number
    if kind == cnp.NPY_FLOAT:
        copy_run(rows, <const float*>first, step, order, n, out)
    elif kind == cnp.NPY_DOUBLE:
        copy_run(rows, <const double*>first, step, order, n, out)
    elif kind == cnp.NPY_BYTE:
        copy_run(rows, <const signed char*>first, step, order, n, out)
    elif kind == cnp.NPY_UBYTE or kind == cnp.NPY_BOOL:
        copy_run(rows, <const unsigned char*>first, step, order, n, out)
    elif kind == cnp.NPY_SHORT:
        copy_run(rows, <const short*>first, step, order, n, out)
    elif kind == cnp.NPY_USHORT or kind == cnp.NPY_FLOAT16:
        copy_run(rows, <const unsigned short*>first, step, order, n, out)
    elif kind == cnp.NPY_INT:
        copy_run(rows, <const int*>first, step, order, n, out)
    elif kind == cnp.NPY_UINT:
        copy_run(rows, <const unsigned int*>first, step, order, n, out)
    elif kind == cnp.NPY_LONG:
        copy_run(rows, <const long*>first, step, order, n, out)
    elif kind == cnp.NPY_ULONG:
        copy_run(rows, <const unsigned long*>first, step, order, n, out)
    elif kind == cnp.NPY_LONGLONG:
        copy_run(rows, <const long long*>first, step, order, n, out)
    else:
        copy_run(rows, <const unsigned long long*>first, step, order, n, out)


cdef const void* read(const Rows* rows, Py_ssize_t start, Py_ssize_t n, void* room) noexcept nogil:
    """`n` rows from `start`, packed and in the working dtype: in the array itself, or in `room`."""
    cdef Py_ssize_t row_bytes = rows.width * item_size(rows.wide)
    if rows.in_place:
        return rows.data + start * row_bytes
    cdef Py_ssize_t run, rest, step = rows.strides[rows.axes - 1] if rows.axes else 0
    cdef const Py_ssize_t* order = rows.order
    if order != NULL:
        order += start
    cdef const char* first
    cdef char* out = <char*>room
    cdef int axis
    while n > 0:
        first, run, rest = rows.data, n, start
        if rows.axes > 1:  # rows are evenly spaced only along the last axis
            run = min(n, rows.shape[rows.axes - 1] - start % rows.shape[rows.axes - 1])
            for axis in range(rows.axes - 1, 0, -1):
                first += rest % rows.shape[axis] * rows.strides[axis]
                rest //= rows.shape[axis]
        if order == NULL and rows.axes:
            first += rest * rows.strides[0]
        if rows.wide:
            copy_any_run(rows, first, step, order, run, <double*>out)
        else:
            copy_any_run(rows, first, step, order, run, <float*>out)
        out += run * row_bytes
        start += run
        n -= run
    return room


cdef const void* decode(
    const Rows* rows, const void* boxes, Py_ssize_t n, Buffer* room, int* faults
) noexcept nogil:
    if rows.decode == NULL:
        return boxes
    faults[0] |= rows.decode(boxes, NULL, NULL, room, n, 0, 0, &rows.policy)
    return room


cdef const void* read_corners(
    const Rows* rows, Py_ssize_t start, Py_ssize_t n, Buffer* room, int* faults
) noexcept nogil:
    """At most BLOCK boxes as corners. `room` is two buffers."""
    return decode(rows, read(rows, start, n, room), n, room + 1, faults)


cdef cnp.ndarray new_array(int ndim, const Py_ssize_t* shape, bint wide):
    return cnp.PyArray_SimpleNew(
        ndim, <cnp.npy_intp*>shape, cnp.NPY_DOUBLE if wide else cnp.NPY_FLOAT
    )


cdef cnp.ndarray new_indices(Py_ssize_t count):
    return cnp.PyArray_SimpleNew(1, <cnp.npy_intp*>&count, cnp.NPY_INTP)


cdef Py_ssize_t* indices_of(object array) except? NULL:
    """The data of a packed intp array, or NULL for None."""
    if array is None:
        return NULL
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(<cnp.ndarray?>array), cnp.NPY_INTP)
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        raise TypeError("expected a contiguous intp array")
    return <Py_ssize_t*>cnp.PyArray_DATA(array)
