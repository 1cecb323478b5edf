from .abi cimport Kernel

include "roles.pxi"  # generated from ROLES in boxloss/_kernels/programs.py


cdef class Plan:
    cdef Kernel kernels[<int>ROLE_COUNT][2]
    cdef double parameters[16]
    cdef int parameter_count
    cdef double policy
    cdef readonly bint decodes
    cdef readonly Py_ssize_t width  # of the caller's boxes
    cdef Kernel kernel(self, Role role, bint wide) except NULL
