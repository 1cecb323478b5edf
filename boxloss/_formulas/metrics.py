"""Similarities between a prediction `a` and a target `b`. Each one's loss is 1 - metric."""

import math

from .._graph.nodes import (
    Node,
    Value,
    exp,
    fraction,
    maximum,
    minimum,
    sqrt,
    stop_gradient,
    where,
    with_gradient_of,
)
from .geometry import (
    Box,
    center_distance_squared,
    center_offset,
    enclosing,
    enclosing_sides,
    intersection,
    shared_sides,
    union,
)


def iou(a: Box, b: Box) -> Node:
    """Intersection over union."""
    return fraction(intersection(a, b), union(a, b))


def iof(a: Box, b: Box) -> Node:
    """Intersection over the area of `a`."""
    covered = fraction(intersection(a, b), a.area)
    # A box wholly inside is at rest, though ties on shared edges would not cancel.
    return with_gradient_of(covered, where(covered < 1, covered, 1))


def ios(a: Box, b: Box) -> Node:
    """Intersection over the smaller area."""
    return fraction(intersection(a, b), minimum(a.area, b.area))


def giou(a: Box, b: Box) -> Node:
    """Generalised IoU (Rezatofighi et al. 2019)."""
    hull = enclosing(a, b).area
    empty = hull - union(a, b)
    empty = with_gradient_of(maximum(empty, 0), empty)  # negative by rounding alone
    return iou(a, b) - fraction(empty, hull)


def diou(a: Box, b: Box) -> Node:
    """Distance IoU (Zheng et al. 2020)."""
    width, height = enclosing_sides(a, b)
    return iou(a, b) - fraction(center_distance_squared(a, b), width**2 + height**2)


def ciou(a: Box, b: Box, *, gate: Value = -math.inf) -> Node:
    """Complete IoU (Zheng et al. 2020). The aspect term counts only where IoU exceeds `gate`."""
    v = (b.aspect_angle * (2 / math.pi) - a.aspect_angle * (2 / math.pi)) ** 2
    alpha = where(iou(a, b) > gate, fraction(v, 1 - iou(a, b) + v), 0)
    return diou(a, b) - stop_gradient(alpha) * v


def eiou(a: Box, b: Box) -> Node:
    """Efficient IoU (Zhang et al. 2021)."""
    width, height = enclosing_sides(a, b)
    width_term = fraction(a.width - b.width, width) ** 2
    height_term = fraction(a.height - b.height, height) ** 2
    return diou(a, b) - width_term - height_term


def siou(a: Box, b: Box, *, theta: Value = 4.0) -> Node:
    """SCYLLA IoU, with its angle, distance and shape costs."""

    def shape_cost(side_a: Node, side_b: Node) -> Node:
        return (1 - exp(-fraction(abs(side_a - side_b), maximum(side_a, side_b)))) ** theta

    width, height = enclosing_sides(a, b)
    dx, dy = center_offset(a, b)
    rate = fraction(abs(dx * dy), center_distance_squared(a, b)) * 2 - 2
    along_x, along_y = fraction(dx, width) ** 2, fraction(dy, height) ** 2
    distance = 2 - exp(rate * along_x) - exp(rate * along_y)
    shape = shape_cost(a.width, b.width) + shape_cost(a.height, b.height)
    return iou(a, b) - (distance + shape) / 2


def mpdiou(a: Box, b: Box, *, image_width: Value, image_height: Value) -> Node:
    """IoU less the squared distances between like corners, over the image's squared diagonal."""
    top_left = (a.x1 - b.x1) ** 2 + (a.y1 - b.y1) ** 2
    bottom_right = (a.x2 - b.x2) ** 2 + (a.y2 - b.y2) ** 2
    return iou(a, b) - (top_left + bottom_right) / (image_width**2 + image_height**2)


def nwd(a: Box, b: Box, *, k: Value = 12.8) -> Node:
    """Normalised Wasserstein distance between the boxes seen as Gaussians; `k` is in pixels."""
    sides = ((a.width - b.width) ** 2 + (a.height - b.height) ** 2) / 4
    return exp(sqrt(center_distance_squared(a, b) + sides) / -k)


def overlap_depth(a: Box, b: Box) -> Node:
    """Positive exactly where the intersection is, even if its area would underflow."""
    return minimum(*shared_sides(a, b))
