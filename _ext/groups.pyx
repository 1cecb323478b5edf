"""Number distinct ids, and sort rows by their number."""

import numpy as np

cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from .abi cimport prefetch
from .rows cimport indices_of

cnp.import_array()

cdef enum:
    AHEAD = 16          # rows between a prefetch and its use
    STRETCH = 1 << 16   # rows between checks for Ctrl-C

cdef struct Slot:
    uint64_t hash
    Py_ssize_t first_row  # plus 1; 0 in an empty slot


cdef inline uint64_t hash_bytes(const char* key, Py_ssize_t width) noexcept nogil:
    """One to one for 8 bytes, so that integers need no comparison beyond their hash."""
    cdef uint64_t state = 0, word
    cdef Py_ssize_t at
    for at in range(0, width, 8):
        word = 0
        if at + 8 <= width:
            memcpy(&word, key + at, 8)
        else:
            memcpy(&word, key + at, width - at)
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    state *= 0xD6E8FEB86659FD93ULL
    return state ^ (state >> 32)


cdef inline bint same_bytes(
    const char* keys, Py_ssize_t i, Py_ssize_t j, Py_ssize_t width
) noexcept nogil:
    return memcmp(keys + i * width, keys + j * width, width) == 0


cdef cnp.ndarray regrown(cnp.ndarray table, Py_ssize_t size):
    cdef cnp.ndarray larger = np.zeros((size, 2), np.uint64)
    cdef const Slot* old = <const Slot*>cnp.PyArray_DATA(table)
    cdef Slot* slots = <Slot*>cnp.PyArray_DATA(larger)
    cdef Py_ssize_t i, at
    for i in range(len(table)):
        if old[i].first_row:
            at = old[i].hash & (size - 1)
            while slots[at].first_row:
                at = (at + 1) & (size - 1)
            slots[at] = old[i]
    return larger


def number_integers(const int64_t[::1] ids, int64_t lowest, Py_ssize_t span):
    """`(numbers, distinct ids)` by first appearance, for ids in a range that a table holds."""
    result, distinct = np.empty(len(ids), np.intp), np.empty(min(span, len(ids)), np.int64)
    cdef Py_ssize_t[::1] numbers = result
    cdef int64_t[::1] found = distinct
    cdef uint32_t[::1] places = np.zeros(span, np.uint32)  # plus 1
    cdef Py_ssize_t i, count = 0
    with nogil:
        for i in range(ids.shape[0]):
            if not places[ids[i] - lowest]:
                found[count] = ids[i]
                count += 1
                places[ids[i] - lowest] = count
            numbers[i] = places[ids[i] - lowest] - 1
    return result, distinct[:count].copy()


def number_fixed_width(cnp.ndarray ids):
    """`(numbers, count)` for a packed array of integers or strings, by first appearance."""
    cdef Py_ssize_t n = len(ids), width = cnp.PyArray_ITEMSIZE(ids), size = 64, count = 0, i, at
    cdef const char* keys = cnp.PyArray_BYTES(ids)
    result = np.empty(n, np.intp)
    cdef Py_ssize_t* numbers = indices_of(result)
    cdef cnp.ndarray table = np.zeros((size, 2), np.uint64)
    cdef Slot* slots = <Slot*>cnp.PyArray_DATA(table)
    cdef uint64_t hashed
    # `numbers` holds first each row's hash, then the first row with its id, and last its number.
    for i in range(n):
        numbers[i] = hash_bytes(keys + i * width, width)
    for i in range(n):
        if i % STRETCH == 0:
            PyErr_CheckSignals()
        if i + AHEAD < n:
            prefetch(&slots[numbers[i + AHEAD] & (size - 1)])
        hashed = numbers[i]
        at = hashed & (size - 1)
        while slots[at].first_row and not (
            slots[at].hash == hashed
            and (width <= 8 or same_bytes(keys, i, slots[at].first_row - 1, width))
        ):
            at = (at + 1) & (size - 1)
        if slots[at].first_row:
            numbers[i] = slots[at].first_row - 1
            continue
        slots[at] = Slot(hashed, i + 1)
        numbers[i] = i
        count += 1
        if 2 * count > size:
            size *= 4
            table = regrown(table, size)
            slots = <Slot*>cnp.PyArray_DATA(table)
    count = 0
    for i in range(n):
        if numbers[i] == i:
            numbers[i] = count
            count += 1
        else:
            numbers[i] = numbers[numbers[i]]
    return result, count


def number_objects(list ids):
    """`(numbers, distinct ids)` for hashable objects, by first appearance."""
    cdef dict known = {}
    cdef PyObject* found
    cdef Py_ssize_t i
    result = np.empty(len(ids), np.intp)
    cdef Py_ssize_t* numbers = indices_of(result)
    for i in range(len(ids)):
        if i % STRETCH == 0:
            PyErr_CheckSignals()
        if i and ids[i] is ids[i - 1]:
            numbers[i] = numbers[i - 1]
            continue
        found = PyDict_GetItemWithError(known, ids[i])
        if found == NULL:
            numbers[i] = len(known)
            known[ids[i]] = numbers[i]
        else:
            numbers[i] = <object>found
    return result, list(known)


def sort_by_number(const Py_ssize_t[::1] numbers, Py_ssize_t count):
    """`(order, starts, counts)`: a stable counting sort of numbers below `count`."""
    cdef Py_ssize_t i, start, n = numbers.shape[0], running = 0
    order_array, start_array = np.empty(n, np.intp), np.empty(count, np.intp)
    count_array = np.zeros(count, np.intp)
    cdef Py_ssize_t* order = indices_of(order_array)
    cdef Py_ssize_t* starts = indices_of(start_array)
    cdef Py_ssize_t* counts = indices_of(count_array)
    for start from 0 <= start < n by STRETCH:
        PyErr_CheckSignals()
        for i in range(start, min(start + STRETCH, n)):
            counts[numbers[i]] += 1
    for i in range(count):
        starts[i] = running
        running += counts[i]
    for start from 0 <= start < n by STRETCH:
        PyErr_CheckSignals()
        for i in range(start, min(start + STRETCH, n)):
            if i + 2 * AHEAD < n:
                prefetch(&starts[numbers[i + 2 * AHEAD]])
                prefetch(&order[starts[numbers[i + AHEAD]]])
            order[starts[numbers[i]]] = i
            starts[numbers[i]] += 1
    for i in range(count):
        starts[i] -= counts[i]
    return order_array, start_array, count_array
