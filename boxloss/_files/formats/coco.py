"""COCO and LVIS documents, and lists of COCO results."""

import dataclasses
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..._types import Array
from ..catalog import Coded, texts
from ..errors import BadFileError, rotated
from ..raw import Column, Columns, Facts, Federation, Place, RawTable
from .json_columns import Fields, Parsed, parse, parse_file

_BOXES = "annotations"
_FLAGS = ("iscrowd", "ignore", "difficult")
_ATTRIBUTES = ("score", "confidence", "rotation", "difficult")  # CVAT keeps these in `attributes`
_ROTATED = ("rbox", "rbbox", "robndbox")
_LVIS_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")
_IDENTIFYING = ("video_id", "frame_id", "subset")
_KEYS = {
    _BOXES: (
        "id",
        "image_id",
        "category_id",
        "bbox",
        "score",
        "area",
        "file_name",
        "video_id",
        "attributes",
        "angle",
        "rotation",
        *_FLAGS,
        *_ROTATED,
    ),
    "images": ("id", "file_name", "coco_url", "width", "height", *_IDENTIFYING, *_LVIS_LISTS),
    "categories": ("id", "name", "frequency"),
}
_FIELDS = Fields(
    [
        *((key,) for key in _KEYS),
        *((key, name) for key, names in _KEYS.items() for name in names),
        *((_BOXES, "bbox", k) for k in range(4)),
        *((_BOXES, "attributes", name) for name in _ATTRIBUTES),
    ],
    {
        (key, name)
        for key, names in _KEYS.items()
        for name in names
        if name.endswith("id") or name in ("name", "file_name")
    },
    _BOXES,
)
_WITH_POLYGONS = _FIELDS._replace(paths=[*_FIELDS.paths, (_BOXES, "segmentation")])


def _is_results(parsed: Parsed) -> bool:
    return parsed.counts.keys() == {_BOXES}


def _is_coco(parsed: Parsed) -> bool:
    found = parsed.cells
    if not parsed.counts.get(_BOXES):
        return _BOXES in parsed.counts or ("images", "id") in found
    has_boxes = (_BOXES, "bbox") in found or (_BOXES, "bbox", 0) in found
    return (_BOXES, "image_id") in found and (has_boxes or not _is_results(parsed))


def _lacks_box(parsed: Parsed) -> Array:
    if (_BOXES, "bbox", 0) not in parsed.cells:
        return np.ones(parsed.counts.get(_BOXES, 0), bool)
    _, kinds, _ = parsed.cells[_BOXES, "bbox", 0]
    return np.asarray(kinds == 0)


def _needed_fields(read: Callable[[Fields], Parsed]) -> Parsed | None:
    """None for other JSON."""
    parsed = read(_FIELDS)
    if not _is_coco(parsed):
        return None
    # Polygons are most of a file, so they are read only if an annotation has no box.
    return read(_WITH_POLYGONS) if _lacks_box(parsed).any() else parsed


def read_file(path: str, encoding: str | None) -> RawTable | None:
    """None if it is other JSON, or none."""
    try:
        parsed = _needed_fields(partial(parse_file, path, encoding))
    except BadFileError:
        raise
    except ValueError:
        return None
    return None if parsed is None else _table(path, parsed)


def read_object(document: Any, source: str) -> RawTable | None:
    import msgspec

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        data = msgspec.json.encode(document, enc_hook=plain)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadFileError(source, f"it cannot be read as JSON: {error}") from None
    parsed = _needed_fields(partial(parse, data))
    return None if parsed is None else _table(source, parsed)


def _cells(column: Column | None, count: int) -> list[Any]:
    if isinstance(column, Coded):
        return list(np.append(column.values, texts([None]))[column.codes])
    return [None] * count if column is None else column.tolist()


def _edges(parsed: Parsed, place: Place) -> list[Column]:
    """x, y, width and height. An annotation with no box has that of its polygons."""
    count = parsed.counts.get(_BOXES, 0)
    given = [parsed.column(_BOXES, "bbox", k) for k in range(4)]
    edges = [np.full(count, np.nan) if edge is None else edge for edge in given]
    odd_lengths = _cells(parsed.column(_BOXES, "bbox"), 0)
    odd = {
        row: length
        for row, length in enumerate(odd_lengths)
        if length is not None and length == length
    }
    odd = dict.fromkeys(np.flatnonzero(_lacks_box(parsed)).tolist()) | odd
    if odd:
        edges = [texts(_cells(edge, count)) if isinstance(edge, Coded) else edge for edge in edges]
    outlines = _cells(parsed.column(_BOXES, "segmentation"), count) if odd else []
    for row, length in sorted(odd.items()):
        if length in (5, 8):
            raise rotated(place(row), f"bbox has {length:g} numbers")
        points = None
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            points = np.hstack(json.loads(outlines[row])).astype(float).reshape(-1, 2)
        if length or points is None or not len(points):
            cause = "must be a list of 4 numbers" if length is not None else "is missing"
            raise BadFileError(place(row), f"bbox {cause}")
        for edge, value in zip(edges, (*points.min(axis=0), *np.ptp(points, axis=0)), strict=True):
            edge[row] = value
    return edges


