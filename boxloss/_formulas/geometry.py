"""The box that formulas receive, and the quantities they share."""

from typing import NamedTuple

from .._graph.nodes import Node, apply, maximum, minimum, with_gradient_of


class Box(NamedTuple):
    """A traced box: its corners, whatever format the caller used."""

    x1: Node
    y1: Node
    x2: Node
    y2: Node

    @property
    def width(self) -> Node:
        return self.x2 - self.x1

    @property
    def height(self) -> Node:
        return self.y2 - self.y1

    @property
    def area(self) -> Node:
        return self.width * self.height

    @property
    def diagonal_squared(self) -> Node:
        return self.width**2 + self.height**2

    @property
    def aspect_angle(self) -> Node:
        """atan2(width, height)."""
        return apply("first_quadrant_atan2", self.width, self.height)


def shared_sides(a: Box, b: Box) -> tuple[Node, Node]:
    """The width and height of the intersection; a negative side is a gap."""
    return minimum(a.x2, b.x2) - maximum(a.x1, b.x1), minimum(a.y2, b.y2) - maximum(a.y1, b.y1)


def touches(a: Box, b: Box) -> Node:
    return (a.x1 <= b.x2) & (b.x1 <= a.x2) & (a.y1 <= b.y2) & (b.y1 <= a.y2)


def heading(box: Box) -> tuple[Node, Node]:
    """The cosine and sine of the angle along which its width lies: 1 and 0 if it is upright."""
    return apply("cos_of_box", box.x1), apply("sin_of_box", box.x1)


def intersection(a: Box, b: Box) -> Node:
    """The area that both boxes cover."""
    width, height = shared_sides(a, b)
    return maximum(width, 0) * maximum(height, 0)


def union(a: Box, b: Box) -> Node:
    """The area that either box covers."""
    return a.area + b.area - intersection(a, b)


def enclosing(a: Box, b: Box) -> Box:
    """The smallest box around both."""
    return Box(minimum(a.x1, b.x1), minimum(a.y1, b.y1), maximum(a.x2, b.x2), maximum(a.y2, b.y2))


def enclosing_sides(a: Box, b: Box) -> tuple[Node, Node]:
    """The enclosing box's width and height, to rounding, in fewer steps a pair beside an IoU."""
    hull, (width, height) = enclosing(a, b), shared_sides(a, b)
    # Differentiated as written, an inner edge would get two terms that only nearly cancel.
    return (
        with_gradient_of(a.width + b.width - width, hull.width),
        with_gradient_of(a.height + b.height - height, hull.height),
    )


def twice_center_offset(a: Box, b: Box) -> tuple[Node, Node]:
    # Subtracting first keeps the precision of boxes far from the origin.
    return (a.x1 - b.x1) + (a.x2 - b.x2), (a.y1 - b.y1) + (a.y2 - b.y2)


def center_offset(a: Box, b: Box) -> tuple[Node, Node]:
    """The centre of `a` less the centre of `b`, as (dx, dy)."""
    dx, dy = twice_center_offset(a, b)
    return dx / 2, dy / 2


def center_distance_squared(a: Box, b: Box) -> Node:
    """The squared distance between the centres."""
    dx, dy = twice_center_offset(a, b)
    return (dx**2 + dy**2) / 4
