"""Flatten columns that hold whole boxes, or all the boxes of an image.

They are a list of four numbers or its text, a struct of edges, Hugging Face's `objects`, lists
with an item for each box, and Kaggle's `PredictionString`.
"""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from .._formulas.column_names import EDGES, plain
from .._types import Array, Indices
from .._wording import option
from .arrow import compute, from_numpy, is_list, is_text, list_lengths, whole
from .catalog import Coded
from .cells import Cells
from .errors import BadFileError, rotated
from .layouts import Layout
from .raw import Column, Columns, Evidence, RawTable
from .roles import BOX_LISTS, NESTED, ROLES, find_roles

_OF_A_BOX = ("label_name", "label", "label_id", "name", "score", "crowd", "ignore", "area", "angle")


def as_arrow(column: Column) -> Any:
    column = column() if callable(column) else column
    if isinstance(column, Coded):
        column = np.append(column.values, np.array([None]))[column.codes]
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True)
    column = whole(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _words(text: Any) -> Any:
    """The numbers in each cell, whatever brackets and commas stand around them."""
    pc = compute()
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[][(),;]", " "))
    blank = pa.scalar(None, bare.type)
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(bare, ""), blank, bare))


def _fields(struct: Any) -> dict[str, Any]:
    return {field.name: values for field, values in zip(struct.type, struct.flatten(), strict=True)}


def _is_per_image(column: Any) -> bool:
    """Whether a list column has a box for each item, and not a number."""
    return is_list(column) and (
        pa.types.is_nested(column.type.value_type) or pa.types.is_null(column.type.value_type)
    )


def _one_row_each(raw: RawTable, others: dict[str, Column], counts: Indices) -> RawTable:
    """The rows so far become the list of images, with `counts` boxes each."""
    owners, firsts, place = (
        np.arange(len(counts)).repeat(counts),
        counts.cumsum() - counts,
        raw.boxes.place,
    )
    at = find_roles(list(others), raw.source).others
    if not at.keys() & {"image", "image_id", "frame"}:
        own_id = next((name for name in others if plain(name) == "id"), None)
        others["image_id"] = others[own_id] if own_id else np.arange(len(counts)) + raw.first_row

    def box_place(row: int) -> str:
        return f"{place(int(owners[row]))}, box {row - firsts[owners[row]] + 1}"

    return dataclasses.replace(
        raw, images=Columns.of(others, place), owners=owners, boxes=Columns([], [], box_place)
    )


def _exploded(raw: RawTable, lists: dict[str, Any], others: dict[str, Column]) -> RawTable:
    counts = list_lengths(next(iter(lists.values())))
    columns: dict[str, Any] = {}
    for name, column in lists.items():
        if (odd := list_lengths(column) != counts).any():
            raise BadFileError(
                raw.boxes.place(int(odd.argmax())), f"{name} lacks one value for each box"
            )
        items = compute().list_flatten(column)
        columns |= _fields(items) if pa.types.is_struct(items.type) else {name: items}
    raw = _one_row_each(raw, others, counts)
    return dataclasses.replace(raw, boxes=Columns.of(columns, raw.boxes.place))


