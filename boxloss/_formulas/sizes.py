"""Measure boxes that are given by a place and a size, without rounding them to corners.

Far from the origin, place + size rounds the size away, and a small box would score 0 with itself.
The CPU engines see the values, and widen such boxes. A device must not wait to look, so there the
lengths that formulas are made of are exchanged for ones that subtract the places first.
"""

from collections.abc import Callable
from typing import NamedTuple

from .._graph.nodes import Node, Value, maximum, minimum, with_gradient_of
from .formats import FORMATS, Span, repaired
from .geometries import Quantities
from .geometry import Box, enclosing, shared_sides
from .kinds import ROW_A, ROW_B, A, B


class _Offsets(NamedTuple):
    """On one axis, how two boxes lie."""

    low: Node  # the first one's edge, less the second one's
    high: Node
    overlap: Node  # their shared length, unless one holds the other


def _by_edges(p: Span, q: Span) -> _Offsets:
    apart = p.low - q.low
    return _Offsets(apart, apart + (p.size - q.size), minimum(p.size + apart, q.size - apart))


def _by_centers(p: Span, q: Span) -> _Offsets:
    apart, margin = p.center - q.center, p.size / 2 - q.size / 2
    return _Offsets(apart - margin, apart + margin, p.size / 2 - abs(apart) + q.size / 2)


_OFFSETS: dict[str, Callable[[Span, Span], _Offsets]] = {"xywh": _by_edges, "cxcywh": _by_centers}


def _span(given: Span, policy: Value) -> Span:
    span = repaired(given, policy)
    # NaN in the place or the size must reach the area, as it does through corners.
    zero_or_nan = given.high - given.high
    return span._replace(size=with_gradient_of(span.size + zero_or_nan, span.high - span.low))


def _of_pair(a: Box, b: Box, first: list[Span], second: list[Span], fmt: str) -> Quantities:
    hull = enclosing(a, b)
    exchanged: Quantities = {}
    for axis, (p, q) in enumerate(zip(first, second, strict=True)):
        offsets = _OFFSETS[fmt](p, q)
        shared = minimum(minimum(offsets.overlap, p.size), q.size)
        # Gradients go to the same edges as between corners, ties included.
        lows = with_gradient_of(offsets.low, p.low), with_gradient_of(0, q.low)
        highs = with_gradient_of(offsets.high, p.high), with_gradient_of(0, q.high)
        exchanged |= {
            (a.width, a.height)[axis]: p.size,
            a[axis] - b[axis]: with_gradient_of(offsets.low, p.low - q.low),
            a[axis + 2] - b[axis + 2]: with_gradient_of(offsets.high, p.high - q.high),
            shared_sides(a, b)[axis]: with_gradient_of(shared, minimum(*highs) - maximum(*lows)),
            (hull.width, hull.height)[axis]: with_gradient_of(
                p.size + q.size - shared, maximum(*highs) - minimum(*lows)
            ),
        }
    return exchanged


def exact_lengths(fmt: str, policy: Value) -> Quantities:
    """From lengths between the corners of `A` and `B` to the same ones of rows in `fmt`."""
    if fmt not in _OFFSETS:
        return {}
    first, second = (
        [_span(given, policy) for given in FORMATS[fmt].spans(row)] for row in (ROW_A, ROW_B)
    )
    return _of_pair(B, A, second, first, fmt) | _of_pair(A, B, first, second, fmt)
