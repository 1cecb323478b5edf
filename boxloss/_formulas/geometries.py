"""Carry a formula from upright boxes to other shapes.

A formula is traced once, on upright corners. Equal expressions are one node, so the quantities
that it is made of (the intersection, a width, the offset of the centres) can be found in its graph
and exchanged for another geometry's. If it then still reads a corner, it has no meaning there.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from .._graph.nodes import Node, in_order, leaf, substitute
from . import geometry, quadrilaterals, rectangles
from .geometry import Box
from .kinds import ROW_A, ROW_B, A, B
from .metrics import overlap_depth
from .quadrilaterals import Quadrilateral
from .rectangles import Rectangle

Quantities = dict[Node, Node]


class Geometry(NamedTuple):
    name: str
    plural: str
    width: int  # of a kernel's rows
    bounds: Callable[[Sequence[Node]], Box]  # what the index holds
    quantities: Callable[[Box, Box, Sequence[Node], Sequence[Node]], Quantities]

    def lift(self, graph: Node) -> Node | None:
        """None if the graph has no meaning here."""
        exchanged = _all_quantities(self)
        probe = substitute(graph, dict.fromkeys(exchanged, leaf("parameter", "")))
        if any(node.op == "input" for node in in_order([probe])):
            return None
        return substitute(graph, exchanged)


@cache
def _all_quantities(own: Geometry) -> Quantities:
    return own.quantities(B, A, ROW_B, ROW_A) | own.quantities(A, B, ROW_A, ROW_B)


def _of_rectangles(a: Box, b: Box, first: Sequence[Node], second: Sequence[Node]) -> Quantities:
    p, q = Rectangle(*first[:6]), Rectangle(*second[:6])
    shared, sides = rectangles.intersection(p, q), rectangles.enclosing_sides(p, q)
    hull = geometry.enclosing(a, b)
    return {
        geometry.intersection(a, b): shared,
        overlap_depth(a, b): shared,
        **dict(zip((a.width, a.height, *geometry.heading(a)), p[2:], strict=True)),
        **dict(zip((hull.width, hull.height), sides, strict=True)),
        **dict(zip(geometry.enclosing_sides(a, b), sides, strict=True)),
        **dict(
            zip(geometry.twice_center_offset(a, b), (2 * (p.x - q.x), 2 * (p.y - q.y)), strict=True)
        ),
    }


def _of_quadrilaterals(a: Box, b: Box, first: Sequence[Node], second: Sequence[Node]) -> Quantities:
    p, q = Quadrilateral.of(first), Quadrilateral.of(second)
    shared = quadrilaterals.intersection(p, q)
    return {geometry.intersection(a, b): shared, overlap_depth(a, b): shared, a.area: p.area}


UPRIGHT = Geometry("xyxy", "upright boxes", 4, lambda row: Box(*row[:4]), lambda *_: {})
RECTANGLE = Geometry(
    "rectangle", "rotated rectangles", 6, lambda row: Rectangle(*row[:6]).bounds(), _of_rectangles
)
QUADRILATERAL = Geometry(
    "quad", "quadrilaterals", 8, lambda row: Quadrilateral.of(row).hull(), _of_quadrilaterals
)
GEOMETRIES = {own.name: own for own in (UPRIGHT, RECTANGLE, QUADRILATERAL)}
