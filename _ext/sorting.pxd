from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from .pool cimport Job


cdef union Payload:
    double value
    Py_ssize_t index


cdef struct Entry:
    uint64_t key
    Payload payload


cdef inline uint64_t descending_key(double value) noexcept nogil:
    """A key that is smaller for a larger value, and the same for both zeros."""
    cdef int64_t bits
    value += 0.0
    memcpy(&bits, &value, 8)
    return <uint64_t>bits if bits < 0 else <uint64_t>(~bits) & <uint64_t>0x7FFFFFFFFFFFFFFF


cdef void sort_entries(Entry* entries, Py_ssize_t n, Job job, int worker) noexcept nogil
