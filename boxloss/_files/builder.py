"""From a reader's columns to a `BoxTable`: roles, units, flags and validation, for every source."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from .._formulas.column_names import plain
from .._formulas.formats import FORMATS
from .._graph.precision import FLOAT64
from .._types import Array
from .catalog import Catalog, unnamed
from .cells import Cells
from .class_names import with_class_names
from .entries import image_catalog, image_roles, label_catalog, link
from .errors import BadFileError
from .headers import settle_roles
from .raw import Evidence, Facts, RawTable, Request
from .roles import Roles
from .rotation import find_quads, hulls
from .table import BoxTable

DONT_CARE = "DontCare"  # KITTI's name for a region that forgives predictions of every class
_BLOCK = 8192  # rows that stay in cache


def build(raw: RawTable, request: Request, evidence: Evidence | None = None) -> BoxTable:
    evidence = evidence or Evidence()
    raw, roles = settle_roles(raw, request.layout, evidence)
    cells, at = Cells(raw.boxes, raw, request.decimal, evidence), roles.others
    edges, scores = _numbers(cells, roles)

    listed = cells if raw.images is None else Cells(raw.images, raw, request.decimal, evidence)
    listed_roles = image_roles(listed, roles if listed is cells else None, raw.source)
    images = image_catalog(listed, listed_roles)
    sizes = _sizes(listed, listed_roles.others, images, edges if listed is cells else None)
    if raw.owners is not None:
        images = images.with_codes(images.codes[raw.owners])
    elif listed is not cells:
        images = link(images, listed, cells.entries(at["image_id"], ids=True))
        sizes = None if sizes is None else _padded(sizes, images.size)
    elif images.known and (rows := _rows_with_boxes(edges, scores)) is not None:
        cells.keep_only(rows)
        images, edges = images.with_codes(images.codes[rows]), [edge[rows] for edge in edges]
        scores = None if scores is None else scores[rows]

    xyxy = _checked_corners(cells, roles, edges)
    quads = None
    if roles.fmt == "quad" or "angle" in at:
        quads = find_quads(cells, roles, edges, xyxy, raw.facts.angles or request.layout.angles)
    if quads is not None:
        xyxy = hulls(quads)
    taken = {listed_roles.others.get("image")} if listed is cells else set()
    labels = label_catalog(cells, at, taken, raw) if len(xyxy) or raw.classes else unnamed(0)
    normalized = request.layout.normalized or raw.normalized or _says_normalized(cells, at, xyxy)
    crowd, ignore = _flags(cells, at, labels)
    table = BoxTable(
        raw.source,
        xyxy,
        images,
        labels,
        crowd,
        ignore,
        place=cells.place,
        score=_checked_scores(cells, at, scores),
        own_ids=cells.plain_ids(at["id"]) if "id" in at else None,
        area=cells.optional_numbers(at["area"]) if "area" in at and not normalized else None,
        sides=(_owned(edges[2]), _owned(edges[3]))
        if roles.fmt == "xywh" and quads is None
        else None,
        sizes=sizes,
        quads=quads,
        normalized=normalized,
        facts=raw.facts if images.known and labels.known else _with_unused(raw, cells, roles),
    )
    return with_class_names(table, raw.class_names if request.names is None else request.names)


def _with_unused(raw: RawTable, cells: Cells, roles: Roles) -> Facts:
    used = {*roles.edges, *roles.others.values(), *roles.scopes}
    names = (
        name.strip()
        for at, name in enumerate(cells.header)
        if at not in used
        and name.strip()
        and not name.startswith("Unnamed")
        and cells.groups_rows(at)
    )
    return dataclasses.replace(raw.facts, unused=tuple(names))


def _numbers(cells: Cells, roles: Roles) -> tuple[list[Array], Array | None]:
    """The four edges, and the scores or None."""
    if "score" not in roles.others:
        return cells.numbers(roles.edges), None
    *edges, scores = cells.numbers([*roles.edges, roles.others["score"]])
    scored = len(scores) and (scores[0] == scores[0] or not np.isnan(scores).all())
    return edges, scores if cells.evidence.any("scored", scored) else None


def _rows_with_boxes(edges: Sequence[Array], scores: Array | None) -> Array | None:
    """None if all have. A row with no coordinates and no score only lists its image."""
    if not np.isnan(edges[0].sum(dtype=np.float64)):
        return None
    no_box = np.logical_and.reduce([np.isnan(edge) for edge in edges])
    return np.flatnonzero(~no_box if scores is None else ~no_box | (scores > 0))


def as_corners(columns: Sequence[Array], fmt: str) -> Array:
    """Like `convert`, but bad boxes pass, to be reported by their place in the source."""
    corners = np.empty((len(columns[0]), 4))
    with np.errstate(all="ignore"):
        for start in range(0, len(corners), _BLOCK):
            block = [column[start : start + _BLOCK].astype(float, copy=False) for column in columns]
            x, y = FORMATS[fmt].spans(block)  # type: ignore[arg-type]  # it is plain arithmetic
            for column, edge in enumerate((x.low, y.low, x.high, y.high)):
                corners[start : start + _BLOCK, column] = edge
    return corners


def _checked_corners(cells: Cells, roles: Roles, edges: Sequence[Array]) -> Array:
    is_quad, limit = roles.fmt == "quad", FLOAT64.farthest
    xyxy = (
        hulls(np.column_stack(edges).astype(float))
        if is_quad
        else as_corners(edges, str(roles.fmt))
    )
    if xyxy.size and not -limit <= xyxy.min() <= xyxy.max() <= limit:
        bad = np.asarray(~(np.abs(xyxy) <= limit).all(axis=1))
        row = int(bad.argmax())
        for at, edge in zip(roles.edges, edges, strict=True):
            if not np.isfinite(edge[row]):
                cells.refuse(at, bad, "finite")
        raise BadFileError(cells.place(row), f"the box {xyxy[row].tolist()} is too large")
    return xyxy


def _checked_scores(cells: Cells, at: Mapping[str, int], scores: Array | None) -> Array | None:
    if scores is None:
        return None
    if not (finite := np.isfinite(scores)).all():
        cells.refuse(at["score"], ~finite, "finite")
    return _owned(scores)


def _owned(values: Array) -> Array:
    """Packed float64 that no data frame of the user's can change afterwards."""
    return values.astype(np.float64, copy=not values.flags.owndata)


