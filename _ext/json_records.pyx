# distutils: language = c++
"""Chosen fields of JSON records as columns, with no Python object for any number.

simdjson parses, without the GIL. Fields that are not asked for are skipped unread, so they may
hold anything, such as the NaN that Python writes.
"""

import numpy as np

from cpython.unicode cimport PyUnicode_DecodeUTF8
from cython.operator cimport dereference, preincrement
from libc.math cimport fabs, floor
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, memcpy, strchr
from libcpp cimport bool
from libcpp.string cimport string
from libcpp.vector cimport vector

from .simdjson cimport (
    MEMALLOC, NUMBER_ERROR, SIMDJSON_PADDING, SUCCESS, TRAILING_CONTENT, Array, Object,
    array_iterator, document, error_code, error_message, field, json_type, object_iterator, parser,
    string_view, value,
)

cpdef enum Kind:
    MISSING = 0  # absent, or null
    NUMBER = 1   # or a boolean, or the length of a list that has other items than were asked for
    TEXT = 2     # a string; or, as written, a list, an object or a number that does not fit

PADDING = SIMDJSON_PADDING  # bytes that a buffer must have beyond its JSON

cdef union Cell:
    double real
    int64_t integer  # for TEXT, a position in `texts`

cdef cppclass Column:
    string key
    bint integral          # numbers are ids, to be kept exactly
    vector[int] members    # the columns for an object's keys
    int last_member        # the one that was read last
    int next_member        # the sibling that followed this one last time, or 0
    vector[int] items      # the columns for a list's first items
    vector[Cell] cells
    vector[uint8_t] kinds
    vector[string] texts
    Py_ssize_t records     # for a list of records, how many; -1 if there is no such list


cdef inline bint equals(const string& text, string_view view) noexcept nogil:
    return text.size() == view.size() and memcmp(text.data(), view.data(), view.size()) == 0


cdef inline int put(Column* column, size_t row, Kind kind, Cell cell) except -1 nogil:
    if column.kinds.size() != row:  # earlier records lacked the field, or this one repeats it
        column.cells.resize(row)
        column.kinds.resize(row)
    column.cells.push_back(cell)
    column.kinds.push_back(kind)
    return 0


cdef int put_text(Column* column, size_t row, string_view text) except -1 nogil:
    cdef Cell cell
    if column.texts.empty() or not equals(column.texts.back(), text):  # names come in runs
        column.texts.push_back(string(text.data(), text.size()))
    cell.integer = column.texts.size() - 1
    return put(column, row, TEXT, cell)


cdef inline bint read_number(Column* column, value& item, Cell* cell) noexcept nogil:
    cdef double real = 0
    if not column.integral:
        return item.get_double().get(cell.real) == SUCCESS
    if item.get_int64().get(cell.integer) == SUCCESS:
        return True
    cdef value copy = item  # exporters write 1.0 for an id
    if copy.get_double().get(real) != SUCCESS or fabs(real) > 2.0 ** 53 or real != floor(real):
        return False
    cell.integer = <int64_t>real
    return True


cdef bint could_be_a_number(string_view text) noexcept nogil:
    """Or NaN or Infinity. simdjson hands over any bare word unread."""
    cdef size_t k
    for k in range(text.size()):
        if strchr("0123456789+-.eE NaInfity\t\r\n", text.data()[k]) == NULL:
            return False
    return True


# The functions below return a simdjson error code, or -1 with a Python exception.

cdef int read_value(Column* columns, int at, size_t row, value& item) except -1 nogil:
    cdef Column* column = &columns[at]
    cdef json_type kind = json_type.null
    cdef Cell cell
    cdef string_view text
    cdef bool flag = False
    cdef int error = item.type().get(kind)
    if error:  # NaN or Infinity
        kind = json_type.number
    if kind == json_type.number and read_number(column, item, &cell):
        return put(column, row, NUMBER, cell)
    if kind == json_type.array and not column.items.empty():
        return read_items(columns, column, row, item)
    if kind == json_type.object and not column.members.empty():
        return read_members(columns, column, row, item)
    if kind == json_type.null:
        return SUCCESS
    if kind == json_type.boolean and item.get_bool().get(flag) == SUCCESS:
        if column.integral:
            cell.integer = flag
        else:
            cell.real = flag
        return put(column, row, NUMBER, cell)
    if kind == json_type.string:
        error = item.get_string(True).get(text)
    else:
        error = item.raw_json().get(text)
    if not error and kind == json_type.number and not could_be_a_number(text):
        return NUMBER_ERROR
    return error or put_text(column, row, text)


cdef inline int read_item(Column* columns, int at, size_t row, value& item) except -1 nogil:
    """Most values are plain numbers."""
    cdef Cell cell
    cdef Column* column = &columns[at]
    if column.integral:
        if item.get_int64().get(cell.integer) == SUCCESS:
            return put(column, row, NUMBER, cell)
    elif column.items.empty() and item.get_double().get(cell.real) == SUCCESS:
        return put(column, row, NUMBER, cell)
    return read_value(columns, at, row, item)


