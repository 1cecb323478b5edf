"""Upright box formats, the repair of inverted boxes, and what makes a box acceptable."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from .._graph.nodes import FARTHEST, Node, Value, maximum, minimum, where, with_gradient_of
from .geometry import Box

POLICIES = ("raise", "empty", "reorder")  # kernels take the position as a run-time parameter


class Span(NamedTuple):
    """One axis of a box. Holding all four lets a conversion copy what both formats store."""

    low: Node
    high: Node
    size: Node
    center: Node


def _between(low: Node, high: Node) -> Span:
    return Span(low, high, high - low, (low + high) / 2)


def _from_edge(low: Node, size: Node) -> Span:
    return Span(low, low + size, size, low + size / 2)


def _from_center(center: Node, size: Node) -> Span:
    return Span(center - size / 2, center + size / 2, size, center)


class Format(NamedTuple):
    """How a format stores one axis, in columns 0 and 2 for x and 1 and 3 for y."""

    read: Callable[[Node, Node], Span]
    write: Callable[[Span], tuple[Node, Node]]
    y_first: bool = False

    def spans(self, values: Sequence[Node]) -> tuple[Span, Span]:
        first, second = self.read(values[0], values[2]), self.read(values[1], values[3])
        return (second, first) if self.y_first else (first, second)

    def values(self, x: Span, y: Span) -> list[Node]:
        first, second = map(self.write, (y, x) if self.y_first else (x, y))
        return [first[0], second[0], first[1], second[1]]


FORMATS = {
    "xyxy": Format(_between, lambda s: (s.low, s.high)),
    "xywh": Format(_from_edge, lambda s: (s.low, s.size)),
    "cxcywh": Format(_from_center, lambda s: (s.center, s.size)),
    "yxyx": Format(_between, lambda s: (s.low, s.high), y_first=True),
    "xyxy_inclusive": Format(lambda a, b: _between(a, b + 1), lambda s: (s.low, s.high - 1)),
    "ltrb": Format(lambda a, b: _between(-a, b), lambda s: (-s.low, s.high)),
}
SIZED_FORMATS = ("xywh", "cxcywh")
SIZE_TOLERANCE = 2.0**-11  # the share of a size that rounding to corners may change
# "ltrb" measures from a point that only the two boxes of one row share.
PLACED_FORMATS = tuple(name for name in FORMATS if name != "ltrb")


def repaired(span: Span, policy: Value) -> Span:
    """Empty or reorder an inverted span. A valid one keeps its values and its gradient."""
    inverted, reorder = span.size < 0, policy == POLICIES.index("reorder")
    low = with_gradient_of(minimum(span.low, span.high), where(inverted, span.high, span.low))
    high = with_gradient_of(maximum(span.high, span.low), where(inverted, span.low, span.high))
    return Span(
        where(reorder, low, span.low),
        high,
        where(reorder, abs(span.size), maximum(span.size, 0)),
        where(reorder, span.center, where(inverted, span.low, span.center)),
    )


def corners(values: Sequence[Node], fmt: str, policy: Value) -> Box:
    x, y = (repaired(span, policy) for span in FORMATS[fmt].spans(values))
    return Box(x.low, y.low, x.high, y.high)


def in_range(values: Sequence[Node]) -> Node:
    """False for NaN, infinity and coordinates too large to square."""
    return reduce(operator.and_, (abs(value) <= FARTHEST for value in values))


def is_valid(box: Box) -> Node:
    """In range and not inverted."""
    ordered = (box.x1 <= box.x2) & (box.y1 <= box.y2)
    lowest, highest = minimum(box.x1, box.y1), maximum(box.x2, box.y2)
    return ordered & (lowest >= -FARTHEST) & (highest <= FARTHEST)
