"""Two files brought onto common images, classes and units."""

import numpy as np

from .._arrays.inputs import Array, Indices
from .._files.reading import PathLike, read_boxes
from .._files.table import BadFileError, BoxTable, Catalog, unnamed
from .._formulas.definition import Formula
from .._wording import counted
from .joining import Joined, join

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


def _examples(catalog: Catalog) -> str:
    return ", ".join(map(repr, catalog.titles[:3].tolist())) if catalog.known else "none named"


class Side:
    """The boxes of one file that take part, with shared codes for their images and classes."""

    def __init__(
        self, table: BoxTable, images: Indices, labels: Indices, min_score: float | None
    ) -> None:
        self.table = table
        dropping = min_score is not None and table.score is not None
        self.kept = np.flatnonzero(table.score >= min_score) if dropping else None  # type: ignore[operator]
        self.xyxy, self.crowd = self._kept(table.xyxy), self._kept(table.crowd)
        self.score = None if table.score is None else self._kept(table.score)
        self.image, self.label = self._kept(images), self._kept(labels)

    def _kept(self, column: Array) -> Array:
        return column if self.kept is None else column[self.kept]

    def rows(self, chosen: Indices) -> Indices:
        """Positions in the table."""
        return chosen if self.kept is None else self.kept[chosen]

    def inverted(self) -> Indices:
        x1, y1, x2, y2 = self.xyxy.T
        return np.flatnonzero((x2 < x1) | (y2 < y1))

    def columns(self, prefix: str, chosen: Indices) -> dict[str, Array]:
        """Who and where the chosen boxes are. -1 stands for no box, and gives empty cells."""
        present = chosen >= 0

        def spread(values: Array) -> Array:
            if present.all():
                return values
            full = np.full(len(chosen), np.nan if values.dtype.kind == "f" else 0, values.dtype)
            full[present] = values
            if values.dtype.kind == "O":
                full[~present] = None
            return np.ma.array(full, mask=~present) if values.dtype.kind in "iu" else full

        rows = self.rows(chosen[present])
        columns = {"id": self.table.ids_of(rows), "row": self.table.rows_of(rows)}
        columns |= zip(("x1", "y1", "x2", "y2"), self.xyxy[chosen[present]].T, strict=True)
        if self.score is not None:
            columns["score"] = self.score[chosen[present]]
        return {f"{prefix}_{name}": spread(values) for name, values in columns.items()}


class Pairing:
    """`whole` is false for one partition of a larger job, which may well share nothing."""

    def __init__(
        self,
        first: BoxTable,
        second: BoxTable,
        *,
        ignore_classes: bool = False,
        image_size: ImageSize = None,
        min_score: float | None = None,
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
        if min_score is not None and first.score is None and second.score is None and self._checked:
            raise ValueError(f"a least score was given, but {self.sources} have no scores")
        self.first, self.second = (
            Side(table, images[table.images.codes], labels[table.labels.codes], min_score)
            for table, images, labels in (
                (first, self.images.first, self.labels.first),
                (second, self.images.second, self.labels.second),
            )
        )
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
            raise BadFileError(
                f"{self.sources} share no image: the first has {_examples(a)}, the second {_examples(b)}"
            )
        if self._checked and (extra := b.size - joined.shared):
            self.notes.append(
                f"{first.source} does not list {counted(extra, 'image')} of {second.source}."
            )
        return joined

    def _check_classes(self, first: BoxTable, second: BoxTable) -> None:
        a, b, joined = first.labels, second.labels, self.labels
        if not self.by_class:
            if a.known != b.known:
                self.notes.append("Only one file has classes, so boxes match whatever their class.")
            return
        advice = "Give the list of class names with the names option, or ignore classes"
        if not joined.shared:
            raise BadFileError(
                f"{self.sources} share no class: the first has {_examples(a)}, the second {_examples(b)}. {advice}"
            )
        strangers = joined.titles[
            np.setdiff1d(
                joined.second[np.unique(b.codes)] if joined.shared < b.size else [], joined.first
            ).astype(np.intp)
        ]
        if (
            joined.by == "ids"
            and (a.positional or b.positional)
            and (a.names is None) != (b.names is None)
        ):
            listed, bare = (
                (joined.first, joined.second) if b.names is None else (joined.second, joined.first)
            )
            if not np.isin(bare, listed).all():
                raise BadFileError(f"{self.sources} number their classes differently. {advice}")
            self.notes.append(
                f"Classes are joined by number, as only one file names them. {advice}, if they are numbered differently."
            )
        if len(strangers):
            self.notes.append(
                f"{first.source} does not have {counted(len(strangers), 'class', 'classes')} of "
                f"{second.source}, such as {strangers.tolist()[0]!r}."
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
            if len(needed := np.intersect1d(*(side.image[unsized[side.image]] for side in sides))):
                raise BadFileError(
                    f"{scaled[0].table.source} is normalised and the other file is not, but neither gives the "
                    f"size of image {self.images.titles.tolist()[needed[0]]!r}: set the image size option"
                )
            self.notes.append(
                "On images of unknown size that only one file has boxes on, coordinates stay from 0 to 1."
            )
        for side in scaled:
            side.xyxy = side.xyxy * np.tile(np.nan_to_num(self.sizes, nan=1), 2)[side.image]
        self.partly_normalized = lacking

        reach = [side.xyxy[:1000].max(initial=0) for side in sides]
        for side, own in zip(sides, reach, strict=True):
            if self._checked and 0 < own <= 1.5 and max(reach) > 32 and not side.table.normalized:
                raise BadFileError(
                    f"{side.table.source} has coordinates from 0 to 1, but the other file has pixels: "
                    "add the word normalized to its layout"
                )
        return False

    def groups(self, side: Side) -> tuple[Array, ...]:
        return (side.image, side.label) if self.by_class else (side.image,)


def check_units(pairing: Pairing, formula: Formula) -> None:
    if pairing.normalized and formula.definition.built_in and formula.name not in _SIZE_FREE:
        raise ValueError(
            f"{formula.name} needs pixels, but the boxes are normalised: set the image size option"
        )


def alone(
    table: BoxTable, *, min_score: float | None = None, image_size: ImageSize = None
) -> Pairing:
    """A file with nothing beside it."""
    nothing = BoxTable("", np.empty((0, 4)), unnamed(0), unnamed(0), np.empty(0, bool))
    return Pairing(table, nothing, min_score=min_score, image_size=image_size)
