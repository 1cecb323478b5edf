"""Gather one attribute of many decoded records into an array, faster than `numpy.fromiter`."""

import sys

import numpy as np

from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from libc.math cimport NAN


def floats(list records, str field, Py_ssize_t width=0):
    """None gives NaN. With `width`, the attribute is a tuple of that many numbers."""
    result = np.empty((len(records), max(width, 1)))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, k
    field = sys.intern(field)
    for i in range(len(records)):
        value = getattr(records[i], field)
        if not width:
            out[i, 0] = NAN if value is None else <double>value
        for k in range(min(width, len(<tuple?>value)) if width else 0):
            out[i, k] = (<tuple>value)[k]
    return result if width else result[:, 0]


def integers(list records, str field):
    """None unless every value is an integer of 64 bits."""
    result = np.empty(len(records), np.int64)
    cdef long long[::1] out = result.view(np.longlong)
    cdef Py_ssize_t i
    cdef int overflow = 0
    field = sys.intern(field)
    for i in range(len(records)):
        value = getattr(records[i], field)
        if not PyLong_CheckExact(value):
            return None
        out[i] = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            return None
    return result
