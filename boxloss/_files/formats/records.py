"""A record for each image, as torchvision and supervision give them, by position or key."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._formulas.column_names import EDGES
from ..._types import Array
from ..builder import as_corners
from ..catalog import texts
from ..errors import BadFileError, rotated
from ..raw import Columns, Facts, RawTable
from .arrays import on_the_host

_SOURCE = "a record for each image"
_OF_A_BOX = (
    "labels",
    "class_id",
    "class_name",
    "scores",
    "confidence",
    "iscrowd",
    "ignore",
    "difficult",
    "area",
)


def _is_record(item: Any) -> bool:
    return (
        "boxes" in item
        if isinstance(item, Mapping)
        else hasattr(item, "xyxy") and hasattr(item, "class_id")
    )


def _is_lone_record(source: Any) -> bool:
    return _is_record(source) and not (
        isinstance(source, Mapping)
        and source.keys() & {"image", "image_id", "filename", "file_name"}
    )


def are_records(source: Any) -> bool:
    if _is_lone_record(source):
        return True
    items = (
        source.values()
        if isinstance(source, Mapping)
        else source
        if isinstance(source, list | tuple)
        else ()
    )
    return _is_record(next(iter(items), None))


def _columns_of(record: Any, place: str) -> dict[str, Array]:
    if not _is_record(record):
        raise BadFileError(place, "it has no boxes, nor xyxy")
    if isinstance(record, Mapping):
        boxes, fields = record["boxes"], record
    else:
        boxes, data = record.xyxy, getattr(record, "data", None) or {}
        fields = {
            **data,
            "class_id": record.class_id,
            "confidence": getattr(record, "confidence", None),
        }
        if "xyxyxyxy" in data:
            raise rotated(place, "its data has four corners for each box")
    corners = on_the_host(boxes, f"{place}: boxes")
    if not corners.size:
        return {"boxes": np.empty((0, 4))}
    fmt = getattr(
        getattr(boxes, "format", None), "name", "xyxy"
    ).lower()  # of torchvision's tv_tensors
    if fmt not in EDGES:
        raise rotated(place, f"its format is {fmt}")
    if corners.shape[1:] != (4,):
        raise BadFileError(place, f"its boxes have shape {corners.shape}, not (N, 4)")
    columns = {"boxes": corners if fmt == "xyxy" else as_corners(list(corners.T), fmt)}
    for name in _OF_A_BOX:
        if (value := fields.get(name)) is not None:
            columns[name] = on_the_host(value, f"{place}: {name}")
            if columns[name].shape != (len(corners),):
                raise BadFileError(place, f"{name} does not have one value for each box")
    return columns


def read_records(source: Any) -> RawTable:
    lone = _is_lone_record(source)
    records = (
        {0: source} if lone else source if isinstance(source, Mapping) else dict(enumerate(source))
    )
    keys = list(records)
    parts = [_columns_of(record, f"record {key!r}") for key, record in records.items()]
    counts = np.array([len(part["boxes"]) for part in parts], np.intp)
    owners, firsts = np.arange(len(parts)).repeat(counts), counts.cumsum() - counts
    columns = dict(
        zip(EDGES["xyxy"], np.concatenate([part["boxes"] for part in parts]).T, strict=True)
    )
    for name in _OF_A_BOX:
        if any(name in part for part in parts):
            filled = (part for part in parts if len(part["boxes"]))
            columns[name] = np.concatenate(
                [
                    part[name] if name in part else np.full(len(part["boxes"]), None)
                    for part in filled
                ]
            )

    def place(row: int) -> str:
        return f"record {keys[owners[row]]!r}, box {row - firsts[owners[row]]}"

    images = Columns(
        ["image"],
        [texts([key.item() if hasattr(key, "item") else key for key in keys])],
        lambda row: f"record {row}",
    )
    return RawTable(
        _SOURCE,
        Columns.of(columns, place),
        None if lone else images,
        None if lone else owners,
        named_by_format=True,
        facts=Facts(assumed_fmt="xyxy"),
    )
