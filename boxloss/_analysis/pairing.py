"""Two files brought onto common images, classes and units."""

from collections.abc import Sequence

import numpy as np

from .._arrays.inputs import Array
from .._files.reading import PathLike, read_boxes
from .._files.table import BadFileError, BoxTable, unnamed
from .._formulas.definition import Formula
from .checks import Contact, Overview, review
from .joining import Joined, join
from .sides import Side

Source = BoxTable | PathLike
ImageSize = tuple[float, float] | None
# Stretching an image changes distances and shapes, but not ratios of areas.
_SIZE_FREE = ("iou", "giou", "iof", "ios", "log_iou", "alpha_iou")
NOTHING = BoxTable("", np.empty((0, 4)), unnamed(0), unnamed(0), np.empty(0, bool))


def as_table(source: Source) -> BoxTable:
    return source if isinstance(source, BoxTable) else read_boxes(source)


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise ValueError(f"the IoU threshold must be above 0 and at most 1; got {iou}")
    return iou


class Pairing:
    """For one partition of a larger job, `wholes` describes the files that the tables are parts of.

    A partition may well share nothing, so the checks and notes are then left to the caller.
    """

    def __init__(
        self,
        first: BoxTable,
        second: BoxTable,
        *,
        ignore_classes: bool = False,
        image_size: ImageSize = None,
        min_scores: tuple[float | None, float | None] = (None, None),
        wholes: Sequence[Overview] = (),
    ) -> None:
        files = wholes or (Overview.of(first), Overview.of(second))
        self.sources = f"{first.source} and {second.source}"
        self.images = self._join_images(first, second)
        self.labels = join(first.labels, second.labels, self.sources, images=False)
        self.by_class = not ignore_classes and first.labels.known and second.labels.known
        self.first, self.second = sides = [
            Side(table, images[table.images.codes], labels[table.labels.codes], least)
            for table, images, labels, least in zip(
                (first, second), self.images[:2], self.labels[:2], min_scores, strict=True
            )
        ]
        self.sizes = self._sizes(image_size)
        self.normalized = self.partly_normalized = False
        self._to_common_units(
            [side for side, file in zip(sides, files, strict=True) if file.boxes],
            sizes_given=any(sizes is not None for sizes in (image_size, first.sizes, second.sizes)),
        )
        self.contact = Contact(
            self.images.shared,
            second.images.size - self.images.shared,
            [side.xyxy.max(initial=0) for side in sides],
            not np.isnan(self.sizes[:, 0]).all(),
            self.partly_normalized,
        )
        classes = None if ignore_classes else self.labels
        self.notes = [] if wholes else review(files, self.contact, classes, min_scores)

    def _join_images(self, first: BoxTable, second: BoxTable) -> Joined:
        a, b = first.images, second.images
        if a.known != b.known:  # a file that names no image is on the other's only one
            named = a if a.known else b
            if named.size == 1 or not (second if a.known else first).count:
                own, other = np.arange(named.size), np.zeros(1, np.intp)
                own, other = (own, other) if a.known else (other, own)
                return Joined(own, other, named.titles)
        return join(a, b, self.sources, images=True)

    def _sizes(self, image_size: ImageSize) -> Array:
        sizes = np.full((len(self.images.titles), 2), np.nan)
        if image_size is not None:
            if not all(0 < side < np.inf for side in image_size):
                raise ValueError(
                    f"the image size must be a positive width and height; got {image_size}"
                )
            sizes[:] = image_size
        for side, positions in ((self.second, self.images.second), (self.first, self.images.first)):
            if (own := side.table.sizes) is not None:
                known = ((own > 0) & (own < 1e18)).all(axis=1)
                sizes[positions[known]] = own[known]
        return sizes

    def _to_common_units(self, sides: Sequence[Side], sizes_given: bool) -> None:
        """Scale normalised boxes to pixels, unless all are normalised and a size is unknown."""
        scaled = [side for side in sides if side.table.normalized]
        unsized = np.isnan(self.sizes[:, 0])
        lacking = any(unsized[side.image].any() for side in scaled)
        if scaled and len(scaled) == len(sides) and (lacking or not sizes_given):
            self.normalized = True
            return
        if lacking:
            # The boxes of an image that the other file leaves empty match nothing at any size.
            first, second = (side.image[unsized[side.image]] for side in sides)
            if len(needed := np.intersect1d(first, second)):
                raise BadFileError(
                    f"{scaled[0].table.source} is normalised and the other file is not, but "
                    f"neither gives the size of image {self.images.titles.tolist()[needed[0]]!r}: "
                    "set the image size (--image-size)"
                )
        for side in scaled:
            side.xyxy = side.xyxy * np.tile(np.nan_to_num(self.sizes, nan=1), 2)[side.image]
        self.partly_normalized = lacking

    def groups(self, side: Side) -> tuple[Array, ...]:
        return (side.image, side.label) if self.by_class else (side.image,)


def check_units(pairing: Pairing, formula: Formula) -> None:
    if pairing.normalized and formula.definition.built_in and formula.name not in _SIZE_FREE:
        raise ValueError(
            f"{formula.name} needs pixels, but the boxes are normalised: "
            "set the image size (--image-size)"
        )


def alone(table: BoxTable, min_score: float | None) -> Pairing:
    """A file with nothing beside it."""
    return Pairing(table, NOTHING, min_scores=(min_score, None))
