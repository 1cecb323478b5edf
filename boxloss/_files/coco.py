"""COCO and LVIS documents, and COCO results lists."""

import codecs
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from .._arrays.inputs import Array
from .._native import records
from .table import (
    BadFileError,
    BoxTable,
    Catalog,
    as_corners,
    as_integers,
    by_name,
    distinct,
    texts,
)


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None  # LVIS names its images only here
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | None = None


class _Box(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float | None = None
    iscrowd: bool | Annotated[int, msgspec.Meta(ge=0, le=1)] | None = False
    id: int | str | None = None
    file_name: str | None = None  # Ultralytics names the image here, and makes up its id


class _Document(msgspec.Struct, gc=False):
    images: list[_Image] = []
    categories: list[_Category] = []
    annotations: list[msgspec.Raw] | None = None


# Boxes are decoded a batch at a time, so that their Python objects stay in cache and never add
# up. Not strict: exporters write 1.0 for an id or a flag.
_DOCUMENT = msgspec.json.Decoder(_Document | list[msgspec.Raw], strict=False)
_BOXES = msgspec.json.Decoder(list[_Box], strict=False)
_BATCH = 2048


def _document(path: Path) -> Any:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        return _DOCUMENT.decode(data)
    except msgspec.ValidationError as error:
        raise BadFileError(f"{path}: not COCO JSON: {error}") from None
    except msgspec.DecodeError as error:
        stated = re.search(r"\(byte (\d+)\)", str(error))
        at = int(stated[1]) if stated else len(data)
        line = data.count(b"\n", 0, at) + 1
        raise BadFileError(f"{path}, line {line}, byte {at:,}: {error}") from None
    except UnicodeDecodeError as error:
        raise BadFileError(f"{path}: not UTF-8 text, at {bytes(error.object[:40])!r}") from None
    except RecursionError:
        raise BadFileError(f"{path}: the JSON is nested too deeply") from None


def _ids(items: list[Any], field: str) -> Array:
    """Integers if all are, and otherwise text."""
    found = records.integers(items, field)
    if found is None:
        codes, ids = as_integers(*distinct(texts([str(getattr(item, field)) for item in items])))
        return ids[codes]
    return found


def _joined(parts: Sequence[Array]) -> Array:
    if len({part.dtype for part in parts if len(part)}) > 1:
        parts = [texts(list(map(str, part.tolist()))) for part in parts]
    return np.concatenate([part for part in parts if len(part)] or parts)


def _box_columns(raw: list[msgspec.Raw], place: Callable[[int], str]) -> dict[str, Array]:
    """Empties `raw`. "id" and "file_name" are left out unless every box has them."""
    columns = {
        "xyxy": np.empty((len(raw), 4)),
        "score": np.empty(len(raw)),
        "crowd": np.empty(len(raw), bool),
    }
    ids: dict[str, list[Array]] = {"image_id": [], "category_id": [], "id": []}
    file_names: list[str] = []
    for start in range(0, max(len(raw), 1), _BATCH):
        part = slice(start, start + _BATCH)
        try:
            boxes = _BOXES.decode(b"[%b]" % b",".join(raw[part]))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause, _, where = str(error).partition(" - at `$[")
            row, _, field = where.rstrip("`").partition("]")
            raise BadFileError(f"{place(start + int(row or 0))}{field}: {cause}") from None
        columns["xyxy"][part] = as_corners(records.floats(boxes, "bbox", 4).T, "xywh")
        columns["score"][part] = records.floats(boxes, "score")
        columns["crowd"][part] = records.floats(boxes, "iscrowd") == 1
        if (
            "id" in ids
            and records.integers(boxes, "id") is None
            and any(box.id is None for box in boxes)
        ):
            del ids["id"]
        for field, parts in ids.items():
            parts.append(_ids(boxes, field))
        if boxes and boxes[0].file_name and len(file_names) == start:
            file_names += [box.file_name or str(box.image_id) for box in boxes]
    if len(file_names) == len(raw) > 0:
        columns["file_name"] = texts(file_names)
    raw.clear()
    return columns | {field: _joined(parts) for field, parts in ids.items()}


def _catalog(path: Path, what: str, used: Array, listed: Array, names: list[str | None]) -> Catalog:
    codes, ids = distinct(_joined([listed, used]))
    if len(repeated := np.flatnonzero(codes[: len(listed)] != np.arange(len(listed)))):
        raise BadFileError(f"{path}: {what}[{repeated[0]}] repeats the id {listed[repeated[0]]}")
    if not any(names):
        return Catalog(codes[len(listed) :], ids)
    names = names + [None] * (len(ids) - len(names))
    titles = [name or str(own) for name, own in zip(names, ids.tolist(), strict=True)]
    return Catalog(codes[len(listed) :], ids, texts(titles))


def read_coco(path: Path) -> BoxTable:
    document, key = _document(path), "annotations"
    if isinstance(document, list):
        document, key = _Document(annotations=document), "results"
    if document.annotations is None and not document.images:
        raise BadFileError(f'{path}: not COCO JSON: it has neither "annotations" nor "images"')

    def place(row: int) -> str:
        return f"{path}, {key}[{row}]"

    columns = _box_columns(document.annotations or [], place)
    image_names = [image.file_name or image.coco_url for image in document.images]
    class_names = [category.name for category in document.categories]
    images = _catalog(path, "images", columns["image_id"], _ids(document.images, "id"), image_names)
    if "file_name" in columns and not document.images:
        images = by_name(columns["file_name"].tolist())
    labels = _catalog(
        path, "categories", columns["category_id"], _ids(document.categories, "id"), class_names
    )
    sizes = np.full((images.size, 2), np.nan)
    for axis, side in enumerate(("width", "height")):
        sizes[: len(document.images), axis] = records.floats(document.images, side)
    return BoxTable(
        str(path),
        columns["xyxy"],
        images,
        labels,
        columns["crowd"],
        place,
        score=None if np.isnan(columns["score"]).all() else columns["score"],
        own_ids=columns.get("id"),
        sizes=sizes,
    )