def _prediction_strings(
    raw: RawTable, text: Any, others: dict[str, Column], layout: Layout
) -> RawTable:
    if not layout.columns:
        raise BadFileError(
            raw.source,
            "nothing says in which order PredictionString gives each box's numbers; give the "
            f'layout option, as in {option("layout", "score xywh")} or "label score xyxy"',
        )
    words, width = _words(text), len(layout.columns)
    lengths = list_lengths(words)
    if (odd := lengths % width != 0).any():
        row = int(odd.argmax())
        raise BadFileError(
            raw.boxes.place(row),
            f"PredictionString has {lengths[row]} values, but the layout names {width} for "
            "each box",
        )
    raw, flat = _one_row_each(raw, others, lengths // width), words.flatten()
    columns = [flat.take(from_numpy(np.arange(k, len(flat), width))) for k in range(width)]
    return dataclasses.replace(
        raw, boxes=Columns(layout.columns, columns, raw.boxes.place), untyped=True
    )


def _format_by_the_boxes(
    raw: RawTable, edges: list[Any], area: Any, evidence: Evidence
) -> str | None:
    """Hugging Face datasets hold COCO's xywh by custom, but corners occur too."""
    given = Columns(["a", "b", "c", "d", "area"], [*edges, area], raw.boxes.place)
    cells = Cells(given, raw, None, evidence)
    a, b, c, d = cells.numbers(range(4))
    if evidence.any("inverted as corners", ((c < a) | (d < b)).mean() > 0.05 if len(a) else False):
        return "xywh"
    if area is not None:
        areas: Array = cells.optional_numbers(4)
        for fmt, product in (("xywh", c * d), ("xyxy", (c - a) * (d - b))):
            if not evidence.any(f"area not {fmt}", not np.allclose(areas, product, 0.02, 1)):
                return fmt
    return None if len(a) else "xywh"


def _unpacked(
    raw: RawTable, at: int, layout: Layout, evidence: Evidence, by_custom: bool
) -> RawTable:
    """With the column of whole boxes at `at` as four columns."""
    header, values, place = list(raw.boxes.header), list(raw.boxes.values), raw.boxes.place
    name, boxes = header.pop(at), as_arrow(values.pop(at))
    if pa.types.is_struct(boxes.type):
        fields = _fields(boxes)
        return dataclasses.replace(
            raw, boxes=Columns([*header, *fields], [*values, *fields.values()], place)
        )
    if pa.types.is_null(boxes.type):
        boxes = boxes.cast(pa.list_(pa.float64()))
    boxes = _words(boxes) if is_text(boxes) else boxes
    if not is_list(boxes):
        raise BadFileError(place(0), f"{name} does not hold four numbers")
    lengths = list_lengths(boxes)
    if (odd := (lengths != 4) & (lengths != 0)).any():
        row = int(odd.argmax())
        if lengths[row] in (5, 8):
            raise rotated(place(row), f"{name} has {lengths[row]} numbers")
        raise BadFileError(place(row), f"{name} does not hold four numbers")
    starts, flat = lengths.cumsum() - lengths, compute().list_flatten(boxes)
    edges = [
        flat.take(
            from_numpy(starts + k) if lengths.all() else pa.array(starts + k, mask=lengths == 0)
        )
        for k in range(4)
    ]
    fmt, facts = plain(name) if plain(name) in EDGES else layout.box_format, raw.facts
    if fmt is None and by_custom:
        area = next((values[k] for k, own in enumerate(header) if plain(own) == "area"), None)
        fmt = _format_by_the_boxes(raw, edges, area, evidence)
        facts = dataclasses.replace(facts, assumed_fmt=fmt)
    if fmt is None:
        raise BadFileError(
            raw.source,
            f"nothing says whether {name} is a corner and a size or two corners; give the layout "
            f"option: {option('layout', 'xywh')}, xyxy or cxcywh",
        )
    columns = Columns([*EDGES[fmt], *header], edges + values, place)
    return dataclasses.replace(raw, boxes=columns, facts=facts)


def flattened(raw: RawTable, layout: Layout, evidence: Evidence) -> RawTable:
    columns = dict(zip(raw.boxes.header, raw.boxes.values, strict=True))
    name = next(name for wanted in NESTED for name in columns if plain(name) == wanted)
    column = as_arrow(columns.pop(name))
    if plain(name) == "predictionstring":
        return _prediction_strings(raw, column.cast(pa.large_string()), columns, layout)
    if pa.types.is_struct(column.type) and plain(name) == "objects":
        lists = {key: field for key, field in _fields(column).items() if is_list(field)}
        boxes_first = sorted(lists, key=lambda key: plain(key) not in BOX_LISTS)
        wanted = {
            *BOX_LISTS,
            *(own for role in (*_OF_A_BOX, "id") for own in ROLES[role]),
            "bboxid",
        }
        if lists := {key: lists[key] for key in boxes_first if plain(key) in wanted}:
            raw = _exploded(raw, lists, columns)
    elif _is_per_image(column):
        at = find_roles(list(columns), raw.source).others
        of_boxes = {
            key: as_arrow(columns[key])
            for key in (list(columns)[at[r]] for r in _OF_A_BOX if r in at)
        }
        lists = {key: own for key, own in of_boxes.items() if is_list(own)}
        raw = _exploded(
            raw, {name: column, **lists}, {k: v for k, v in columns.items() if k not in lists}
        )
        assert raw.owners is not None
        shared = {
            k: own.take(from_numpy(raw.owners)) for k, own in of_boxes.items() if k not in lists
        }
        boxes = Columns(
            [*raw.boxes.header, *shared], [*raw.boxes.values, *shared.values()], raw.boxes.place
        )
        raw = dataclasses.replace(raw, boxes=boxes)
    packed = [
        k for wanted in BOX_LISTS for k, own in enumerate(raw.boxes.header) if plain(own) == wanted
    ]
    if not packed or find_roles(raw.boxes.header, raw.source).fmt:
        return raw
    return _unpacked(raw, packed[0], layout, evidence, by_custom=plain(name) == "objects")
