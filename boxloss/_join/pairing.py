"""The boxes of two sources, as an analysis sees them."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.matrices import convert
from .._files.raw import Facts, Place
from .._files.table import BoxTable
from .._formulas.catalog import for_format
from .._formulas.column_names import CORNERS
from .._formulas.definition import Formula
from .._types import Array, Indices
from .._wording import option
from .join import Join, join
from .outline import JoinOptions, Outline


def inverted_rows(xyxy: Array) -> Indices:
    x1, y1, x2, y2 = xyxy.T
    return np.flatnonzero((x2 < x1) | (y2 < y1))


def take_or(column: Array, rows: Indices, fill: Any) -> Array:
    """`column[rows]`, with `fill` where a row is -1, for no box."""
    return np.asarray(np.append(column, fill)[rows])


def _recoded(codes: Indices, places: Indices) -> Indices:
    return codes if np.array_equal(places, np.arange(len(places))) else places.take(codes)


@dataclass(frozen=True)
class Side:
    """One source's boxes in common units, with joined codes for their images and classes."""

    xyxy: Array
    image: Indices
    label: Indices
    crowd: Array
    ignore: Array
    score: Array | None
    area: Array | None  # the source's own
    width: Array | None  # as written, if they were
    height: Array | None
    ids: Array | None
    rows: Indices | None  # in the source, if these are only some of its boxes
    place: Place  # of a row in the source
    quads: Array | None = None  # of rotated boxes, whose hulls `xyxy` then holds

    @classmethod
    def of(cls, table: BoxTable, images: Indices, labels: Indices, scales: Array | None) -> "Side":
        """`images`, `labels` and `scales` have a value for each of the table's own entries."""
        image, label = _recoded(table.images.codes, images), _recoded(table.labels.codes, labels)
        xyxy = table.xyxy if scales is None else table.xyxy * scales[table.images.codes]
        quads = table.quads
        if quads is not None and scales is not None:
            quads = quads * np.tile(scales[table.images.codes], 2)
        width, height = table.sides if table.sides and not table.normalized else (None, None)
        return cls(
            xyxy,
            image,
            label,
            table.crowd,
            table.ignore,
            table.score,
            table.area,
            width,
            height,
            table.own_ids,
            None,
            table.place,
            quads,
        )

    @property
    def count(self) -> int:
        return len(self.xyxy)

    @property
    def boxes(self) -> Array:
        """In the format `fmt`."""
        return self.xyxy if self.quads is None else self.quads

    @property
    def fmt(self) -> str:
        return "xyxy" if self.quads is None else "quad"

    def arrays(self) -> dict[str, Array]:
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def replace(self, **columns: Any) -> "Side":
        return dataclasses.replace(self, **columns)

    def box_areas(self) -> Array:
        if self.quads is not None:
            (ax, ay), (bx, by) = (self.quads[:, 4:] - self.quads[:, :4]).T.reshape(2, 2, -1)
            return np.asarray(np.abs(ax * by - ay * bx) / 2)
        if self.width is not None and self.height is not None:
            return np.asarray(self.width * self.height)
        x1, y1, x2, y2 = self.xyxy.T
        return np.asarray((x2 - x1) * (y2 - y1))

    def inverted(self) -> Indices:
        if self.width is None or self.height is None:
            return inverted_rows(self.xyxy)
        return np.flatnonzero((self.width < 0) | (self.height < 0))

    def areas(self) -> Array:
        """The source's own, where it gives them."""
        if self.area is None:
            return self.box_areas()
        return np.where(np.isnan(self.area), self.box_areas(), self.area)

    def take(self, chosen: Indices) -> "Side":
        columns = {name: column.take(chosen, axis=0) for name, column in self.arrays().items()}
        return self.replace(**columns | {"rows": self.rows_of(chosen)})

    def at_least(self, min_score: float | None) -> "Side":
        if not min_score or self.score is None:
            return self
        return self.take(np.flatnonzero(self.score >= min_score))

    def reaches(self, min_score: float | None) -> Array:
        """0 keeps every box, as None does, even if scores are negative."""
        if not min_score or self.score is None:
            return np.ones(self.count, bool)
        return self.score >= min_score

    def rows_of(self, chosen: Indices) -> Indices:
        return chosen if self.rows is None else self.rows[chosen]

    def places_of(self, chosen: Indices) -> Indices:
        """As `rows_of`, but -1 stays."""
        return chosen if self.rows is None else take_or(self.rows, chosen, -1)

    def ids_of(self, chosen: Indices) -> Array:
        return self.rows_of(chosen) if self.ids is None else self.ids[chosen]

    def columns(self, prefix: str, chosen: Indices) -> dict[str, Array]:
        """Who and where the chosen boxes are. -1 stands for no box, and gives empty cells."""
        present = chosen >= 0
        rows = chosen[present]
        columns = {"id": self.ids_of(rows), "row": self.rows_of(rows)}
        columns |= zip(CORNERS, self.boxes[rows].T, strict=False)
        if self.score is not None:
            columns["score"] = self.score[rows]
        return {f"{prefix}_{name}": spread(values, present) for name, values in columns.items()}