def _names(parsed: Parsed, key: str, *fields: str) -> Column | None:
    """From the first of `fields` that a record has. A record with none is called by its id."""
    columns = [column for name in fields if (column := parsed.column(key, name)) is not None]
    if not columns or (
        isinstance(columns[0], Coded) and columns[0].codes.min() >= 0 and all(columns[0].values)
    ):
        return next(iter(columns), None)
    rows = zip(
        *(_cells(column, parsed.counts[key]) for column in (*columns, parsed.column(key, "id"))),
        strict=True,
    )
    return texts(
        [next((str(cell) for cell in row if cell not in (None, "")), None) for row in rows]
    )


def _listed(
    parsed: Parsed, key: str, source: str, id_name: str, columns: dict[str, Column]
) -> Columns | None:
    if not parsed.counts.get(key):
        return None
    ids = parsed.column(key, "id")
    ids = np.full(parsed.counts[key], np.nan) if ids is None else ids
    return Columns.of({id_name: ids, **columns}, lambda row: f"{source}, {key}[{row}]")


def _federation(parsed: Parsed, source: str) -> Federation | None:
    lists = [parsed.column("images", name) for name in _LVIS_LISTS]
    if all(column is None for column in lists):
        return None

    def pairs(column: Column | None) -> Array:
        cells = _cells(column, parsed.counts["images"])
        found = [(row, own) for row, cell in enumerate(cells) for own in json.loads(cell or "[]")]
        return np.array(found, np.int64).reshape(-1, 2)

    ids, frequencies = (
        _cells(parsed.column("categories", name), parsed.counts.get("categories", 0))
        for name in ("id", "frequency")
    )
    try:
        return Federation(
            pairs(lists[0]), pairs(lists[1]), dict(zip(ids, frequencies, strict=True))
        )
    except (ValueError, TypeError, OverflowError):
        raise BadFileError(
            source, f"{' and '.join(_LVIS_LISTS)} must be lists of integers"
        ) from None


def _table(source: str, parsed: Parsed) -> RawTable:
    count, is_results = parsed.counts.get(_BOXES, 0), _is_results(parsed)

    def field(*path: str | int) -> Column | None:
        return parsed.column(_BOXES, *path)

    def first_of(*paths: tuple[str, ...]) -> Column | None:
        return next((column for path in paths if (column := field(*path)) is not None), None)

    def place(row: int) -> str:
        return f"{source}, {'results' if is_results else _BOXES}[{row}]"

    if turned := [key for key in _ROTATED if field(key) is not None]:
        raise rotated(source, f"its records have {turned[0]}")
    nothing = np.full(count, np.nan)
    columns = {
        **dict(
            zip(
                ("bbox x", "bbox y", "bbox width", "bbox height"),
                _edges(parsed, place),
                strict=True,
            )
        ),
        "image_id": nothing if (ids := field("image_id")) is None else ids,
        "category_id": nothing if (ids := field("category_id")) is None else ids,
        "score": first_of(("score",), ("attributes", "score"), ("attributes", "confidence")),
        "rotation": first_of(("rotation",), ("angle",), ("attributes", "rotation")),
        "difficult": first_of(("difficult",), ("attributes", "difficult")),
        "ignore_region": field("ignore"),
        **{name: field(name) for name in ("id", "area", "iscrowd")},
    }
    images = _listed(
        parsed,
        "images",
        source,
        "image_id",
        {
            "file_name": _names(
                parsed, "images", "file_name", "coco_url"
            ),  # LVIS has only the second
            **{name: parsed.column("images", name) for name in ("width", "height", *_IDENTIFYING)},
        },
    )
    classes = _listed(
        parsed, "categories", source, "id", {"name": _names(parsed, "categories", "name")}
    )
    federation = _federation(parsed, source)
    facts = Facts("lvis" if federation else "coco", federation=federation)
    if images is None:
        names_pictures = field("file_name") is not None
        if names_pictures:  # Ultralytics names the picture, and makes up its id
            columns["file_name"], columns["image_id"] = field("file_name"), None
        columns["video_id"] = field("video_id")
        # People do write corners in `bbox` here.
        facts = Facts("coco", assumed_fmt="xywh", bare_results=is_results)
        if is_results and (names_pictures or os.path.basename(source).endswith("predictions.json")):
            facts = Facts("ultralytics", first_class=1, assumed_fmt="xywh")
    if field("rotation") is None and field("angle") is None:  # then any angles are CVAT's
        facts = dataclasses.replace(facts, angles="cxcywh_deg")
    return RawTable(
        source,
        Columns.of(columns, place),
        images,
        classes=classes,
        named_by_format=True,
        facts=facts,
    )