cdef int read_items(Column* columns, Column* column, size_t row, value& source) except -1 nogil:
    cdef Array items
    cdef array_iterator position
    cdef value item
    cdef Cell cell
    cdef size_t count = 0
    cdef int error = source.get_array().get(items) or items.begin().get(position)
    while not error and position != position:  # an iterator compares unequal until it ends
        error = dereference(position).get(item)
        if not error and count < column.items.size():
            error = read_item(columns, column.items[count], row, item)
        count += 1
        preincrement(position)
    if error or count == column.items.size():
        return error
    cell.real = count
    return put(column, row, NUMBER, cell)


cdef inline int find_member(Column* columns, Column* parent, field& member) noexcept nogil:
    """Records repeat their order of keys, so the one that came next last time is tried first."""
    cdef string_view key = member.escaped_key()
    cdef Column* previous = &columns[parent.last_member]
    cdef int found = previous.next_member
    cdef size_t k
    if not (parent.last_member and found and equals(columns[found].key, key)):
        for k in range(parent.members.size()):
            if equals(columns[parent.members[k]].key, key):
                found = previous.next_member = parent.members[k]
                break
        else:
            return -1
    parent.last_member = found
    return found


cdef int read_members(Column* columns, Column* column, size_t row, value& source) except -1 nogil:
    cdef Object members
    cdef object_iterator position
    cdef field member
    cdef int at, error = source.get_object().get(members) or members.begin().get(position)
    while not error and position != position:
        error = dereference(position).get(member)
        at = -1 if error else find_member(columns, column, member)
        if at >= 0:
            error = read_item(columns, at, row, member.value())
        preincrement(position)
    return error


cdef int read_records(Column* columns, int at, Array& records) except -1 nogil:
    cdef array_iterator position
    cdef value record
    cdef int error = records.begin().get(position)
    columns[at].records = max(columns[at].records, 0)
    while not error and position != position:
        error = dereference(position).get(record)
        if not error:
            error = read_value(columns, at, columns[at].records, record)
        columns[at].records += 1
        preincrement(position)
    return error


cdef int read_document(
    parser& reader, Column* columns, int bare, const char* data, size_t size
) except -1 nogil:
    cdef document root
    cdef json_type kind = json_type.null
    cdef Array records
    cdef Object lists
    cdef object_iterator position
    cdef field member
    cdef int at, error = reader.iterate(data, size, size + SIMDJSON_PADDING).get(root)
    error = error or root.type().get(kind)
    if not error and kind == json_type.array:
        error = root.get_array().get(records) or read_records(columns, bare, records)
    else:
        error = error or root.get_object().get(lists) or lists.begin().get(position)
        while not error and position != position:
            error = dereference(position).get(member)
            at = -1 if error else find_member(columns, &columns[0], member)
            if at >= 0 and member.value().get_array().get(records) == SUCCESS:
                error = read_records(columns, at, records)
            preincrement(position)
    return error or (SUCCESS if root.at_end() else TRAILING_CONTENT)


cdef tuple as_arrays(Column* column, size_t rows):
    column.cells.resize(rows)
    column.kinds.resize(rows)
    cells = np.empty(rows, np.int64 if column.integral else np.float64)
    kinds = np.empty(rows, np.uint8)
    cdef unsigned char[::1] cell_bytes = cells.view(np.uint8), kind_bytes = kinds
    memcpy(&cell_bytes[0], column.cells.data(), rows * sizeof(Cell))
    memcpy(&kind_bytes[0], column.kinds.data(), rows)
    column.cells.clear()
    column.cells.shrink_to_fit()
    texts = [
        PyUnicode_DecodeUTF8(column.texts[k].data(), column.texts[k].size(), NULL)
        for k in range(column.texts.size())
    ]
    return cells, kinds, texts


cdef class Parser:
    """simdjson's working memory, which one thread may use again and again."""

    cdef parser reader


def read(Parser working, const unsigned char[::1] padded, paths, integral, str bare):
    """`(counts, columns)` for the JSON in `padded`, whose last `PADDING` bytes are spare.

    A path is a tuple: the key of a list of records in the document, then a key or position for
    each step into a record. Its parent must come before it. A document that is itself a list
    counts as the list `bare`. `counts` gives the length of each list that is there, and `columns`
    gives `(cells, kinds, texts)` for each path that some record has. A record that is no object
    lands in the column of its list. Raises ValueError if this is no JSON list or object.
    """
    cdef vector[Column] columns
    cdef int at, error
    columns.resize(len(paths) + 1)
    columns[0].last_member = columns[0].next_member = 0
    positions = {(): 0}
    for at, path in enumerate(paths, 1):
        positions[path] = at
        columns[at].integral, columns[at].records = path in integral, -1
        columns[at].last_member = columns[at].next_member = 0
        if isinstance(path[len(path) - 1], int):
            columns[positions[path[: len(path) - 1]]].items.push_back(at)
        else:
            columns[at].key = path[len(path) - 1].encode()
            columns[positions[path[: len(path) - 1]]].members.push_back(at)
    at = positions[(bare,)]
    with nogil:
        error = read_document(
            working.reader, columns.data(), at,
            <const char*>&padded[0], padded.shape[0] - SIMDJSON_PADDING,
        )
    if error:
        raise (MemoryError if error == MEMALLOC else ValueError)(
            error_message(<error_code>error).decode()
        )
    counts = {
        path[0]: columns[at].records for path, at in positions.items()
        if len(path) == 1 and columns[at].records >= 0
    }
    return counts, {
        path: as_arrays(&columns[at], counts[path[0]]) for path, at in positions.items()
        if not columns[at].kinds.empty()
    }
