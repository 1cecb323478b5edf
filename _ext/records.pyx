"""Gather one field of many decoded records into an array, faster than `numpy.fromiter`.

The records are of one class with slots, so the field is looked up once for all of them.
"""

from types import MemberDescriptorType

import numpy as np

from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.object cimport PyObject
from libc.math cimport NAN

cdef extern from "structmember.h":
    enum: T_OBJECT_EX

    ctypedef struct PyMemberDef:
        int type
        Py_ssize_t offset

    ctypedef struct PyMemberDescrObject:
        PyMemberDef* d_member

cdef struct Slot:
    void* owner
    Py_ssize_t offset


cdef Slot find_slot(list records, str field) except *:
    if not records:
        return Slot(NULL, 0)
    owner = type(records[0])
    member = getattr(owner, field)
    if type(member) is not MemberDescriptorType or member.__objclass__ is not owner or (
        (<PyMemberDescrObject*>member).d_member.type != T_OBJECT_EX
    ):
        raise TypeError(f"{field} is no slot of {owner.__name__}")
    return Slot(<void*>owner, (<PyMemberDescrObject*>member).d_member.offset)


cdef inline object value_in(object record, Slot slot):
    cdef PyObject* value = NULL
    if <void*>(<PyObject*>record).ob_type == slot.owner:
        value = (<PyObject**>(<char*><PyObject*>record + slot.offset))[0]
    if value == NULL:
        raise TypeError("expected whole records of one class")
    return <object>value


cdef inline double as_float(object value) except? -1:
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    return NAN if value is None else 0.0 if value is False else <double>value


def floats(list records, str field, Py_ssize_t width=0):
    """None gives NaN. With `width`, the field is a tuple of that many numbers."""
    result = np.empty((len(records), max(width, 1)))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, k
    cdef Slot slot = find_slot(records, field)
    for i in range(len(records)):
        value = value_in(records[i], slot)
        if not width:
            out[i, 0] = as_float(value)
        for k in range(min(width, len(<tuple?>value)) if width else 0):
            out[i, k] = as_float((<tuple>value)[k])
    return result if width else result[:, 0]


def integers(list records, str field):
    """None unless every value is an integer of 64 bits."""
    result = np.empty(len(records), np.int64)
    cdef long long[::1] out = result.view(np.longlong)
    cdef Py_ssize_t i
    cdef int overflow = 0
    cdef Slot slot = find_slot(records, field)
    for i in range(len(records)):
        value = value_in(records[i], slot)
        if not PyLong_CheckExact(value):
            return None
        out[i] = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            return None
    return result
