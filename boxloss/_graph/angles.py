"""Cosine and sine as arithmetic, exact at every quarter turn that the angle's unit can state."""

import math

from .nodes import Node, Value, apply, number, where

# Pi / 2 in three parts. The first two are short enough for their multiples to be exact.
_QUARTER_TURN = (201 / 128, 4.837512969970703125e-4, 7.54978995489188216e-8)
LARGEST_ANGLE = 1e5


def _turned(quarters: Node, rest: Node) -> tuple[Node, Node]:
    cosine, sine = apply("small_cos", rest), apply("small_sin", rest)
    quadrant = quarters - apply("round", quarters / 4) * 4  # from -2 to 2
    is_odd = abs(quadrant) == 1
    sign = where(is_odd, quadrant, 1 - abs(quadrant))
    return sign * where(is_odd, -sine, cosine), sign * where(is_odd, cosine, sine)


def of_radians(angle: Value) -> tuple[Node, Node]:
    rest = number(angle)
    quarters = apply("round", rest * (2 / math.pi))
    for part in _QUARTER_TURN:
        rest = rest - quarters * part
    return _turned(quarters, rest)


def of_degrees(angle: Node) -> tuple[Node, Node]:
    quarters = apply("round", angle * (1 / 90))
    return _turned(quarters, (angle - quarters * 90) * (math.pi / 180))


def cos(angle: Value) -> Node:
    """The cosine, for radians within ±100,000."""
    return of_radians(angle)[0]


def sin(angle: Value) -> Node:
    """The sine, for radians within ±100,000."""
    return of_radians(angle)[1]
