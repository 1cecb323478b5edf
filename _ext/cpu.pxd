from .abi cimport Loops

cdef const Loops* host_loops(bint wide) noexcept nogil
