from .abi cimport Kernel

cdef enum Role:
    TILE        # the metric, for every pair of two blocks
    VALUE       # the metric, row against row
    LOSS        # the loss, row against row
    GRADIENT    # the loss and its gradient
    NORMALIZER  # the weight that reduction="normalized" sums
    CEILING     # as TILE, an upper bound for boxes inside regions
    DEPTH       # as TILE, positive where the intersection is
    DECODE      # from the caller's format to corners, checked and repaired
    FAULTS      # why DECODE refuses a box
    PULLBACK    # from a gradient by corners to one by the caller's format
    ROLE_COUNT


cdef class Plan:
    cdef Kernel kernels[<int>ROLE_COUNT][2]
    cdef double parameters[16]
    cdef int parameter_count
    cdef double policy
    cdef readonly bint decodes
    cdef Kernel kernel(self, Role role, bint wide) except NULL
