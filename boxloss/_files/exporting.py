"""A `BoxTable` as flat columns or as a COCO document, either of which reads back the same."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._formulas.column_names import CORNERS
from .._types import Array
from .._wording import option
from .catalog import Catalog, are_distinct
from .errors import BadFileError
from .raw import PathLike
from .reading import Source, read_boxes
from .table import BoxTable
from .writing import TABLE_SUFFIXES, check_output, replacing, to_arrow, write_tables

SUFFIXES = (*TABLE_SUFFIXES, ".json")
_IMAGE_COLUMNS = {"scopes": "video", "names": "image_name", "ids": "image_id", "frames": "frame"}
_LABEL_COLUMNS = {"names": "class_name", "ids": "class_id"}
_BATCH = 1 << 14  # annotations that are Python objects at a time


def _entry_columns(catalog: Catalog, titles: dict[str, str], codes: Array) -> dict[str, Array]:
    parts = catalog.parts()
    return {title: parts[part][codes] for part, title in titles.items() if part in parts}


def _then_blanks(column: Array, count: int) -> Array:
    blanks = (
        np.full(count, None) if column.dtype.kind == "O" else np.ma.masked_all(count, column.dtype)
    )
    return (np.concatenate if column.dtype.kind == "O" else np.ma.concatenate)([column, blanks])


def flat_columns(table: BoxTable, empty_images: bool, most: int | None = None) -> dict[str, Array]:
    rows = slice(most)
    boxes = _entry_columns(table.labels, _LABEL_COLUMNS, table.labels.codes[rows])
    corners = table.xyxy if table.quads is None else table.quads
    boxes |= zip(CORNERS, corners[rows].T, strict=False)
    optional = {
        "score": table.score,
        "crowd": table.crowd,
        "ignore": table.ignore,
        "area": table.area,
        "id": table.own_ids,
    }
    boxes |= {name: column[rows] for name, column in optional.items() if column is not None}
    if table.normalized:
        boxes["normalized"] = np.ones(len(boxes["x1"]), bool)
    images = table.images.codes[rows]
    if (
        empty_images
        and table.images.known
        and len(empty := np.flatnonzero(table.images.counts() == 0))
    ):
        images = np.concatenate([images, empty])
        boxes = {name: _then_blanks(column, len(empty)) for name, column in boxes.items()}
    columns = _entry_columns(table.images, _IMAGE_COLUMNS, images) | boxes
    if table.sizes is not None:
        columns["image_width"], columns["image_height"] = table.sizes[images].T
    return columns


def _records(columns: dict[str, Array | None]) -> list[dict[str, Any]]:
    """With no key for a missing value."""
    cells = {name: column.tolist() for name, column in columns.items() if column is not None}
    return [
        {
            name: cell
            for name, cell in zip(cells, row, strict=True)
            if cell is not None and cell == cell
        }
        for row in zip(*cells.values(), strict=True)
    ]


def _coco_ids(catalog: Catalog) -> Array:
    own = catalog.frames if catalog.ids is None and catalog.names is None else catalog.ids
    return own if own is not None and are_distinct(own) else np.arange(1, catalog.size + 1)


def _coco_lists(table: BoxTable) -> dict[str, list[dict[str, Any]]]:
    images, labels = table.images, table.labels
    described = {
        "id": _coco_ids(images),
        "file_name": images.names,
        "video_id": images.scopes,
        "frame_id": images.frames,
    }
    if described["id"] is images.frames:
        del described["frame_id"]
    if images.names is None and images.ids is not None and described["id"] is not images.ids:
        described["file_name"] = images.ids.astype(str)
    lists = {
        "images": _records(described),
        "categories": _records({"id": _coco_ids(labels), "name": labels.names}),
    }
    for image, size in zip(
        lists["images"], [] if table.sizes is None else table.sizes.tolist(), strict=False
    ):
        if not np.isnan(size).any():
            image["width"], image["height"] = (
                int(side) if side.is_integer() else side for side in size
            )
    if federation := table.facts.federation:
        for key, pairs in (
            ("neg_category_ids", federation.negative),
            ("not_exhaustive_category_ids", federation.not_exhaustive),
        ):
            for image in lists["images"]:
                image[key] = []
            for row, label in pairs.tolist():
                lists["images"][row][key].append(label)
        for category in lists["categories"]:
            category["frequency"] = federation.frequency.get(category["id"])
    return lists


def _coco_annotations(table: BoxTable) -> Iterator[list[Any]]:
    from msgspec import defstruct

    xyxy = table.xyxy
    if table.normalized:
        sizes = (
            np.full((table.count, 2), np.nan)
            if table.sizes is None
            else table.sizes[table.images.codes]
        )
        if np.isnan(sizes).any():
            raise BadFileError(
                table.source,
                "COCO JSON is in pixels, but the boxes are normalised: give the pictures "
                f"with {option('images')}, or write Parquet or CSV",
            )
        xyxy = xyxy * np.tile(sizes, 2)
    sides = (
        np.column_stack(table.sides)
        if table.sides and not table.normalized
        else xyxy[:, 2:] - xyxy[:, :2]
    )
    region = table.crowd & table.ignore
    columns = {
        "id": table.own_ids
        if table.own_ids is not None and are_distinct(table.own_ids)
        else np.arange(1, table.count + 1),
        "image_id": _coco_ids(table.images)[table.images.codes],
        "category_id": _coco_ids(table.labels)[table.labels.codes] if table.labels.known else None,
        "bbox": np.hstack([xyxy[:, :2], sides]),
        "area": sides.prod(axis=1)
        if table.area is None
        else np.where(np.isnan(table.area), sides.prod(axis=1), table.area),
        "iscrowd": (table.crowd & ~region).astype(int),
        "ignore": region.astype(int) if region.any() else None,
        "difficult": (table.ignore & ~region).astype(int) if table.ignore.any() else None,
        "score": table.score,
    }
    present = {name: column for name, column in columns.items() if column is not None}
    annotation = defstruct("Annotation", list(present), gc=False)  # far cheaper than a dict
    for start in range(0, table.count, _BATCH):
        yield list(
            map(annotation, *(own[start : start + _BATCH].tolist() for own in present.values()))
        )


def _stays_a_list(table: BoxTable) -> bool:
    """Evaluation tools take results only as a list, which holds nothing but ids and boxes."""
    only_ids = table.images.parts().keys() == table.labels.parts().keys() == {"ids"}
    return table.facts.bare_results and only_ids and table.sizes is None


def _write_coco(table: BoxTable, path: Path) -> None:
    from msgspec.json import encode

    if _stays_a_list(table):
        opening, closing = b"[", b"]\n"
    else:
        lists = _coco_lists(table)
        if not table.labels.known:
            lists["categories"] = []
        opening, closing = encode({"info": {}, **lists})[:-1] + b',"annotations":[', b"]}\n"
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(opening)
        for number, batch in enumerate(_coco_annotations(table)):
            if number:
                file.write(b",")
            file.write(encode(batch)[1:-1])
        file.write(closing)


def write_boxes(source: Source, path: PathLike) -> list[str]:
    """Save any source as Parquet, CSV or COCO JSON, with its empty images and its sizes.

    Returns notes on what the new file cannot say.
    """
    table = read_boxes(source)
    path = check_output(path, SUFFIXES, table.facts.inputs)
    is_json, origin = path.suffix.lower() == ".json", table.facts.format
    if is_json and table.quads is not None:
        raise ValueError(f"{path}: COCO JSON has no place for four corners; write Parquet or CSV")
    if is_json:
        _write_coco(table, path)
    else:
        write_tables([to_arrow(flat_columns(table, empty_images=True))], path)
    if origin == "voc" and table.quads is not None:
        origin = "dota"
    if origin in ("voc", "mot", "dota"):
        return [
            f"To score against it by the same rule as before, pass {option('protocol', origin)}."
        ]
    if origin == "lvis" and not is_json:
        return ["Only JSON holds LVIS's lists of checked classes, so they are left out."]
    return []
