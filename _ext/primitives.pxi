# The helpers that printed kernels call. numba_primitives.py has the same ones for Numba.

from libc.math cimport INFINITY, NAN, fabs as abs64, fabsf as abs32, sqrt as sqrt64, sqrtf as sqrt32
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    typedef float *__restrict output32;
    typedef double *__restrict output64;
    """
    ctypedef float* output32
    ctypedef double* output64

    # Casts, so that no literal widens a float32 expression.
    float real32 "(float)"(double) nogil
    double real64 "(double)"(double) nogil


cdef inline float select32(bint condition, float if_true, float if_false) noexcept nogil:
    return if_true if condition else if_false


cdef inline double select64(bint condition, double if_true, double if_false) noexcept nogil:
    return if_true if condition else if_false


cdef inline uint32_t bits32(float x) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    return bits


cdef inline uint64_t bits64(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline float real_of_bits32(uint32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef inline double real_of_bits64(uint64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline float clamp_by_bits(float x) noexcept nogil:
    return real_of_bits32(max(<int32_t>bits32(x), 0))
