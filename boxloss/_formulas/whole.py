"""Graphs that do a whole job, from the caller's format on, for back ends that have no drivers."""

from collections.abc import Sequence

from .._graph.nodes import LARGEST, Node, substitute, where
from .._graph.precision import Precision
from .._wording import check_choice
from .definition import Definition
from .encodings import check_format, decoded
from .formats import POLICIES
from .kinds import ROW_A, ROW_B, A, B
from .metrics import overlap_depth


def as_corners(given: Sequence[Node], fmt: str, invalid: str) -> Sequence[Node]:
    """A graph cannot raise, so it empties the inverted boxes that it was not told to reorder."""
    check_choice("invalid", invalid, POLICIES)
    return decoded(given, check_format("fmt", fmt), POLICIES.index(invalid))


def on_given_boxes(definition: Definition, graph: Node, fmt: str, invalid: str) -> Node:
    """`graph`, with its inputs in the caller's format."""
    if not definition.kind.takes_corners:
        return graph
    rows = (zip(row, as_corners(row, fmt, invalid), strict=False) for row in (ROW_A, ROW_B))
    return substitute(graph, {number: given for row in rows for number, given in row})


def partner_search(definition: Definition) -> tuple[Node, float | None]:
    """The graph whose largest value marks a box's best partner, and the value that it must pass.

    None stands for the dtype's least. Where disjoint boxes score 0, they are no partners.
    """
    if definition.disjoint != "zero":
        return definition.graph, None
    if definition.lower_bound >= 0:
        return definition.graph, 0.0
    return where(definition.lift(overlap_depth(A, B)) > 0, definition.graph, -LARGEST), None


def partner_floor(definition: Definition, precision: Precision) -> float:
    """What a pair must score more than, to be partners."""
    floor = partner_search(definition)[1]
    return -precision.largest if floor is None else floor
