"""Two files brought onto common images, classes and units."""

import numpy as np

from .._arrays.inputs import Array
from .._files.reading import PathLike, read_boxes
from .._files.table import BadFileError, BoxTable, Catalog, unnamed
from .._formulas.definition import Formula
from .._wording import counted
from .joining import Joined, join
from .sides import Side

Source = BoxTable | PathLike
ImageSize = tuple[float, float] | None
# Stretching an image changes distances and shapes, but not ratios of areas.
_SIZE_FREE = ("iou", "giou", "iof", "ios", "log_iou", "alpha_iou")


def as_table(source: Source) -> BoxTable:
    return source if isinstance(source, BoxTable) else read_boxes(source)


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise ValueError(f"the IoU threshold must be above 0 and at most 1; got {iou}")
    return iou


def _examples(*catalogs: Catalog) -> str:
    first, second = (
        ", ".join(map(repr, catalog.titles[:3].tolist())) if catalog.known else "none named"
        for catalog in catalogs
    )
    return f"the first has {first}, the second {second}"


class Pairing:
    """`whole` is false for one partition of a larger job, which may well share nothing."""

    def __init__(
        self,
        first: BoxTable,
        second: BoxTable,
        *,
        ignore_classes: bool = False,
        image_size: ImageSize = None,
        min_scores: tuple[float | None, float | None] = (None, None),
        whole: bool = True,
    ) -> None:
        self.sources = f"{first.source} and {second.source}"
        self.notes: list[str] = []
        self._checked = whole and first.count > 0 and second.count > 0
        self.images = self._join_images(first, second)
        self.labels = join(first.labels, second.labels, self.sources, images=False)
        self.by_class = not ignore_classes and first.labels.known and second.labels.known
        if self._checked and not ignore_classes:
            self._check_classes(first, second)
        self.first, self.second = (
            Side(table, images[table.images.codes], labels[table.labels.codes], least)
            for table, images, labels, least in zip(
                (first, second), self.images[:2], self.labels[:2], min_scores, strict=True
            )
        )
        for table, least in zip((first, second), min_scores, strict=True):
            if least is not None and table.count and table.score is None:
                self.notes.append(f"{table.source} has no scores, so all its boxes are kept.")
            if table.count and not table.images.known:
                self.notes.append(f"{table.source} names no images, so it counts as one image.")
        self.sizes = self._sizes(image_size)
        self.partly_normalized = False
        self.normalized = self._to_common_units(whole)

    def _join_images(self, first: BoxTable, second: BoxTable) -> Joined:
        a, b = first.images, second.images
        if a.known != b.known:  # a file that names no image is on the other's only one
            named = a if a.known else b
            if named.size == 1 or not (second if a.known else first).count:
                own, other = np.arange(named.size), np.zeros(1, np.intp)
                own, other = (own, other) if a.known else (other, own)
                return Joined(own, other, named.titles, "ids")
        joined = join(a, b, self.sources, images=True)
        if self._checked and not joined.shared:
            raise BadFileError(f"{self.sources} share no image: {_examples(a, b)}")
        if self._checked and (extra := b.size - joined.shared):
            self.notes.append(
                f"{first.source} does not list {counted(extra, 'image')} of {second.source}."
            )
        return joined

    def _check_classes(self, first: BoxTable, second: BoxTable) -> None:
        a, b, joined = first.labels, second.labels, self.labels
        if not self.by_class:
            bare = second if a.known else first
            self.notes.append(f"{bare.source} names no classes, so any two boxes may match.")
            return
        advice = "Give the class names (--names), or ignore classes (--ignore-classes)"
        if not joined.shared:
            raise BadFileError(f"{self.sources} share no class: {_examples(a, b)}. {advice}")
        if (a.positional or b.positional) and (a.names is None) != (b.names is None):
            listed, numbered = joined[:2] if b.names is None else joined[1::-1]
            if not np.isin(numbered, listed).all():
                raise BadFileError(f"{self.sources} number their classes differently. {advice}")
            self.notes.append(
                "Classes are joined by number, as only one file names them. "
                "If the two number them differently, give the class names (--names)."
            )
        used = joined.second[np.bincount(b.codes, minlength=b.size) > 0]
        if strangers := joined.titles[np.setdiff1d(used, joined.first)].tolist():
            self.notes.append(
                f"{first.source} does not have {counted(len(strangers), 'class', 'classes')} of "
                f"{second.source}, such as {strangers[0]!r}."
            )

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

    def _to_common_units(self, whole: bool) -> bool:
        """Scale normalised boxes to pixels if the sizes are known. True if both stay normalised."""
        sides = [side for side in (self.first, self.second) if side.table.count or not whole]
        scaled = [side for side in sides if side.table.normalized]
        unsized = np.isnan(self.sizes[:, 0])
        lacking = any(unsized[side.image].any() for side in scaled)
        if len(scaled) == len(sides) and (lacking or (sides and unsized.all())):
            return True
        if lacking:
            # The boxes of an image that the other file leaves empty match nothing at any size.
            first, second = (side.image[unsized[side.image]] for side in sides)
            if len(needed := np.intersect1d(first, second)):
                raise BadFileError(
                    f"{scaled[0].table.source} is normalised and the other file is not, but "
                    f"neither gives the size of image {self.images.titles.tolist()[needed[0]]!r}: "
                    "set the image size (--image-size)"
                )
            self.notes.append(
                "Images that only one file has boxes on keep coordinates from 0 to 1, "
                "where their size is unknown."
            )
        for side in scaled:
            side.xyxy = side.xyxy * np.tile(np.nan_to_num(self.sizes, nan=1), 2)[side.image]
        self.partly_normalized = lacking

        reach = [side.xyxy[:1000].max(initial=0) for side in sides]
        for side, own in zip(sides, reach, strict=True):
            pixels_expected = max(reach) > 32 or not unsized.all()
            if self._checked and 0 < own <= 1.5 and pixels_expected and not side.table.normalized:
                raise BadFileError(
                    f"{side.table.source} has coordinates from 0 to 1 where pixels are expected: "
                    "add the word normalized to its layout"
                )
        return False

    def groups(self, side: Side) -> tuple[Array, ...]:
        return (side.image, side.label) if self.by_class else (side.image,)


def check_units(pairing: Pairing, formula: Formula) -> None:
    if pairing.normalized and formula.definition.built_in and formula.name not in _SIZE_FREE:
        raise ValueError(
            f"{formula.name} needs pixels, but the boxes are normalised: "
            "set the image size (--image-size)"
        )


def alone(
    table: BoxTable, *, min_score: float | None = None, image_size: ImageSize = None
) -> Pairing:
    """A file with nothing beside it."""
    nothing = BoxTable("", np.empty((0, 4)), unnamed(0), unnamed(0), np.empty(0, bool))
    return Pairing(table, nothing, min_scores=(min_score, None), image_size=image_size)
