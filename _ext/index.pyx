"""Boxes arranged by group, with a packed R-tree over each group that is worth one."""

import numpy as np

cimport numpy as cnp

from .abi cimport ceil_div, item_size, real
from .rows cimport indices_of, needs_float64

cnp.import_array()

PADDING = <int>FANOUT  # rows past the last box that a whole-leaf read may touch


cdef inline void enclose_typed(const real* boxes, Py_ssize_t n, real* out) noexcept nogil:
    cdef real x1 = boxes[0], y1 = boxes[1], x2 = boxes[2], y2 = boxes[3]
    cdef Py_ssize_t i
    for i in range(1, n):
        x1, y1 = min(x1, boxes[4 * i]), min(y1, boxes[4 * i + 1])
        x2, y2 = max(x2, boxes[4 * i + 2]), max(y2, boxes[4 * i + 3])
    out[0], out[1], out[2], out[3] = x1, y1, x2, y2


cdef void enclose(const void* boxes, Py_ssize_t n, void* out, bint wide) noexcept nogil:
    if wide:
        enclose_typed(<const double*>boxes, n, <double*>out)
    else:
        enclose_typed(<const float*>boxes, n, <float*>out)


cdef void open_tree(Tree* tree, BoxSet boxes, Py_ssize_t group) noexcept nogil:
    tree.levels[0] = boxes.boxes + boxes.starts[group] * boxes.box_bytes
    tree.sizes[0] = boxes.counts[group]
    tree.ids = boxes.ids + boxes.starts[group]
    tree.top = 0
    if boxes.roots == NULL or boxes.roots[group] < 0:
        return
    cdef const char* level = boxes.nodes + boxes.roots[group] * boxes.box_bytes
    while tree.top == 0 or tree.sizes[tree.top] > FANOUT:
        tree.top += 1
        tree.levels[tree.top] = level
        tree.sizes[tree.top] = ceil_div(tree.sizes[tree.top - 1], FANOUT)
        level += tree.sizes[tree.top] * boxes.box_bytes


cdef void measure(const real* boxes, Py_ssize_t n, double* widest, double* tallest) noexcept nogil:
    cdef Py_ssize_t i
    cdef double width = widest[0], height = tallest[0]
    for i in range(n):
        width = max(width, <double>boxes[4 * i + 2] - boxes[4 * i])
        height = max(height, <double>boxes[4 * i + 3] - boxes[4 * i + 1])
    widest[0], tallest[0] = width, height


cdef class BoxSet:
    """Checked corners, the rows of each group together, with the caller's id for each box."""

    def __init__(self, cnp.ndarray padded_boxes, ids, starts, counts, cnp.ndarray shapes=None):
        if shapes is not None:
            self.shape_array, self.shapes = shapes, cnp.PyArray_BYTES(shapes)
            self.shape_bytes = cnp.PyArray_DIM(shapes, 1) * cnp.PyArray_ITEMSIZE(shapes)
        self.box_array, self.id_array = padded_boxes, ids
        self.start_array, self.count_array = starts, counts
        self.boxes, self.ids = cnp.PyArray_BYTES(padded_boxes), indices_of(ids)
        self.starts, self.counts = indices_of(starts), indices_of(counts)
        self.count, self.groups = len(ids), len(starts)
        self.wide = needs_float64(padded_boxes)
        self.box_bytes = 4 * item_size(self.wide)

    def build_trees(self, groups, bint with_sizes):
        """Index `groups`, whose boxes must be in their final order."""
        cdef Py_ssize_t group, node, first
        cdef Tree tree
        cdef int level
        # The levels above n boxes hold under n / 15 nodes, and each may round up by one.
        sizes = self.count_array[groups] // (FANOUT - 1) + MOST_LEVELS
        self.root_array = np.full(self.groups, -1, np.intp)
        self.root_array[groups] = sizes.cumsum() - sizes
        self.node_array = np.zeros((sizes.sum() + PADDING, 4), self.box_array.dtype)
        self.roots, self.nodes = indices_of(self.root_array), cnp.PyArray_BYTES(self.node_array)
        for group in groups.tolist():
            open_tree(&tree, self, group)
            for level in range(tree.top):
                for node in range(tree.sizes[level + 1]):
                    first = node * FANOUT
                    enclose(
                        tree.levels[level] + first * self.box_bytes,
                        min(tree.sizes[level] - first, <Py_ssize_t>FANOUT),
                        <char*>tree.levels[level + 1] + node * self.box_bytes,
                        self.wide,
                    )
            if with_sizes and self.wide:
                measure(<const double*>tree.levels[0], tree.sizes[0], &self.widest, &self.tallest)
            elif with_sizes:
                measure(<const float*>tree.levels[0], tree.sizes[0], &self.widest, &self.tallest)
