# A binary heap with the least key on top, and among equal keys the least tie.

cdef struct Item:
    double key
    Py_ssize_t tie, payload


cdef inline bint precedes(Item a, Item b) noexcept nogil:
    return a.key < b.key or (a.key == b.key and a.tie < b.tie)


cdef inline void sink(Item* heap, Py_ssize_t size, Py_ssize_t at, Item item) noexcept nogil:
    """Put `item` in the place of entry `at`."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < size:
        child += child + 1 < size and precedes(heap[child + 1], heap[child])
        if not precedes(heap[child], item):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = item


cdef inline void rise(Item* heap, Py_ssize_t at, Item item) noexcept nogil:
    """Add `item` to a heap of `at` entries."""
    while at and precedes(item, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = item
