"""YOLO rows: a class; a box, a polygon, or a box and keypoints; and perhaps a confidence."""

from typing import Any

import numpy as np

from ..._formulas.column_names import CORNERS, EDGES
from ..._types import Array, Indices
from ..._wording import option
from ..cells import Cells
from ..errors import BadFileError
from ..raw import Columns, Evidence, Facts, RawTable, Request
from .grid import Grid, count_numbers

_FACTS = Facts("yolo", numbered_classes=True)
_ENOUGH_ROWS = 10  # for keypoints that lie in their boxes to be no accident


def _table(source: str, columns: dict[str, Any], place: Any) -> RawTable:
    return RawTable(
        source,
        Columns.of(columns, place),
        untyped=True,
        laid_out=True,
        normalized=True,
        facts=_FACTS,
    )


def without_boxes(source: str) -> RawTable:
    return _table(source, dict.fromkeys(EDGES["xyxy"], np.empty(0)), str)


def _numbers(source: str, grid: Grid, request: Request) -> Array:
    """Every word."""

    def place(word: int) -> str:
        row = word % grid.step if grid.step > 1 else np.searchsorted(grid.starts, word, "right") - 1
        return grid.place(int(row))

    words = Columns(["a value"], [grid.words], place)
    return Cells(
        words, RawTable(source, words, separator=" "), request.decimal, Evidence()
    ).numbers([0])[0]


def _share_inside_image(cx: Array, cy: Array, w: Array, h: Array) -> float:
    reach = np.maximum(np.abs(cx - 0.5) + w / 2, np.abs(cy - 0.5) + h / 2)
    return float(np.mean((reach < 0.55) & (np.minimum(w, h) > -0.01)))


def _are_boxes(columns: list[Array]) -> bool:
    """Whether the numbers are boxes inside the image as YOLO lays them out, and in no other way."""
    if len(columns) == 5:
        score_could_be_first = _share_inside_image(*columns[1:]) > 0.9
        if score_could_be_first or (np.abs(columns[4] - 0.5) > 0.5).any():  # or a track's id
            return False
    return _share_inside_image(*columns[:4]) > 0.9


def _keypoints(source: str, columns: list[Array]) -> tuple[int, int] | None:
    """How many keypoints rows of one width have, and how many numbers each. None for polygons."""
    (cx, cy, w, h), rest = columns[:4], columns[4:]
    if len(rest) % 3 == 0 and all(np.isin(flags, (0, 1, 2)).all() for flags in rest[2::3]):
        return len(rest) // 3, 3
    for size in sorted((3, 2), key=lambda size: len(rest) % size):  # first with no confidence
        count = len(rest) // size
        if not count or len(rest) % size > 1 or _share_inside_image(cx, cy, w, h) <= 0.9:
            continue
        x, y = (np.array(rest[axis::size][:count]) for axis in range(2))
        inside = (np.abs(x - cx) <= 0.55 * w) & (np.abs(y - cy) <= 0.55 * h) | (x == 0) & (y == 0)
        if inside.mean() > 0.9 and len(cx) >= _ENOUGH_ROWS:
            return count, size
        if inside.mean() > 0.9:
            raise BadFileError(
                source,
                "its rows could be polygons, or boxes with keypoints; give the layout option: "
                f"{option('layout', 'yolo-segment')} or yolo-pose",
            )
    return None


def _are_rectangles(x: Array, y: Array) -> Array:
    """Parallelograms, as normalising x and y apart shears a turned rectangle."""
    return np.asarray(np.hypot(x[0] + x[2] - x[1] - x[3], y[0] + y[2] - y[1] - y[3]) < 1e-3)


def _are_oriented(columns: list[Array]) -> bool:
    """Rows of exactly four corners are YOLO-OBB's, unless they are upright or a lone polygon."""
    x, y = np.array(columns[0:8:2]), np.array(columns[1:8:2])
    level = np.minimum(np.abs(x - np.roll(x, 1, 0)), np.abs(y - np.roll(y, 1, 0))) < 1e-5
    turned = ~level.all(axis=0)
    return bool(turned.any() and (len(turned) > 1 or _are_rectangles(x, y).all()))


