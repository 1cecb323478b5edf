cimport numpy as cnp

from .abi cimport Buffer, Kernel
from .plan cimport Plan


# An array of any layout and numeric dtype, seen as a sequence of rows.
cdef struct Rows:
    const char* data
    const Py_ssize_t* shape     # of the axes that number the rows
    const Py_ssize_t* strides
    const Py_ssize_t* order     # if set, row i is the array's row order[i]
    int axes, type_number
    Py_ssize_t count, width, item_stride
    bint wide                   # whether to deliver float64
    bint in_place               # whether the array already is what kernels read
    Kernel decode               # set if the rows are boxes that need converting or repair
    double policy


cdef bint is_readable(object array) noexcept
cdef bint needs_float64(cnp.ndarray array) noexcept
cdef int open_rows(Rows* rows, cnp.ndarray array, bint vectors, bint wide) except -1
cdef int open_boxes(Rows* rows, cnp.ndarray array, Plan plan, bint wide, object order) except -1
cdef const void* read(const Rows* rows, Py_ssize_t start, Py_ssize_t n, void* room) noexcept nogil
cdef const void* decode(
    const Rows* rows, const void* boxes, Py_ssize_t n, Buffer* room, int* faults
) noexcept nogil
cdef const void* read_corners(
    const Rows* rows, Py_ssize_t start, Py_ssize_t n, Buffer* room, int* faults
) noexcept nogil
cdef cnp.ndarray new_array(int ndim, const Py_ssize_t* shape, bint wide)
cdef cnp.ndarray new_indices(Py_ssize_t count)
cdef Py_ssize_t* indices_of(object array) except? NULL
