"""From named Arrow columns to a `BoxTable`. CSV, text, Parquet and NumPy files all end here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.inputs import Array
from .cells import Cells
from .layouts import LAYOUT_HELP, Layout, Roles, find_roles, holds_file_names
from .table import (
    PICTURE_SUFFIX,
    BadFileError,
    BoxTable,
    Catalog,
    as_corners,
    distinct,
    texts,
    unnamed,
)

Entries = tuple[Array, Array]  # a code for each row, and the distinct values


def _combinations(first: Entries, second: Entries) -> tuple[Array, Array, Array]:
    """A code for each row's pair of values, and the two values of each distinct pair."""
    count = len(second[1])
    codes, pairs = distinct(first[0] * count + second[0])
    return codes, first[1][pairs // count], second[1][pairs % count]


def catalog_of(rows: int, *candidates: Entries | None) -> Catalog:
    """The first column of integers gives the ids, and the first of text the names."""
    found = [entries for entries in candidates if entries is not None]
    ids = next((entries for entries in found if entries[1].dtype.kind != "O"), None)
    names = next((entries for entries in found if entries[1].dtype.kind == "O"), None)
    if ids and names:
        return Catalog(*_combinations(ids, names))
    return Catalog(*ids) if ids else Catalog(names[0], names=names[1]) if names else unnamed(rows)


def _images(cells: Cells, at: Mapping[str, int]) -> Catalog:
    def entries(role: str, **options: bool) -> Entries | None:
        return cells.entries(at[role], **options) if role in at else None

    named = (
        entries("image", ids=False) if holds_file_names(cells.header[at.get("image", 0)]) else None
    )
    named, frames = named or entries("image"), entries("frame", ids=True)
    video = entries("video") or named
    if frames and video and ("video" in at or not _are_pictures(video[1])):
        # A frame's number means something only within its video.
        codes, videos, numbers = _combinations(video, frames)
        pairs = zip(videos.tolist(), numbers.tolist(), strict=True)
        return Catalog(codes, names=texts([f"{name}#{number}" for name, number in pairs]))
    return catalog_of(cells.rows, named, entries("image_id", ids=True), frames)


def _are_pictures(names: Array) -> bool:
    return all(PICTURE_SUFFIX.search(str(name)) for name in names.tolist())


def _sizes(cells: Cells, at: Mapping[str, int], xyxy: Array, images: Catalog) -> Array | None:
    for sides in (("image_width", "image_height"), ("w", "h")):
        if at.keys() >= set(sides):
            given = np.column_stack(cells.numbers([at[side] for side in sides]))
            # Beside four corners, width and height are the image's, unless they are the box's.
            if "w" in sides and np.allclose(given, xyxy[:, 2:] - xyxy[:, :2], atol=1):
                return None
            sizes = np.full((images.size, 2), np.nan)
            sizes[images.codes] = given
            return sizes
    return None


def _table(source: str, cells: Cells, roles: Roles, images: Catalog, layout: Layout) -> BoxTable:
    at = cells.filled_roles(roles.others)
    values = cells.numbers([*roles.edges, *([at["score"]] if "score" in at else [])])
    xyxy = as_corners(values[:4], roles.fmt)
    scored = "score" in at and not np.isnan(values[4]).all()
    labels = [
        cells.entries(at[role], ids=role == "label_id" or None)
        for role in ("label", "label_id", "name")
        if role in at
    ]
    own_ids = None
    if "id" in at and not cells.blanks(at["id"]).any():
        codes, ids = cells.entries(at["id"])
        own_ids = ids[codes]
    return BoxTable(
        source,
        xyxy,
        images,
        catalog_of(cells.rows, *labels),
        crowd=cells.flags(at["crowd"]) if "crowd" in at else np.zeros(len(xyxy), bool),
        place=cells.place,
        score=values[4].astype(np.float64, copy=False) if scored else None,
        own_ids=own_ids,
        sizes=_sizes(cells, at, xyxy, images),
        normalized=layout.normalized or (roles.normalized and xyxy.max(initial=0) <= 2),
        filled_columns={
            role: cells.header[k] for role, k in at.items() if role not in ("id", "crowd")
        },
    )


def table_from_columns(
    source: str,
    header: Sequence[str],
    columns: Sequence[Any],
    place: Callable[[int], str],
    layout: Layout,
    *,
    untyped: bool = False,
) -> BoxTable:
    roles = find_roles(header, source)
    if roles is None:
        raise BadFileError(
            f"{source}: the columns {', '.join(header):.200} do not give a box, "
            f"as xmin, ymin, xmax and ymax would; {LAYOUT_HELP}"
        )
    cells = Cells(header, columns, place, untyped)
    at = cells.filled_roles(roles.others)
    if not at.keys() & {"image", "image_id", "frame"} and not layout.columns:
        # A column of picture names is the image, whatever it is called.
        pictures = (k for k in range(len(header)) if PICTURE_SUFFIX.search(cells.first_text(k)))
        if (found := next(pictures, None)) is not None:
            at["image"] = found
    images = _images(cells, at)
    no_box = cells.blanks(roles.edges[0])
    if no_box.any() and images.known:  # a row with no coordinates lists an image that has no boxes
        no_box = np.logical_and.reduce([cells.blanks(edge) for edge in roles.edges])
        cells, images = cells.subset(~no_box), images._replace(codes=images.codes[~no_box])
    return _table(source, cells, roles, images, layout)
