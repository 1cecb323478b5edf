cdef enum:
    FANOUT = 16     # boxes in a leaf, and children of a node
    MOST_LEVELS = 9


cdef class BoxSet:
    cdef readonly object box_array, id_array
    cdef object start_array, count_array, node_array, root_array
    cdef char* boxes
    cdef Py_ssize_t* ids
    cdef const Py_ssize_t* starts
    cdef const Py_ssize_t* counts
    cdef readonly Py_ssize_t count, groups
    cdef readonly bint wide
    cdef Py_ssize_t box_bytes
    # For rotated boxes, `boxes` holds only hulls, and this has the kernel's rows, by id.
    cdef object shape_array
    cdef const char* shapes
    cdef Py_ssize_t shape_bytes
    cdef char* nodes
    cdef const Py_ssize_t* roots  # NULL, or for each group its place in `nodes`, or -1
    cdef double widest, tallest   # among the boxes under trees


# Level 0 is a group's boxes. Entry k of each higher level bounds entries 16k to 16k + 15 below.
cdef struct Tree:
    const char* levels[MOST_LEVELS]
    Py_ssize_t sizes[MOST_LEVELS]
    const Py_ssize_t* ids
    int top  # 0 if the group has no index


cdef void open_tree(Tree* tree, BoxSet boxes, Py_ssize_t group) noexcept nogil
cdef void enclose(const void* boxes, Py_ssize_t n, void* out, bint wide) noexcept nogil