def in_one_geometry(first: Side, second: Side) -> tuple[Side, Side]:
    """Beside rotated boxes, upright ones become quadrilaterals too."""
    if first.fmt == second.fmt:
        return first, second
    first, second = (
        own
        if own.quads is not None
        else own.replace(quads=convert(own.xyxy, "xyxy", "quad", invalid="empty"))
        for own in (first, second)
    )
    return first, second


def spread(values: Array, present: Array) -> Array:
    """A column with `values` where `present`, and empty cells elsewhere."""
    if present.all():
        return values
    full = np.full(len(present), {"f": np.nan, "O": None}.get(values.dtype.kind, 0), values.dtype)
    full[present] = values
    return np.ma.array(full, mask=~present) if values.dtype.kind in "iu" else full


class Pairing(NamedTuple):
    """Two sides, whole or on the images of one partition."""

    first: Side
    second: Side
    images: Array  # titles
    labels: Array
    sizes: Array
    by_class: bool
    normalized: bool
    first_image: int = 0  # the position of `images[0]` in the whole job

    def labels_of(self, side: Side, chosen: Indices) -> Array:
        """-1 stands for no box."""
        return spread(self.labels[side.label[chosen[chosen >= 0]]], chosen >= 0)

    def groups(self, side: Side) -> tuple[Array, ...]:
        return (side.image, side.label) if self.by_class else (side.image,)


class Context(NamedTuple):
    """What is known of a whole job, however its boxes are spread."""

    outlines: tuple[Outline, Outline]
    join: Join
    options: JoinOptions

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(outline.source for outline in self.outlines if outline.source)

    @property
    def facts(self) -> tuple[Facts, Facts]:
        return self.outlines[0].facts, self.outlines[1].facts

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.facts[0].inputs + self.facts[1].inputs

    @property
    def settings(self) -> dict[str, Any]:
        """The options for reading and joining that were given."""
        given = dataclasses.asdict(self.options)
        for outline, which in zip(self.outlines, ("first", "second"), strict=True):
            given |= {f"{name} of the {which}": own for name, own in outline.facts.options}
        return {name: own for name, own in given.items() if own is not None and own is not False}

    @property
    def fmt(self) -> str:
        """Of the boxes of both sides."""
        return "quad" if any(outline.rotated for outline in self.outlines) else "xyxy"

    def check_units(self, formula: Formula) -> None:
        for_format(formula, self.fmt)
        if self.join.units.normalized and formula.definition.needs_pixels:
            raise ValueError(
                f"{formula.name} needs pixels, but the boxes are normalised: give the pictures "
                f"({option('images')}) or the image size ({option('image_size')})"
            )


def pair(first: BoxTable, second: BoxTable, options: JoinOptions) -> tuple[Context, Pairing]:
    outlines = Outline.of(first), Outline.of(second)
    found = join(*outlines, options)
    sides = [
        Side.of(
            table,
            found.images[k],
            found.labels[k],
            found.units.scales(found.images[k], table.normalized),
        )
        for k, table in enumerate((first, second))
    ]
    pairing = Pairing(
        *in_one_geometry(*sides),
        found.images.titles,
        found.labels.titles,
        found.units.sizes,
        found.by_class,
        found.units.normalized,
    )
    return Context(outlines, found, options), pairing
