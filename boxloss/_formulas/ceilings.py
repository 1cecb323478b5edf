"""Upper bounds on `metric(a, b)` over every box `b` inside `region`.

They let a search skip a part of the index although its boxes do not score 0. Each is loosened by
far more than rounding can move the metric, so that skipping never changes a result.
"""

from .._graph.nodes import TINY, Node, Value, exp, fraction, leaf, maximum, minimum, sqrt, where
from .geometry import Box, enclosing, shared_sides

# The largest sides of any indexed box. The search passes them after the formula's parameters.
SCENE_PARAMETERS = ("widest", "tallest")
_WIDEST, _TALLEST = (leaf("parameter", name) for name in SCENE_PARAMETERS)
_SLACK = 1e-5


def _gaps(a: Box, region: Box) -> tuple[Node, Node]:
    width, height = shared_sides(a, region)
    return maximum(-width, 0), maximum(-height, 0)


def _if_apart(a: Box, region: Box, bound: Node) -> Node:
    gap_x, gap_y = _gaps(a, region)
    return where(gap_x + gap_y > 0, bound, 1) + _SLACK


def giou(a: Box, region: Box) -> Node:
    """Each gap is an empty strip right across the enclosing box."""
    gap_x, gap_y = _gaps(a, region)
    hull = enclosing(a, region)
    width = minimum(hull.width, a.width + gap_x + _WIDEST)
    height = minimum(hull.height, a.height + gap_y + _TALLEST)
    filled = (1 - fraction(gap_x, width)) * (1 - fraction(gap_y, height))
    has_area = (a.width + gap_x) * (a.height + gap_y) > TINY  # boxes on one line score 0
    return _if_apart(a, region, where(has_area, filled - 1, 0))


def diou(a: Box, region: Box, **_: Value) -> Node:
    """The centres are at least the gaps apart. CIoU and EIoU never exceed DIoU."""
    gap_x, gap_y = _gaps(a, region)
    distance = gap_x**2 + gap_y**2
    both_boxes = sqrt((a.width + _WIDEST) ** 2 + (a.height + _TALLEST) ** 2)
    diagonal = minimum(enclosing(a, region).diagonal_squared, (sqrt(distance) + both_boxes) ** 2)
    penalty = fraction(distance, diagonal)
    bound = _if_apart(a, region, where(distance > TINY, -penalty, 0))
    return where((both_boxes == 0) & (distance > TINY), -1, bound)  # points apart score just that


def mpdiou(a: Box, region: Box, *, image_width: Value, image_height: Value) -> Node:
    """Both pairs of corners are at least the gaps apart."""
    gap_x, gap_y = _gaps(a, region)
    penalty = (gap_x**2 + gap_y**2) * 2 / (image_width**2 + image_height**2)
    return _if_apart(a, region, penalty * (_SLACK - 1))


def nwd(a: Box, region: Box, *, k: Value) -> Node:
    """The centres are at least the gaps apart."""
    gap_x, gap_y = _gaps(a, region)
    return exp(sqrt(gap_x**2 + gap_y**2) / k * (_SLACK - 1)) * (1 + _SLACK)