def _polygons(grid: Grid, values: Array) -> dict[str, Array]:
    """Each polygon's enclosing box. Rows of five or six are boxes among them."""
    counts = (grid.widths - 1) // 2
    firsts: Indices = counts.cumsum() - counts
    points = (np.arange(counts.sum()) - firsts.repeat(counts)) * 2 * grid.step + grid.starts.repeat(
        counts
    )
    edges = {}
    for axis, (low, high) in enumerate((("x1", "x2"), ("y1", "y2"))):
        along = values[points + (1 + axis) * grid.step]
        centre, side = along[firsts], along[firsts + 1]
        edges[low] = np.where(counts == 2, centre - side / 2, np.minimum.reduceat(along, firsts))
        edges[high] = np.where(counts == 2, centre + side / 2, np.maximum.reduceat(along, firsts))
    last = values[grid.starts + (grid.widths - 1) * grid.step]
    return {**edges, "confidence": np.where(grid.widths % 2 == 0, last, np.nan)}


def read(
    source: str, grid: Grid, request: Request, keypoints: tuple[int, int] | None
) -> RawTable | None:
    """None if no layout says YOLO, and the rows do not look like it."""
    preset = request.layout.preset
    if (short := grid.widths < 5).any() and (preset or not short.all()):
        row = int(short.argmax())
        raise BadFileError(
            grid.place(row), f"it has {grid.widths[row]} columns, but a class and a box take 5"
        )
    if not preset and (short.any() or not grid.all_match(0, r"\d+([.,]\d*)?([eE]\+?\d+)?")):
        return None
    first_row = grid.take(grid.starts[0] + np.arange(grid.widths[0]) * grid.step).to_pylist()
    if not preset and count_numbers(first_row) < len(first_row):
        return None
    values, width = _numbers(source, grid, request), int(grid.widths.max())
    if width <= 6:
        grid.width()
    uniform = (grid.widths == width).all()
    columns = [values[grid.starts + k * grid.step] for k in range(1, width if uniform else 1)]
    labels = values[grid.starts]
    with np.errstate(all="ignore"):
        if not preset and (labels != np.floor(labels)).any():
            return None
        if width <= 6 and not (preset or _are_boxes(columns)):
            return None
        is_track = (
            uniform
            and width == 7
            and (columns[5] == np.floor(columns[5])).all()
            and columns[5].max() > 1
        )
        if (
            width > 6
            and not is_track
            and preset not in ("yolo-segment", "yolo-obb")
            and keypoints is None
        ):
            if preset == "yolo-pose":
                keypoints = (grid.width() - 5) // 3, 3 if (width - 5) % 3 < 2 else 2
            elif uniform:
                keypoints = _keypoints(source, columns)
    if width <= 6 or is_track or keypoints:
        grid.width()
        scored = width == 6 or (keypoints is not None and width == 6 + keypoints[0] * keypoints[1])
        boxes = dict(zip(EDGES["cxcywh"], columns, strict=False))
        boxes |= (
            {"confidence": columns[4], "track_id": columns[5]}
            if is_track
            else {"confidence": columns[-1]}
            if scored
            else {}
        )
    else:
        boxes = _polygons(grid, values)
        if (
            not preset
            and np.mean(np.abs(np.array([boxes[edge] for edge in EDGES["xyxy"]]) - 0.5) < 0.6) < 0.9
        ):
            return None
        four_corners = uniform and width in (9, 10) and preset != "yolo-segment"
        if preset == "yolo-obb" and not four_corners:
            raise BadFileError(source, "YOLO-OBB rows have a class, 8 numbers and perhaps a score")
        if four_corners and (preset == "yolo-obb" or _are_oriented(columns)):
            quads = {"class": labels, **dict(zip((*CORNERS, "confidence"), columns, strict=False))}
            note = (
                f"Every row of {source} has four corners, so they are read as rotated boxes. "
                f"For the upright boxes around polygons, pass {option('layout', 'yolo-segment')}."
            )
            table = _table(source, quads, grid.place)
            return table if preset == "yolo-obb" else table.adding(notes=[note])
    if (
        (width <= 6 or is_track or keypoints)
        and not preset
        and _share_inside_image(*columns[:4]) <= 0.9
    ):
        return None
    return _table(source, {"class": labels, **boxes}, grid.place)
