"""A first pass over a dataset, which settles what a piece cannot tell from its own rows.

That is: the list of classes, whether ids are numbers or text, which optional columns are filled,
and whether the boxes are normalised. Every partition then reads its boxes the same way.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from .._analysis.checks import Overview
from .._analysis.sides import inverted_rows
from .._arrays.inputs import Indices
from .._files.layouts import Layout, parse_layout
from .._files.parquet import Piece, parquet_pieces, read_parquet
from .._files.reading import PathLike, parquet_files
from .._files.table import BadFileError, Catalog, texts, unnamed

TEXT = pd.StringDtype("pyarrow")


class Dataset(NamedTuple):
    whole: Overview
    layout: Layout
    fields: dict[str, Any]  # the optional columns that its boxes travel with, and their dtypes

    def without_sizes(self) -> "Dataset":
        kept = {name: t for name, t in self.fields.items() if name not in ("width", "height")}
        return self._replace(fields=kept)


class Share(NamedTuple):
    """A piece, and how it fits into its dataset."""

    piece: Piece
    first_box: int
    labels: Indices  # the dataset's code for each of the piece's classes


class _Glance(NamedTuple):
    """What one piece holds."""

    overview: Overview
    start: str  # the place of its first row
    filled_columns: Mapping[str, str]
    id_kind: str | None
    sized: bool
    inverted: bool


def _entries(catalog: Catalog, most: int | None = None) -> Catalog:
    ids, names = (None if part is None else part[:most] for part in (catalog.ids, catalog.names))
    return Catalog(np.empty(0, np.intp), ids, names)


def _glance(source: str, piece: Piece, layout: Layout) -> _Glance:
    table = read_parquet(source, [piece], layout)
    images, labels = _entries(table.images, 3), _entries(table.labels)
    return _Glance(
        Overview.of(table)._replace(images=images, labels=labels),
        table.place(0) if table.count else piece.path,
        table.filled_columns,
        None if table.own_ids is None else table.own_ids.dtype.kind,
        table.sizes is not None,
        len(inverted_rows(table.xyxy)) > 0,
    )


def conformed(catalog: Catalog, numbered: bool, named: bool) -> Catalog:
    """The catalog with ids only if `numbered`, and with names if `named`.

    Text that happens to be all numerals in one piece was read as ids there.
    """
    names = catalog.names
    if names is None and named:
        names = texts(list(map(str, catalog.titles.tolist())))
    return Catalog(catalog.codes, catalog.ids if numbered else None, names)


def _check_alike(glances: Sequence[_Glance]) -> None:
    filled = {role: name for glance in glances for role, name in glance.filled_columns.items()}
    for glance in glances:
        if blank := filled.keys() - glance.filled_columns.keys():
            raise BadFileError(f"{glance.start}: {filled[min(blank)]} is missing")
    # Frames of a video are named, and those that are pictures numbered.
    starts = {glance.overview.images.ids is None: glance.start for glance in glances}
    if filled.keys() >= {"frame", "image"} and len(starts) > 1:
        raise BadFileError(
            f"{starts[True]} starts frames of videos, and {starts[False]} pictures: "
            "to mix them, call their column video"
        )


def _united(catalogs: Sequence[Catalog]) -> tuple[Catalog, list[Indices]]:
    """The entries of all the catalogs, and where each catalog's own are among them."""
    if not any(catalog.known for catalog in catalogs):
        return unnamed(1), [np.zeros(1, np.intp)] * len(catalogs)
    numbered = all(catalog.ids is not None for catalog in catalogs)
    named = any(catalog.names is not None for catalog in catalogs)
    entries: dict[tuple[Any, ...], int] = {}
    codes = []
    for catalog in (conformed(catalog, numbered, named) for catalog in catalogs):
        parts = (part.tolist() for part in (catalog.ids, catalog.names) if part is not None)
        own = [entries.setdefault(entry, len(entries)) for entry in zip(*parts, strict=True)]
        codes.append(np.array(own, np.intp))
    ids = np.array([entry[0] for entry in entries], np.int64) if numbered else None
    names = texts([entry[-1] for entry in entries]) if named else None
    return Catalog(np.arange(len(entries)), ids, names), codes


def _fields(whole: Overview, glances: Sequence[_Glance]) -> dict[str, Any]:
    id_kinds = {glance.id_kind for glance in glances}
    sized = any(glance.sized for glance in glances)
    candidates = {
        "image_id": ("int64", whole.images.ids is not None),
        "image_name": (TEXT, whole.images.names is not None),
        "id": ("int64", id_kinds == {"i"}),
        "id_name": (TEXT, "O" in id_kinds and None not in id_kinds),
        "score": ("float64", whole.scored),
        "width": ("float64", sized),
        "height": ("float64", sized),
        "place": (TEXT, any(glance.inverted for glance in glances)),
    }
    return {name: dtype for name, (dtype, present) in candidates.items() if present}


def survey(path: PathLike, layout: str | None, rows_each: int) -> tuple[Dataset, list[Share]]:
    source, parsed = str(Path(path).absolute()), parse_layout(layout)
    Path(source).stat()
    pieces = parquet_pieces(source, parquet_files(Path(source)), parsed, rows_each)
    pieces = [piece for piece in pieces if piece.rows] or pieces[:1]
    glances = dask.compute(*(dask.delayed(partial(_glance, source, p, parsed))() for p in pieces))
    counts = [glance.overview.boxes for glance in glances]
    # A piece that only lists images says nothing about the other columns.
    telling = [at for at, count in enumerate(counts) if count] or [0]
    voters = [glances[at] for at in telling]
    _check_alike(voters)
    images, _ = _united([glance.overview.images for glance in glances])
    labels, codes = _united([voter.overview.labels for voter in voters])
    whole = Overview(
        source,
        sum(counts),
        _entries(images, 3),
        labels,
        all(voter.overview.scored for voter in voters),
        all(voter.overview.normalized for voter in voters),
    )
    codes_at = dict(zip(telling, codes, strict=True))
    shares = [
        Share(piece, first_box, codes_at.get(at, np.empty(0, np.intp)))
        for at, (piece, first_box) in enumerate(
            zip(pieces, accumulate(counts, initial=0), strict=False)
        )
    ]
    return Dataset(whole, parsed, _fields(whole, voters)), shares
