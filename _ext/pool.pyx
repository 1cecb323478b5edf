"""Run a job's tasks on the calling thread and on a pool of helpers, all without the GIL.

The caller starts at once and never waits for a helper to wake: a late helper finds no task left.
Results must not depend on which worker runs a task. There is no OpenMP, whose threads do not
survive a fork.
"""

import operator
import os
import threading
from queue import SimpleQueue

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.time cimport time
from libc.math cimport fabs

from .._machine import default_threads

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef enum:
    MOST_WORKERS = 256
    SPINS = 200_000  # about as long as a short task; waking from a sleep would cost as much

cdef double POLL_SECONDS = 0.05
cdef object crews = SimpleQueue()
cdef int helpers = 0


def _serve(queue):
    while True:
        (<Crew>queue.get()).assist()


def _forget_helpers():
    global crews, helpers
    crews, helpers = SimpleQueue(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)


cdef int hire(int wanted) except -1:
    global helpers
    while helpers < wanted:
        try:
            threading.Thread(target=_serve, args=(crews,), name="boxloss", daemon=True).start()
        except RuntimeError:  # at the thread limit, or shutting down: do with fewer
            break
        helpers += 1
    return min(helpers, wanted)


cpdef int worker_count(object threads, Py_ssize_t useful) except -1:
    """How many workers to use, given the caller's `threads` and how many the work can occupy."""
    if threads is None:
        threads = default_threads() if useful > 1 else 1
    elif not hasattr(threads, "__index__") or operator.index(threads) < 1:
        raise ValueError(f"threads must be a positive integer or None; got {threads!r}")
    return max(1, min(threads, useful, <int>MOST_WORKERS))


@cython.final
cdef class Crew:
    """The shared state of one execution. It may outlive the job, in a late helper's hands."""

    cdef void* job
    cdef Py_ssize_t tasks
    cdef int workers
    cdef atomic_ptrdiff_t joined, finished
    cdef atomic_ptrdiff_t claimed[MOST_WORKERS]
    cdef PyThread_type_lock all_finished

    def __cinit__(self):
        self.all_finished = PyThread_allocate_lock()
        if self.all_finished == NULL:
            raise MemoryError
        PyThread_acquire_lock_timed(self.all_finished, 0, 0)

    def __dealloc__(self):
        if self.all_finished != NULL:
            PyThread_free_lock(self.all_finished)

    cdef void work(self, int worker) noexcept nogil:
        # Each worker starts on a stretch of its own, so it fills the pages that it faulted in.
        cdef Py_ssize_t turn, stretch, task
        for turn in range(self.workers):
            stretch = (worker + turn) % self.workers
            while True:
                task = self.tasks * stretch // self.workers
                task += atomic_fetch_add(&self.claimed[stretch], 1)
                if task >= self.tasks * (stretch + 1) // self.workers:
                    break
                if not (<Job>self.job).should_stop(worker):
                    (<Job>self.job).run(task, worker)
                if atomic_fetch_add(&self.finished, 1) == self.tasks - 1:
                    PyThread_release_lock(self.all_finished)

    cdef void assist(self) noexcept:
        with nogil:
            self.work(atomic_fetch_add(&self.joined, 1) + 1)

    cdef void lead(self) noexcept nogil:
        cdef int _
        self.work(0)
        for _ in range(SPINS):
            if atomic_load(&self.finished) == self.tasks:
                return
        while not PyThread_acquire_lock_timed(self.all_finished, <long>(POLL_SECONDS * 1e6), 0):
            (<Job>self.job).should_stop(0)


cdef class Job:
    """Work cut into tasks. Subclasses override `run`; worker 0 is the calling thread."""

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        pass

    cdef int execute(self, Py_ssize_t tasks, int workers) except -1:
        """Run every task. Raises what Ctrl-C or the progress callback raised."""
        cdef Crew crew
        cdef Py_ssize_t task
        self.next_poll = time() + POLL_SECONDS
        self.rows_done = 0
        if workers > 1 and tasks > 1:
            crew = Crew()
            crew.job, crew.tasks, crew.workers = <void*>self, tasks, hire(workers - 1) + 1
            for _ in range(crew.workers - 1):
                crews.put(crew)
            with nogil:
                crew.lead()
        else:
            with nogil:
                for task in range(tasks):
                    if task and self.should_stop(0):
                        break
                    self.run(task, 0)
        if self.error is not None:
            error, self.error = self.error, None
            raise error
        return 0

    cdef void stop(self) noexcept nogil:
        atomic_fetch_add(&self.stopped, 1)

    cdef void fail_for_memory(self) noexcept with gil:
        self.error = MemoryError("there is no memory left for a task's working space")
        self.stop()

    cdef bint should_stop(self, int worker) noexcept nogil:
        """Long tasks call this often. On the calling thread it also answers signals."""
        if worker == 0 and fabs(time() - self.next_poll + POLL_SECONDS) >= POLL_SECONDS:
            self.poll()
        return atomic_load(&self.stopped) != 0

    cdef void poll(self) noexcept with gil:
        try:
            PyErr_CheckSignals()
            if self.progress is not None and not atomic_load(&self.stopped):
                self.progress(atomic_load(&self.rows_done), self.rows_total)
        except BaseException as error:
            self.error = error
            self.stop()
        self.next_poll = time() + POLL_SECONDS
