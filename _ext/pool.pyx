"""Run a job's tasks on the calling thread and on a pool of helpers, all without the GIL.

The caller starts at once and never waits for a helper to wake: it takes back the offers that were
not picked up. A helper spins for a moment after its work, so that a run of calls finds it awake.
Results must not depend on which worker runs a task. There is no OpenMP, whose threads do not
survive a fork.
"""

import operator
import os
import threading

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_allocate_lock, PyThread_release_lock, PyThread_type_lock
from cpython.time cimport time
from libc.math cimport fabs
from posix.unistd cimport usleep

from .._machine import default_threads

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef extern from "<stdatomic.h>" nogil:
    void atomic_store(atomic_ptrdiff_t*, Py_ssize_t)
    Py_ssize_t atomic_exchange(atomic_ptrdiff_t*, Py_ssize_t)
    bint atomic_compare_exchange_strong(atomic_ptrdiff_t*, Py_ssize_t* expected, Py_ssize_t)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    MOST_WORKERS = 256

cdef enum:  # a helper's states
    IDLE, RESERVED, OFFERED, WORKING, DONE

cdef double POLL_SECONDS = 0.05
cdef double SPIN_SECONDS = 100e-6  # a few times what waking from a sleep costs

# The shared state of one execution, on the caller's stack.
cdef struct Crew:
    void* job
    Py_ssize_t tasks
    int workers
    atomic_ptrdiff_t claimed[MOST_WORKERS]

cdef struct Helper:
    atomic_ptrdiff_t state, asleep
    Crew* crew
    int worker
    PyThread_type_lock alarm
    char own_cache_line[88]

cdef Helper[MOST_WORKERS] helpers
cdef int hired = 0


cdef inline bint change(Helper* helper, Py_ssize_t old, Py_ssize_t new) noexcept nogil:
    return atomic_load(&helper.state) == old and atomic_compare_exchange_strong(
        &helper.state, &old, new
    )


cdef bint spin_until(Helper* helper, Py_ssize_t state) noexcept nogil:
    cdef double start = time()
    while atomic_load(&helper.state) != state:
        if fabs(time() - start) > SPIN_SECONDS:
            return False
        sched_yield()
    return True


cdef void work(Crew* crew, int worker) noexcept nogil:
    # Each worker starts on a stretch of its own, so it fills the pages that it faulted in.
    cdef Py_ssize_t turn, stretch, task
    for turn in range(crew.workers):
        stretch = (worker + turn) % crew.workers
        while True:
            task = crew.tasks * stretch // crew.workers
            task += atomic_fetch_add(&crew.claimed[stretch], 1)
            if task >= crew.tasks * (stretch + 1) // crew.workers:
                break
            if not (<Job>crew.job).should_stop(worker):
                (<Job>crew.job).run(task, worker)


def _serve(int number):
    cdef Helper* helper = &helpers[number]
    with nogil:
        while True:
            if not spin_until(helper, OFFERED):
                atomic_store(&helper.asleep, 1)
                # Whoever clears `asleep` rings the alarm, so an offer made meanwhile is not lost.
                if atomic_load(&helper.state) != OFFERED or not atomic_exchange(&helper.asleep, 0):
                    PyThread_acquire_lock_timed(helper.alarm, -1, 0)
            if change(helper, OFFERED, WORKING):
                work(helper.crew, helper.worker)
                atomic_store(&helper.state, DONE)


cdef void lead(Crew* crew, int available) noexcept nogil:
    """Helpers that another thread's job has are left to it."""
    cdef Helper* asked[MOST_WORKERS]
    cdef Helper* helper
    cdef int k, count = 0
    for k in range(crew.workers):
        atomic_store(&crew.claimed[k], 0)
    for k in range(available):
        helper = &helpers[k]
        if count + 1 < crew.workers and change(helper, IDLE, RESERVED):
            asked[count] = helper
            count += 1
            helper.crew, helper.worker = crew, count
            atomic_store(&helper.state, OFFERED)
            if atomic_exchange(&helper.asleep, 0):
                PyThread_release_lock(helper.alarm)
    work(crew, 0)
    for k in range(count):
        if change(asked[k], OFFERED, IDLE):
            continue
        while not spin_until(asked[k], DONE):
            (<Job>crew.job).should_stop(0)
            usleep(20)
        atomic_store(&asked[k].state, IDLE)


def _forget_helpers():
    global hired
    hired = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)


cdef int hire(int wanted) except -1:
    global hired
    cdef Helper* helper
    cdef int number
    while hired < wanted:
        number = hired
        helper = &helpers[number]
        helper.state, helper.asleep, helper.alarm = IDLE, 0, PyThread_allocate_lock()
        if helper.alarm == NULL:
            raise MemoryError
        PyThread_acquire_lock_timed(helper.alarm, 0, 0)
        hired += 1  # first, as starting a thread lets others in
        try:
            threading.Thread(target=_serve, args=(number,), name="boxloss", daemon=True).start()
        except RuntimeError:  # at the thread limit, or shutting down: do with fewer
            break
    return hired


cpdef int worker_count(object threads, Py_ssize_t useful) except -1:
    """How many workers to use, given the caller's `threads` and how many the work can occupy."""
    if threads is None:
        threads = default_threads() if useful > 1 else 1
    elif not hasattr(threads, "__index__") or operator.index(threads) < 1:
        raise ValueError(f"threads must be a positive integer or None; got {threads!r}")
    return max(1, min(threads, useful, <int>MOST_WORKERS))


cdef class Job:
    """Work cut into tasks. Subclasses override `run`; worker 0 is the calling thread."""

    cdef void run(self, Py_ssize_t task, int worker) noexcept nogil:
        pass

    cdef int execute(self, Py_ssize_t tasks, int workers) except -1:
        """Run every task. Raises what Ctrl-C or the progress callback raised."""
        cdef Crew crew
        cdef int available
        cdef Py_ssize_t task
        self.next_poll = time() + POLL_SECONDS
        self.rows_done = 0
        if workers > 1 and tasks > 1:
            crew.job, crew.tasks, crew.workers = <void*>self, tasks, workers
            available = hire(workers - 1)
            with nogil:
                lead(&crew, available)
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
