cdef extern from "<stdatomic.h>" nogil:
    ctypedef Py_ssize_t atomic_ptrdiff_t
    Py_ssize_t atomic_fetch_add(atomic_ptrdiff_t*, Py_ssize_t)
    Py_ssize_t atomic_load(atomic_ptrdiff_t*)


cdef class Job:
    cdef atomic_ptrdiff_t stopped, rows_done
    cdef Py_ssize_t rows_total
    cdef double next_poll
    cdef object progress, error

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil
    cdef int execute(self, Py_ssize_t tasks, int workers) except -1
    cdef void stop(self) noexcept nogil
    cdef void fail_for_memory(self) noexcept with gil
    cdef bint should_stop(self, int worker) noexcept nogil
    cdef void poll(self) noexcept with gil


cpdef int worker_count(object threads, Py_ssize_t useful) except -1
