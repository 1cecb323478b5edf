"""Graphs that do a whole job, from the caller's format on, for back ends that have no drivers."""

from collections.abc import Sequence

from .._graph.nodes import LARGEST, Node, substitute, where
from .._wording import check_choice
from .definition import Definition
from .formats import FORMATS, POLICIES, corners
from .kinds import A, B
from .metrics import overlap_depth


def as_corners(given: Sequence[Node], fmt: str, invalid: str) -> Sequence[Node]:
    """A graph cannot raise, so it empties the inverted boxes that it was not told to reorder."""
    check_choice("invalid", invalid, POLICIES)
    return corners(given, check_choice("fmt", fmt, FORMATS), POLICIES.index(invalid))


def on_given_boxes(definition: Definition, graph: Node, fmt: str, invalid: str) -> Node:
    """`graph`, with its inputs in the caller's format."""
    if not definition.kind.takes_corners:
        return graph
    boxes = (*as_corners(A, fmt, invalid), *as_corners(B, fmt, invalid))
    return substitute(graph, dict(zip((*A, *B), boxes, strict=True)))


def partner_search(definition: Definition) -> tuple[Node, float | None]:
    """The graph whose largest value marks a box's best partner, and the value that it must pass.

    None stands for the dtype's least. Where disjoint boxes score 0, they are no partners.
    """
    if definition.disjoint != "zero":
        return definition.graph, None
    if definition.lower_bound >= 0:
        return definition.graph, 0.0
    return where(overlap_depth(A, B) > 0, definition.graph, -LARGEST), None
