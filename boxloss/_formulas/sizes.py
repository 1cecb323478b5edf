"""Keep the sizes of small boxes far from the origin, where place + size rounds the size away.

The CPU engines see the values, and widen such boxes. A device must not wait to look. So there each
corner of such a box carries what rounding took from it, and gets it back wherever a formula
subtracts or compares two corners. Other boxes carry 0, and their results keep their bits.
"""

from collections.abc import Sequence
from functools import cache

from .._graph.nodes import EPSILON, Node, apply, number, rewrite, where
from .definition import Definition
from .formats import SIZE_TOLERANCE, SIZED_FORMATS
from .kinds import ROW_A, ROW_B
from .whole import as_corners

_COMPARISONS = ("less", "less_equal", "equal")
_OPPOSITE = {"min": "max", "max": "min"}


def _rounding_errors(row: Sequence[Node], fmt: str, invalid: str) -> dict[Node, Node]:
    """By corner."""
    corners = as_corners(row, fmt, invalid)
    offsets = as_corners([number(0), number(0), *row[2:]], fmt, invalid)
    errors = {}
    for corner, offset, axis in zip(corners, offsets, (0, 1, 0, 1), strict=True):
        place, size = row[axis], row[axis + 2]
        is_far = abs(place) * EPSILON > abs(size) * SIZE_TOLERANCE
        error = where(is_far, offset - (corner - place), 0)
        errors[corner] = number(0) if corner is place else error
    return errors


def keeping_sizes(
    definition: Definition, roots: Sequence[Node], fmt: str, invalid: str
) -> list[Node]:
    """`roots` come from `on_given_boxes`. Differentiate first, or ties would be shared wrongly."""
    if fmt not in SIZED_FORMATS or not definition.kind.takes_corners:
        return list(roots)
    errors = _rounding_errors(ROW_A, fmt, invalid) | _rounding_errors(ROW_B, fmt, invalid)

    @cache
    def is_edge(node: Node) -> bool:
        """A corner, or a choice between corners."""
        if node in errors:
            return True
        choices = node.args[1:] if node.op == "where" else node.args
        return node.op in ("min", "max", "where") and all(map(is_edge, choices))

    @cache
    def distance(end: Node, start: Node) -> Node:
        """`end - start`, with the choices made after the subtractions."""
        if end not in errors:
            *condition, first, second = end.args
            return apply(end.op, *condition, distance(first, start), distance(second, start))
        if start not in errors:
            *condition, first, second = start.args
            op = _OPPOSITE.get(start.op, start.op)
            return apply(op, *condition, distance(end, first), distance(end, second))
        return (end - start) + (errors[end] - errors[start])

    def restored(node: Node) -> Node:
        if node.op == "with_gradient_of" and node not in errors:
            return node.args[0]  # its work is done, and it could hide an edge
        if node.op not in ("sub", *_COMPARISONS) or not all(map(is_edge, node.args)):
            return node
        length = distance(*node.args)
        return length if node.op == "sub" else apply(node.op, length, 0)

    return rewrite(roots, restored)