def _flags(cells: Cells, at: Mapping[str, int], labels: Catalog) -> tuple[Array, Array]:
    """`crowd` and `ignore`. A region that is only COCO's `"ignore": 1` has both."""
    crowd, ignore = (
        cells.flags(at[role]) if role in at else np.zeros(len(labels.codes), bool)
        for role in ("crowd", "ignore")
    )
    if "ignore_region" in at:
        regions = cells.flags(at["ignore_region"]) & ~crowd
        crowd, ignore = crowd | regions, ignore & ~crowd | regions
    if labels.names is not None and DONT_CARE in labels.names:
        crowd = crowd | (labels.names == DONT_CARE)[labels.codes]
    return crowd, ignore


def _says_normalized(cells: Cells, at: Mapping[str, int], xyxy: Array) -> bool:
    if "normalized" in at:
        flags = cells.flags(at["normalized"])
        if (normalized := cells.evidence.any("normalized", flags.any())) and not flags.all():
            cells.refuse(at["normalized"], ~flags, "1 as in other rows")
        return normalized
    open_images = {"imageid", "labelname", "xmin"}.issubset(map(plain, cells.header))
    return open_images and not cells.evidence.any("pixels", xyxy.max(initial=0) > 2)


def _sizes(
    cells: Cells, at: Mapping[str, int], images: Catalog, corners: Sequence[Array] | None
) -> Array | None:
    for roles in (("image_width", "image_height"), ("w", "h")):
        if not at.keys() >= set(roles):
            continue
        given = [cells.optional_numbers(at[role]) for role in roles]
        if "w" in roles and corners is not None:
            # Beside four corners, width and height are the image's, unless they are the box's.
            gaps = [np.abs(given[k] - (corners[k + 2] - corners[k])) for k in range(2)]
            if not cells.evidence.any("sizes of images", any((gap > 1.001).any() for gap in gaps)):
                return None
        sizes = np.full((images.size, 2), np.nan)
        for axis, side in enumerate(given):
            known = side > 0
            sizes[images.codes[known], axis] = side[known]
        return sizes
    return None


def _padded(sizes: Array, count: int) -> Array:
    return np.vstack([sizes, np.full((count - len(sizes), 2), np.nan)])
