"""A record for each image, as torchvision, supervision and Ultralytics give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._arrays.matrices import convert
from ..._formulas.column_names import CORNERS, EDGES
from ..._types import Array
from ..builder import as_corners
from ..catalog import texts
from ..errors import BadFileError, rotated
from ..raw import Columns, Facts, RawTable
from ..roles import role_of
from .arrays import on_the_host

_SOURCE = "a record for each image"
_OF_A_BOX = ("label_name", "label", "label_id", "score", "crowd", "ignore", "area")
_OF_AN_IMAGE = {"image_id": "image_id", "image": "image_name"}  # roles, and their columns


def _is_record(item: Any) -> bool:
    if isinstance(item, Mapping):
        return "boxes" in item
    is_result = hasattr(item, "boxes") and hasattr(item, "orig_shape")
    return is_result or (
        hasattr(item, "xyxy") and (hasattr(item, "class_id") or hasattr(item, "cls"))
    )


def _is_lone_record(source: Any) -> bool:
    """A mapping that names images is a table of columns."""
    names_images = isinstance(source, Mapping) and any(
        role_of(str(key)) in _OF_AN_IMAGE for key in source
    )
    return _is_record(source) and not names_images


def are_records(source: Any) -> bool:
    if _is_lone_record(source):
        return True
    items = source.values() if isinstance(source, Mapping) else source
    return isinstance(source, Mapping | list | tuple) and _is_record(next(iter(items), None))


def _as_mapping(record: Any, place: str) -> Mapping[str, Any]:
    if not _is_record(record):
        raise BadFileError(place, "it has no boxes, nor xyxy")
    if isinstance(record, Mapping):
        return record
    if hasattr(record, "boxes"):  # Ultralytics' Results
        fields = _as_mapping(record.obb if record.boxes is None else record.boxes, place)
        names = [record.names[int(number)] for number in fields["cls"]]
        return {**fields, "class_name": texts(names), "path": record.path}
    if hasattr(record, "cls"):  # and its Boxes or OBB
        return {
            "boxes": getattr(record, "xyxyxyxy", record.xyxy),
            "cls": record.cls,
            "conf": record.conf,
        }
    data = getattr(record, "data", None) or {}
    scores = getattr(record, "confidence", None)
    boxes = data.get("xyxyxyxy", record.xyxy)
    return {**data, "boxes": boxes, "class_id": record.class_id, "confidence": scores}


def _columns_of(fields: Mapping[str, Any], place: str) -> dict[str, Array]:
    corners = on_the_host(fields["boxes"], f"{place}: boxes")
    if not corners.size:
        return {"boxes": np.empty((0, 4))}
    stated = getattr(fields["boxes"], "format", None)  # torchvision's tv_tensors have one
    fmt = getattr(stated, "name", "xyxy").lower()
    if corners.shape[1:] == (4, 2) or fmt == "xyxyxyxy":
        corners = corners.reshape(-1, 8)
    elif fmt == "cxcywhr":
        corners = convert(corners, "cxcywh_deg_ccw", "quad")
    elif fmt not in EDGES:
        raise rotated(place, f"its format is {fmt}")
    elif corners.shape[1:] != (4,):
        raise BadFileError(place, f"its boxes have shape {corners.shape}, not (N, 4)")
    elif fmt != "xyxy":
        corners = as_corners(list(corners.T), fmt)
    columns = {"boxes": corners}
    for name, value in fields.items():
        if value is not None and role_of(str(name)) in _OF_A_BOX:
            columns[name] = on_the_host(value, f"{place}: {name}")
            if columns[name].shape != (len(corners),):
                raise BadFileError(place, f"{name} does not have one value for each box")
    return columns


def _identity(value: Any) -> int | str | None:
    if hasattr(value, "item") and np.prod(value.shape) == 1:
        value = value.item()
    return value if isinstance(value, int | str) else None


def _own_identities(records: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """The ids and file names that tell all the records apart."""
    found = {}
    for key in records[0]:
        if column := _OF_AN_IMAGE.get(role_of(str(key)) or ""):
            values = [_identity(record.get(key)) for record in records]
            if len(set(values) - {None}) == len(records):
                found[column] = texts(values)
    return found


def read_records(source: Any) -> RawTable:
    lone, listed = _is_lone_record(source), isinstance(source, list | tuple)
    given = {0: source} if lone else dict(enumerate(source)) if listed else source
    keys, places = list(given), [f"record {key!r}" for key in given]
    records = list(map(_as_mapping, given.values(), places))
    parts = list(map(_columns_of, records, places))
    counts = np.array([len(part["boxes"]) for part in parts], np.intp)
    owners, firsts = np.arange(len(parts)).repeat(counts), counts.cumsum() - counts
    boxes = [part["boxes"] for part in parts]
    if any(own.shape[1] == 8 for own in boxes):
        boxes = [own if own.shape[1] == 8 else convert(own, "xyxy", "quad") for own in boxes]
    columns = dict(zip(CORNERS, np.concatenate(boxes).T, strict=False))
    for name in dict.fromkeys(name for part in parts for name in part if name != "boxes"):
        columns[name] = np.concatenate(
            [
                part[name] if name in part else np.full(count, None)
                for part, count in zip(parts, counts, strict=True)
                if count
            ]
        )

    def place(row: int) -> str:
        return f"{places[owners[row]]}, box {row - firsts[owners[row]]}"

    # A model's outputs are known by their position alone, so records with ids keep theirs too.
    images = _own_identities(records) if listed else {}
    images["image_alias" if images else "image"] = texts(
        [key.item() if hasattr(key, "item") else key for key in keys]
    )
    return RawTable(
        _SOURCE,
        Columns.of(columns, place),
        None if lone else Columns.of(images, places.__getitem__),
        None if lone else owners,
        named_by_format=True,
        facts=Facts("list of records" if listed else "records", assumed_fmt="xyxy"),
    )
