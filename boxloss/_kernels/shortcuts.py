"""Rewrites of a tile's pair loop that change no bit of a good box's result.

That loop is bound by the two units that compare floats, so these take work away from them.
A bad box may get another value, but the kernel reports it, and its result is thrown away.
"""

from .._formulas.geometry import Box, intersection, shared_sides, union
from .._formulas.kinds import A, B
from .._graph.lowering import quotient
from .._graph.nodes import Node, apply, fraction, in_order, maximum, substitute, where
from .._graph.precision import Precision


def _iou_without_a_guard(a: Box, b: Box) -> dict[Node, Node]:
    """A box of no area shares none, so any positive area may stand in for it, once per box."""
    shared = intersection(a, b)
    nonzero_union = where(a.area > 0, a.area, 1) + b.area - shared
    return {fraction(shared, union(a, b)): quotient(shared, nonzero_union)}


def _integer_clamps(a: Box, b: Box) -> dict[Node, Node]:
    """A finite float's bits, read as a signed integer, are negative if it is."""
    return {maximum(side, 0): apply("clamp_by_bits", side) for side in shared_sides(a, b)}


def for_good_boxes(graph: Node, precision: Precision) -> Node:
    """`graph`, of two upright boxes in either order."""
    for a, b in ((A, B), (B, A)):
        unguarded = substitute(graph, _iou_without_a_guard(a, b))
        if union(a, b) not in set(in_order([unguarded])):  # or the union would be summed twice
            graph = unguarded
        if precision.bits == 32:  # few processors have a maximum of 64-bit integers
            graph = substitute(graph, _integer_clamps(a, b))
    return graph
