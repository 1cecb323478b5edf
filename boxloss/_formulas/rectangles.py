"""Rotated rectangles. Their intersection is exact, with no branch, loop or sort."""

from collections.abc import Sequence
from typing import NamedTuple

from .._graph.nodes import (
    EPSILON,
    Node,
    maximum,
    minimum,
    stop_gradient,
    where,
    with_gradient_of,
)
from .geometry import Box, touches

_HUGE = 2.0**60  # stands for 1 / 0, where it only has to lose every minimum


class Rectangle(NamedTuple):
    """Its width lies along (cos, sin)."""

    x: Node
    y: Node
    width: Node
    height: Node
    cos: Node
    sin: Node

    @property
    def area(self) -> Node:
        return self.width * self.height

    def reach(self, cos: Node, sin: Node) -> tuple[Node, Node]:
        """Half the sides of its upright hull, were it turned by that angle."""
        c, s, half_width, half_height = abs(cos), abs(sin), self.width / 2, self.height / 2
        return c * half_width + s * half_height, s * half_width + c * half_height

    def hull(self, slack: Node | float = 0) -> Box:
        across, down = self.reach(self.cos, self.sin)
        across, down = (
            own + slack * (abs(at) + own) for own, at in ((across, self.x), (down, self.y))
        )
        return Box(self.x - across, self.y - down, self.x + across, self.y + down)

    def bounds(self) -> Box:
        """A hull that rounding cannot make too small."""
        return self.hull(4 * EPSILON)

    def corners(self) -> list[Node]:
        points = []
        for along, across in ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)):
            u, v = self.width * along, self.height * across
            points += [
                self.x + (u * self.cos - v * self.sin),
                self.y + (u * self.sin + v * self.cos),
            ]
        return points


def seen_from(a: Rectangle, b: Rectangle) -> Rectangle:
    """`b` in the frame of `a`. Equal angles give a cosine of exactly 1."""
    dx, dy, dcos, dsin = b.x - a.x, b.y - a.y, b.cos - a.cos, b.sin - a.sin
    return b._replace(
        x=a.cos * dx + a.sin * dy,
        y=a.cos * dy - a.sin * dx,
        cos=1 + (a.cos * dcos + a.sin * dsin),
        sin=a.cos * dsin - a.sin * dcos,
    )


def enclosing_sides(a: Rectangle, b: Rectangle) -> tuple[Node, Node]:
    """Of the box around both that is upright in the frame of `b`, the target."""
    own = seen_from(b, a)
    axes = zip(
        (own.x, own.y), own.reach(own.cos, own.sin), (b.width / 2, b.height / 2), strict=True
    )
    width, height = (
        maximum(at + reach, half) - minimum(at - reach, -half) for at, reach, half in axes
    )
    return width, height


class _Window(NamedTuple):
    """On one axis, the part of a hull that lies inside the other rectangle."""

    ahead: Node  # how far it runs from the hull's centre, each way
    behind: Node
    cut_ahead: Node
    cut_behind: Node
    length: Node
    pull: Node  # by how much the two ends differ in being the hull's own

    @classmethod
    def of(cls, reach: Node, side: Node, centre: Node) -> "_Window":
        limits = side / 2 - centre, side / 2 + centre
        ahead, behind = (minimum(reach, limit) for limit in limits)
        cuts = reach - ahead, reach - behind
        length = where(minimum(*cuts) > 0, side, maximum(ahead + behind, 0))
        owned = [where(reach < limit, 1, where(reach == limit, 0.5, 0)) for limit in limits]
        return cls(ahead, behind, *cuts, length, owned[0] - owned[1])


def _corner(edge: Node, limits: Sequence[Node]) -> Node:
    """Of a hull's empty corner, the area within the window, over cos·sin."""
    edge = maximum(edge, 0)
    first, second = minimum(edge, limits[0]), minimum(edge, limits[1])
    cut = maximum(first - (edge - second), 0)
    return first * second - cut * cut / 2


def intersection(a: Rectangle, b: Rectangle) -> Node:
    """In the frame of `a`: the part of `b`'s hull inside `a`, less the hull's empty corners."""
    own = seen_from(a, b)
    c, s, tilt = abs(own.cos), abs(own.sin), own.cos * own.sin
    over_c, over_s = (1 / maximum(x, 1 / _HUGE) for x in (c, s))
    across, down = own.reach(own.cos, own.sin)
    x = _Window.of(across, a.width, own.x)
    y = _Window.of(down, a.height, where(tilt < 0, -own.y, own.y))  # mirrored, to one slant

    # What is left of each edge of `b`, and the window's sides measured along it.
    long_limits, short_limits = (
        (x.length * over_c, y.length * over_s),
        (x.length * over_s, y.length * over_c),
    )
    edges = (
        (b.width - x.cut_ahead * over_c - y.cut_behind * over_s, long_limits),
        (b.width - x.cut_behind * over_c - y.cut_ahead * over_s, long_limits),
        (b.height - x.cut_ahead * over_s - y.cut_ahead * over_c, short_limits),
        (b.height - x.cut_behind * over_s - y.cut_behind * over_c, short_limits),
    )
    first, second, third, fourth = (_corner(*edge) for edge in edges)
    window = x.length * y.length
    area = window - c * s * ((first + second) + (third + fourth))

    # Between parallel edges the corners vanish, and the angle's gradient would with them.
    torque = (y.pull * (x.ahead**2 - x.behind**2) - x.pull * (y.ahead**2 - y.behind**2)) / 2
    turn = stop_gradient(own.cos) * own.sin - stop_gradient(own.sin) * own.cos
    stand_in = area + where((tilt == 0) & (window > 0), stop_gradient(torque) * turn, 0)

    meet = touches(a.bounds(), b.bounds())
    meet &= maximum(edges[0][0], edges[1][0]) < long_limits[0] + long_limits[1]
    meet &= maximum(edges[2][0], edges[3][0]) < short_limits[0] + short_limits[1]
    clamped = minimum(maximum(area, 0), minimum(a.area, b.area))
    return where(meet, with_gradient_of(clamped, stand_in), 0)
