# What drivers, kernels and the per-instruction-set loops agree on.

from libc.stdint cimport uint64_t

ctypedef fused real:
    float
    double

# These mirror boxloss/_kernels/cpu_printer.py, and a test holds them equal.
cdef enum:
    BLOCK = 512         # the most rows or columns in a tile
    VECTOR_BYTES = 64
    WIDEST = 8          # numbers in a box

# `a` and `b` are rows of a geometry's width (1, for classification). The result is nonzero if a row
# was bad. An aligned kernel reads `n` rows of each, and writes `out[i]` and row `i` of `vector`.
# A tile kernel writes `out[i * stride + j]` for `n` rows of `a` and `m` of `b`, both at least 1.
# It writes whole vectors, so each row runs on past column `m`, to the next multiple of 64 bytes.
# A "best" kernel raises `out[j]` to the largest value of column j, and writes to `vector[j]` the
# first row that gave it, or -1 if none passed what `out[j]` held. Both have room for BLOCK.
ctypedef int (*Kernel)(
    const void* a, const void* b, void* out, void* vector,
    Py_ssize_t n, Py_ssize_t m, Py_ssize_t stride, const double* parameters,
) noexcept nogil

# Room for BLOCK boxes of either dtype.
cdef struct Buffer:
    double items[WIDEST * BLOCK]

# The loops of loops.pyx, for one dtype.
cdef struct Loops:
    double (*total)(const void* values, Py_ssize_t n) noexcept nogil
    void (*weigh)(void* values, const double* weights, Py_ssize_t n, int width) noexcept nogil
    void (*scale)(void* out, const void* values, double factor, Py_ssize_t n) noexcept nogil
    void (*sum_rows)(const void* values, Py_ssize_t n, Py_ssize_t width, double* out) noexcept nogil
    double (*shift_rivals)(
        const void* row, Py_ssize_t width, Py_ssize_t label, void* out
    ) noexcept nogil
    Kernel quick_exp, exp  # printed from the graph; the first refuses large arguments
    bint (*all_in_unit_range)(const void* values, Py_ssize_t n) noexcept nogil
    void (*mark_at_least)(
        const void* tile, Py_ssize_t n, Py_ssize_t m, Py_ssize_t stride,
        const double* floors, uint64_t* marks,
    ) noexcept nogil
    unsigned (*mark_touching)(const void* window, const void* boxes) noexcept nogil


cdef inline Py_ssize_t item_size(bint wide) noexcept nogil:
    return 8 if wide else 4


cdef inline Py_ssize_t whole_vectors(Py_ssize_t items, bint wide) noexcept nogil:
    cdef Py_ssize_t lanes = VECTOR_BYTES // item_size(wide)
    return (items + lanes - 1) & -lanes


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline double get_real(const void* values, Py_ssize_t at, bint wide) noexcept nogil:
    return (<const double*>values)[at] if wide else (<const float*>values)[at]


cdef inline void set_real(void* values, Py_ssize_t at, double value, bint wide) noexcept nogil:
    if wide:
        (<double*>values)[at] = value
    else:
        (<float*>values)[at] = <float>value


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) nogil
    int leading_zeros "__builtin_clzll"(uint64_t) nogil
    int lowest_bit "__builtin_ctzll"(uint64_t) nogil
