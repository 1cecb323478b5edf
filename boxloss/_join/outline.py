"""What the join needs to know of a source, and what the user may tell it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._files.catalog import Catalog, unnamed
from .._files.raw import Facts
from .._files.table import BoxTable
from .._types import Array, Indices
from .._wording import check_choice

ImageSize = tuple[float, float] | None
IMAGE_KEYS = ("name", "stem", "alias", "id", "number")
CLASS_MAPS = ("80to91", "91to80", "position")


@dataclass(frozen=True)
class JoinOptions:
    """docs/files.md explains them."""

    ignore_classes: bool = False
    image_size: ImageSize = None
    image_key: str | None = None
    image_offset: int | None = None
    class_offset: int | None = None
    class_map: str | None = None
    in_parts: bool = False  # as tiles are: each source may have its own images and classes

    def __post_init__(self) -> None:
        if self.image_size is not None and not all(0 < side < np.inf for side in self.image_size):
            raise ValueError(
                f"the image size must be a positive width and height; got {self.image_size}"
            )
        if self.image_key is not None:
            check_choice("the image key", self.image_key, IMAGE_KEYS)
        if self.class_map is not None:
            check_choice("the class map", self.class_map, CLASS_MAPS)
        for offset in (self.image_offset, self.class_offset):
            if offset is not None and not isinstance(offset, int | np.integer):
                raise TypeError(f"an offset must be an integer, not {offset!r}")


class Sample(NamedTuple):
    """Some boxes, in the order of their source, with their entries in its catalogs."""

    xyxy: Array
    image: Indices
    label: Indices
    score: Array  # 1 where there is none

    @classmethod
    def of(cls, table: BoxTable, images: Array) -> "Sample":
        """The objects on the images that are marked."""
        rows = np.flatnonzero(images[table.images.codes])
        rows = rows[~table.crowd[rows]]
        scores = np.ones(len(rows)) if table.score is None else table.score[rows]
        return cls(table.xyxy[rows], table.images.codes[rows], table.labels.codes[rows], scores)

    def take(self, rows: Array) -> "Sample":
        return Sample(*(column[rows] for column in self))


class Outline(NamedTuple):
    source: str
    images: Catalog  # the codes of both catalogs are not used
    labels: Catalog
    boxes_by_image: Indices
    boxes_by_label: Indices
    objects_by_label: Indices  # the boxes that are neither crowds nor ignored
    sizes: Array | None
    score_range: tuple[float, float] | None
    normalized: bool
    facts: Facts
    sample: Callable[[Array], Sample]
    rotated: bool = False

    @classmethod
    def of(cls, table: BoxTable) -> "Outline":
        by_label, flagged = table.labels.counts(), table.crowd | table.ignore
        return cls(
            table.source,
            table.images,
            table.labels,
            table.images.counts(),
            by_label,
            by_label - np.bincount(table.labels.codes[flagged], minlength=len(by_label)),
            table.sizes,
            None
            if table.score is None
            else (table.score.min(initial=np.inf), table.score.max(initial=-np.inf)),
            table.normalized,
            table.facts,
            lambda images: Sample.of(table, images),
            table.quads is not None,
        )

    @property
    def scored(self) -> bool:
        return self.score_range is not None

    @property
    def boxes(self) -> int:
        return int(self.boxes_by_image.sum())


NOTHING = BoxTable(
    "", np.empty((0, 4)), unnamed(0), unnamed(0), np.empty(0, bool), np.empty(0, bool)
)


def both(first: Outline, second: Outline) -> str:
    return (
        "the two sources"
        if first.source == second.source
        else f"{first.source} and {second.source}"
    )


def _in_full(catalog: Catalog) -> str:
    parts = catalog.parts().items()
    return ", ".join(f"{name} {part[:1].tolist()[0]!r}" for name, part in parts if len(part))


def examples(*catalogs: Catalog) -> str:
    first, second = (
        ", ".join(map(repr, catalog.titles[:3].tolist())) if catalog.known else "none named"
        for catalog in catalogs
    )
    if first == second:  # they differ in something that titles leave out, such as the frame
        first, second = (f"({_in_full(catalog)})" for catalog in catalogs)
    return f"the first has {first}, the second {second}"
