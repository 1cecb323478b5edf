"""The builder's part for rotated boxes. However a source states them, they become four corners."""

from collections.abc import Sequence

import numpy as np

from .._arrays.faults import BadBoxError
from .._arrays.matrices import convert
from .._types import Array
from .._wording import option
from .cells import Cells
from .errors import BadFileError
from .roles import Roles

_MOST_RADIANS = 4 * np.pi


def hulls(quads: Array) -> Array:
    x, y = quads[:, 0::2], quads[:, 1::2]
    return np.column_stack([x.min(axis=1), y.min(axis=1), x.max(axis=1), y.max(axis=1)])


def _as_quads(cells: Cells, boxes: Array, fmt: str) -> Array:
    try:
        return convert(boxes, fmt, "quad")
    except BadBoxError as error:
        raise BadFileError(cells.place(error.index[0]), f"the box {error.problem}") from None


def find_quads(
    cells: Cells, roles: Roles, edges: Sequence[Array], xyxy: Array, stated: str | None
) -> Array | None:
    """None if no box is turned. `stated` is the format of the angles, if anything gives it."""
    if roles.fmt == "quad":
        return _as_quads(cells, np.column_stack(edges).astype(np.float64), "quad")
    if (at := roles.others.get("angle")) is None:
        return None
    angles = cells.optional_numbers(at)
    if not cells.evidence.any("turned", (turned := np.abs(angles) > 0).any()):
        return None
    if stated is None:
        row = int(turned.argmax())
        raise BadFileError(
            cells.place(row),
            f"{cells.header[at].strip()} is {angles[row]:g}, so it holds rotated boxes, but "
            "nothing says how angles are measured. "
            f"Pass {option('layout', 'cxcywh_rad')} for radians "
            "clockwise (Ultralytics, mmrotate), cxcywh_deg for degrees clockwise (OpenCV, CVAT), "
            "or cxcywh_deg_ccw (torchvision, detectron2)",
        )
    if stated == "cxcywh_rad" and np.any(many_turns := np.abs(angles) > _MOST_RADIANS):
        row = int(many_turns.argmax())
        raise BadFileError(
            cells.place(row),
            f"{cells.header[at].strip()} is {angles[row]:g}, which is over two turns in radians. "
            f"If it is in degrees, pass {option('layout', 'cxcywh_deg')}; if not, wrap it",
        )
    centres, sides = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
    return _as_quads(cells, np.column_stack([centres, sides, np.where(turned, angles, 0)]), stated)
