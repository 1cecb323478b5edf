"""What every reader returns."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._arrays.inputs import Array, Indices
from .._formulas.formats import FORMATS
from .._graph.precision import FLOAT64
from .._native.groups import number_fixed_width, number_objects

PICTURE_SUFFIX = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|jp2|avif|heic|p[bgp]m|dcm)$", re.I)
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")


class BadFileError(ValueError):
    """A file cannot be read as boxes. The message gives the file, the place and the cause."""


class Catalog(NamedTuple):
    """A file's images or classes, those without boxes too, and which one each box has."""

    codes: Indices
    ids: Array | None = None
    names: Array | None = None
    positional: bool = False  # the ids are only line numbers in a list of class names

    @property
    def known(self) -> bool:
        return self.ids is not None or self.names is not None

    @property
    def size(self) -> int:
        return len(self.titles)

    @property
    def titles(self) -> Array:
        """What to call each entry in a table."""
        if self.names is not None:
            return self.names
        return np.array([""], object) if self.ids is None else self.ids


def texts(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def unnamed(count: int) -> Catalog:
    return Catalog(np.zeros(count, np.intp))


def distinct(values: Array) -> tuple[Indices, Array]:
    """A code for each value, and the values that the codes stand for, by first appearance."""
    if values.dtype.kind == "O":
        codes, found = number_objects(values.tolist())
        return codes, texts(found)
    codes, count = number_fixed_width(np.ascontiguousarray(values))
    entries = np.empty(count, values.dtype)
    entries[codes] = values
    return codes, entries


def as_integers(codes: Indices, names: Array) -> tuple[Indices, Array]:
    """If every name is an integer as a program would print it, the integers. "007" stays a name."""
    if not all(map(_INTEGER.fullmatch, names)):
        return codes, names
    merged, ids = distinct(np.array([int(name.partition(".")[0]) for name in names], np.int64))
    return merged[codes], ids


def by_name(names: Sequence[str]) -> Catalog:
    codes, found = number_objects(list(names))
    return Catalog(codes, names=texts(found))


@dataclass(frozen=True, eq=False, repr=False)
class BoxTable(Mapping[str, Array]):
    """The boxes of a file, as columns: `table.xyxy` or `table["xyxy"]`.

    Attributes
    ----------
    xyxy : ndarray, shape (N, 4)
        float64 corners: in pixels, or from 0 to 1 if `normalized`. Inverted boxes are kept.
    image, label : ndarray
        The file's own ids, or its names if it has no ids.
    image_name, label_name : ndarray
        Its names, or its ids if it has no names.
    score : ndarray or None
    crowd : ndarray of bool
        COCO's `iscrowd`, VOC's `difficult`, Open Images' `IsGroupOf`, or MOT's ignore flag.
    id : ndarray
        Each box's id in the file, or else its row.
    images, labels : Catalog
        Every image and class that the file lists, with or without boxes.
    sizes : ndarray, shape (images, 2), or None
        Width and height, with NaN where unknown.
    """

    source: str
    xyxy: Array
    images: Catalog
    labels: Catalog
    crowd: Array
    place: Callable[[int], str] = field(default="row {}".format)
    score: Array | None = None
    own_ids: Array | None = None
    sizes: Array | None = None
    normalized: bool = False
    # By role, the file's columns that no box may leave blank, as some box fills them.
    filled_columns: Mapping[str, str] = field(default_factory=dict)
    row_numbers: Indices | None = None  # in the whole file, if this is a part of one

    def __post_init__(self) -> None:
        limit = FLOAT64.farthest
        if self.xyxy.size and not -limit <= self.xyxy.min() <= self.xyxy.max() <= limit:
            row = int((~(np.abs(self.xyxy) <= limit)).any(axis=1).argmax())
            raise BadFileError(
                f"{self.place(row)}: the box {self.xyxy[row].tolist()} is not finite, or too large"
            )
        if self.score is not None and not (finite := np.isfinite(self.score)).all():
            raise BadFileError(
                f"{self.place(int(finite.argmin()))}: the score is missing or not finite"
            )

    @property
    def count(self) -> int:
        """The number of boxes. `len` gives the number of columns, as for any mapping."""
        return len(self.xyxy)

    @property
    def image(self) -> Array:
        return _own(self.images)[self.images.codes]

    @property
    def label(self) -> Array:
        return _own(self.labels)[self.labels.codes]

    @property
    def image_name(self) -> Array:
        return self.images.titles[self.images.codes]

    @property
    def label_name(self) -> Array:
        return self.labels.titles[self.labels.codes]

    @property
    def id(self) -> Array:
        return self.ids_of(np.arange(self.count))

    def rows_of(self, rows: Indices) -> Indices:
        return rows if self.row_numbers is None else self.row_numbers[rows]

    def ids_of(self, rows: Indices) -> Array:
        return self.rows_of(rows) if self.own_ids is None else self.own_ids[rows]

    def __iter__(self) -> Iterator[str]:
        return iter(("xyxy", "image", "label", "score", "crowd", "id", "image_name", "label_name"))

    def __getitem__(self, name: str) -> Any:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<BoxTable: {self.count:,} boxes on {self.images.size:,} images from {self.source}>"


def _own(catalog: Catalog) -> Array:
    return catalog.titles if catalog.ids is None else catalog.ids


def as_corners(columns: Any, fmt: str) -> Array:
    """Like `convert`, but bad boxes pass, to be reported by their place in the file."""
    corners = np.empty((len(columns[0]), 4))
    with np.errstate(all="ignore"):
        for start in range(0, len(corners), 8192):  # formats are plain arithmetic; stay in cache
            x, y = FORMATS[fmt].spans(
                [column[start : start + 8192].astype(float) for column in columns]
            )
            for column, edge in enumerate((x.low, y.low, x.high, y.high)):
                corners[start : start + 8192, column] = edge
    return corners
