"""Quadrilaterals that do not cross themselves: convex or not, in either winding."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._graph.nodes import (
    EPSILON,
    Node,
    fraction,
    maximum,
    minimum,
    sqrt,
    where,
    with_gradient_of,
)
from .geometry import Box, touches
from .rectangles import Rectangle

_SHEAR = 0.3819660112501051  # the slope of no edge that anyone draws


def _total(terms: Iterable[Node]) -> Node:
    return functools.reduce(operator.add, terms)


class Quadrilateral(NamedTuple):
    xs: Sequence[Node]
    ys: Sequence[Node]

    @classmethod
    def of(cls, row: Sequence[Node]) -> "Quadrilateral":
        return cls(row[0:8:2], row[1:8:2])

    def corners(self) -> list[Node]:
        return [value for point in zip(*self, strict=True) for value in point]

    def step(self, start: int, end: int) -> tuple[Node, Node]:
        return self.xs[end % 4] - self.xs[start % 4], self.ys[end % 4] - self.ys[start % 4]

    @property
    def area(self) -> Node:
        (ax, ay), (bx, by) = self.step(0, 2), self.step(1, 3)
        return abs(ax * by - ay * bx) / 2

    def hull(self) -> Box:
        return Box(*(functools.reduce(pick, own) for pick in (minimum, maximum) for own in self))

    def turns(self) -> list[Node]:
        """At each corner: 1 for a turn one way, -1 for the other, and 0 within rounding."""
        signs = []
        for k in range(4):
            (ax, ay), (bx, by) = self.step(k - 1, k), self.step(k, k + 1)
            turn, noise = ax * by - ay * bx, 8 * EPSILON * (abs(ax * by) + abs(ay * bx))
            signs.append(where(turn > noise, 1, where(turn < -noise, -1, 0)))
        return signs

    def crosses_itself(self) -> Node:
        """A bow tie turns twice each way."""
        turns = self.turns()
        return (_total(turns) == 0) & (_total(map(abs, turns)) == 4)

    def untangled(self) -> "Quadrilateral":
        turns, crosses = self.turns(), self.crosses_itself()
        early, late = crosses & (turns[1] == turns[2]), crosses & (turns[2] == turns[3])
        return Quadrilateral(
            *(
                [p, where(early, r, q), where(early, q, where(late, s, r)), where(late, r, s)]
                for p, q, r, s in self
            )
        )

    def emptied(self) -> "Quadrilateral":
        crosses = self.crosses_itself()
        return Quadrilateral(
            *([own[0], *(where(crosses, own[0], x) for x in own[1:])] for own in self)
        )

    def _rectangle_along(self, start: int, end: int) -> Rectangle:
        dx, dy = self.step(start, end)
        length = sqrt(dx * dx + dy * dy)
        cos, sin = where(length > 0, dx / length, 1), dy / length
        steps = [self.step(0, k) for k in range(4)]
        u1, v1, u2, v2 = Quadrilateral(
            [cos * x + sin * y for x, y in steps], [cos * y - sin * x for x, y in steps]
        ).hull()
        u, v = (u1 + u2) / 2, (v1 + v2) / 2
        x, y = self.xs[0] + (u * cos - v * sin), self.ys[0] + (u * sin + v * cos)
        return Rectangle(x, y, u2 - u1, v2 - v1, cos, sin)

    def least_rectangle(self) -> Rectangle:
        """It lies along an edge or a diagonal. A rectangle keeps its first edge as its width."""
        best = self._rectangle_along(0, 1)
        for ends in ((1, 2), (2, 3), (3, 0), (0, 2), (1, 3)):
            other = self._rectangle_along(*ends)
            is_less = other.area < best.area * (1 - sqrt(EPSILON))
            best = Rectangle(*(where(is_less, *pair) for pair in zip(other, best, strict=True)))
        return best


class _Edge(NamedTuple):
    """As a line over x."""

    left: Node
    right: Node
    start: Node  # its y at `left`
    slope: Node
    direction: Node

    @classmethod
    def of(cls, shape: Quadrilateral, k: int) -> "_Edge":
        (dx, dy), end = shape.step(k, k + 1), (k + 1) % 4
        ends = shape.xs[k], shape.xs[end]
        start = where(dx > 0, shape.ys[k], shape.ys[end])
        return cls(minimum(*ends), maximum(*ends), start, dy / dx, where(dx > 0, 1, -1))


def _area_between(f: _Edge, g: _Edge) -> Node:
    """The integral of |f - g| over the run that they share."""
    left, right = maximum(f.left, g.left), minimum(f.right, g.right)
    offset, run = f.start - g.start, right - left
    first, last = (
        offset + (f.slope * (x - f.left) - g.slope * (x - g.left)) for x in (left, right)
    )
    gaps = abs(first) + abs(last)
    return where(run > 0, run * (gaps / 2 + fraction(minimum(first * last, 0), gaps)), 0)


def _signed_sum(a: Quadrilateral, b: Quadrilateral) -> tuple[Node, Node]:
    """The area that both cover, and the size of the terms that cancelled to give it."""
    edges_a, edges_b = ([_Edge.of(shape, k) for k in range(4)] for shape in (a, b))
    areas = [[_area_between(f, g) for g in edges_b] for f in edges_a]
    signed = (
        f.direction * _total(g.direction * area for g, area in zip(edges_b, row, strict=True))
        for f, row in zip(edges_a, areas, strict=True)
    )
    return abs(_total(signed)) / 2, _total(map(_total, areas))


def intersection(a: Quadrilateral, b: Quadrilateral) -> Node:
    area, size = _signed_sum(a, b)
    pairs = zip(a.corners(), b.corners(), strict=True)
    same = functools.reduce(operator.and_, (p == q for p, q in pairs))
    smaller = minimum(a.area, b.area)

    # A vertical edge has no run, and so would get no gradient. A shear keeps areas, and tilts it.
    def sheared(shape: Quadrilateral) -> Quadrilateral:
        ys = [y - b.ys[0] for y in shape.ys]
        return Quadrilateral(
            [x - b.xs[0] + _SHEAR * y for x, y in zip(shape.xs, ys, strict=True)], ys
        )

    value = with_gradient_of(
        where(same, smaller, minimum(area, smaller)), _signed_sum(sheared(a), sheared(b))[0]
    )
    return where(touches(a.hull(), b.hull()) & (same | (area > 4 * EPSILON * size)), value, 0)
