# The part of simdjson's on-demand API that json_records.pyx uses.

from libc.stdint cimport int64_t
from libcpp cimport bool

cdef extern from "<string_view>" namespace "std" nogil:
    cdef cppclass string_view:
        const char* data()
        size_t size()

cdef extern from "simdjson.h" namespace "simdjson" nogil:
    enum error_code:
        SUCCESS
        NUMBER_ERROR
        MEMALLOC
        TRAILING_CONTENT
    const size_t SIMDJSON_PADDING
    const char* error_message(error_code)

    cdef cppclass simdjson_result[T]:
        error_code get(T&)

cdef extern from "simdjson.cpp":
    pass

cdef extern from "simdjson.h" namespace "simdjson::ondemand" nogil:
    cdef enum class json_type:
        array, object, number, string, boolean, null

    cdef cppclass value:
        simdjson_result[json_type] type()
        simdjson_result[Array] get_array()
        simdjson_result[Object] get_object()
        simdjson_result[double] get_double()
        simdjson_result[int64_t] get_int64()
        simdjson_result[bool] get_bool()
        simdjson_result[string_view] get_string(bool allow_replacement)
        simdjson_result[string_view] raw_json()

    cdef cppclass field:
        string_view escaped_key()
        value& value()

    cdef cppclass array_iterator:
        simdjson_result[value] operator*()
        array_iterator& operator++()
        bool operator!=(const array_iterator&)

    cdef cppclass object_iterator:
        simdjson_result[field] operator*()
        object_iterator& operator++()
        bool operator!=(const object_iterator&)

    cdef cppclass Array "simdjson::ondemand::array":
        simdjson_result[array_iterator] begin()

    cdef cppclass Object "simdjson::ondemand::object":
        simdjson_result[object_iterator] begin()

    cdef cppclass document:
        simdjson_result[json_type] type()
        simdjson_result[Array] get_array()
        simdjson_result[Object] get_object()
        bool at_end()

    cdef cppclass parser:
        simdjson_result[document] iterate(const char* json, size_t length, size_t capacity)
