"""Every `fmt`, upright or not: its geometry, and the way to and from a kernel's rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._graph import angles
from .._graph.nodes import Node, Value, atan2, minimum, number, where
from .._wording import check_choice
from . import formats
from .formats import POLICIES
from .geometries import QUADRILATERAL, RECTANGLE, UPRIGHT, Geometry
from .quadrilaterals import Quadrilateral
from .rectangles import Rectangle


class Angle(NamedTuple):
    """How a format states a rectangle's angle."""

    heading: Callable[[Node], tuple[Node, Node]]
    per_radian: float  # clockwise on a screen


ANGLES = {
    "cxcywh_rad": Angle(angles.of_radians, 1.0),
    "cxcywh_deg": Angle(angles.of_degrees, 180 / math.pi),
    "cxcywh_deg_ccw": Angle(lambda angle: angles.of_degrees(-angle), -180 / math.pi),
}
ROTATED_FORMATS = (*ANGLES, "quad")
GEOMETRY_OF: dict[str, Geometry] = {
    **dict.fromkeys(formats.FORMATS, UPRIGHT),
    **dict.fromkeys(ANGLES, RECTANGLE),
    "quad": QUADRILATERAL,
}
WIDTHS = {fmt: 5 if fmt in ANGLES else own.width for fmt, own in GEOMETRY_OF.items()}


def check_format(what: str, fmt: str) -> str:
    if fmt in ("xywhr", "cxcywhr", "xywha", "cxcywha"):
        raise ValueError(
            f"{fmt!r} means different things in different libraries: pass 'cxcywh_rad' for "
            "Ultralytics and mmrotate, 'cxcywh_deg' for OpenCV and CVAT, or 'cxcywh_deg_ccw' for "
            "torchvision's cxcywhr and detectron2"
        )
    return check_choice(what, fmt, GEOMETRY_OF)


def check_placed(what: str, fmt: str) -> str:
    if fmt == "ltrb":
        raise ValueError(
            '"ltrb" measures from a point that only two aligned boxes share, '
            "so it works in aligned calls and losses alone"
        )
    return check_format(what, fmt)


def check_upright(what: str, fmt: str) -> str:
    return check_choice(what, check_placed(what, fmt), formats.PLACED_FORMATS)


def decoded(values: Sequence[Node], fmt: str, policy: Value) -> list[Node]:
    """A kernel's row. What cannot be reordered, or is not to be, is emptied."""
    reorder = policy == POLICIES.index("reorder")
    if fmt in ANGLES:
        sides = (where(side < 0, where(reorder, -side, 0), side) for side in values[2:4])
        return [*values[:2], *sides, *ANGLES[fmt].heading(values[4])]
    if fmt == "quad":
        shape = Quadrilateral.of(values)
        choices = zip(shape.untangled().corners(), shape.emptied().corners(), strict=True)
        return [where(reorder, *pair) for pair in choices]
    return list(formats.corners(values, fmt, policy))


def in_range(values: Sequence[Node], fmt: str) -> Node:
    if fmt in ANGLES:
        return formats.in_range(values[:4]) & (abs(values[4]) <= angles.LARGEST_ANGLE)
    return formats.in_range(values[: WIDTHS[fmt]])


def acceptable(values: Sequence[Node], fmt: str, policy: Node) -> tuple[Node, Node]:
    """Whether a box is in range, and whether the policy lets its shape pass."""
    lenient, within = policy != POLICIES.index("raise"), in_range(values, fmt)
    if fmt == "quad":
        return within, lenient | ~Quadrilateral.of(values).crosses_itself()
    sides = values[2], values[3]
    if fmt not in ANGLES:
        x, y = formats.FORMATS[fmt].spans(values)
        within, sides = within & formats.in_range([x.low, y.low, x.high, y.high]), (x.size, y.size)
    return within, minimum(*sides) >= where(lenient, -math.inf, 0)


def converted(values: Sequence[Node], source: str, target: str, policy: int) -> list[Node]:
    """To an upright format, a shape gives its hull; to a rectangle, the least one around it.

    `target` may also be "rectangle" for a kernel's rows, or "bounds" for an index's.
    """
    row = decoded(values, source, policy)
    if target == RECTANGLE.name:
        return row
    if target == "bounds":
        return list(GEOMETRY_OF[source].bounds(row))
    shape: Rectangle | Quadrilateral
    if source in formats.FORMATS:
        spans = formats.FORMATS[source].spans(values)
        x, y = (
            spans
            if POLICIES[policy] == "raise"
            else (formats.repaired(own, policy) for own in spans)
        )
        if target in ANGLES:
            return [x.center, y.center, x.size, y.size, number(0)]
        if target == "quad":
            return [x.low, y.low, x.high, y.low, x.high, y.high, x.low, y.high]
        return formats.FORMATS[target].values(x, y)
    shape = Rectangle(*row) if source in ANGLES else Quadrilateral.of(row)
    if target == "quad":
        return shape.corners()
    if target not in ANGLES:
        return converted(shape.hull(), "xyxy", target, POLICIES.index("raise"))
    if isinstance(shape, Rectangle):
        return [*row[:4], values[4] * (ANGLES[target].per_radian / ANGLES[source].per_radian)]
    fitted = shape.least_rectangle()
    return [*fitted[:4], atan2(fitted.sin, fitted.cos) * ANGLES[target].per_radian]
