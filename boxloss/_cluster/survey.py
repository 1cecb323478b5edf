"""A first pass over a dataset: its images and classes, and how its rows are to be read.

It gives the `Outline` that one machine would, so the two join their sources alike.
"""

import os
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np

from .._files.builder import build
from .._files.catalog import Catalog, combinations, distinct, unnamed
from .._files.errors import BadFileError
from .._files.formats import READERS, find_files, inputs_of
from .._files.formats.parquet import Piece, cut_into_pieces, read_pieces
from .._files.raw import Evidence, PathLike, Request
from .._files.reading import as_request, sizes_from_pictures, with_options
from .._files.table import BoxTable
from .._join.outline import NOTHING, Outline, Sample
from .._join.pairing import inverted_rows
from .._types import Array, Indices
from .._wording import COMMAND_SOURCES

_Result = TypeVar("_Result")
_PIECES_AT_ONCE = 64  # so that the client never holds every piece's own list of images

QUAD_COLUMNS = [f"quad {k}" for k in range(8)]


class Reader(NamedTuple):
    """How to read any piece of a dataset as the whole would be read."""

    source: str
    request: Request
    elsewhere: frozenset[str]
    wording: Any  # for messages that name options

    def read(self, piece: Piece, evidence: Evidence | None = None) -> BoxTable:
        def work() -> BoxTable:
            COMMAND_SOURCES.set(self.wording)
            raw = read_pieces(self.source, [piece], self.request.layout)
            return build(raw, self.request, evidence or Evidence(self.elsewhere))

        return copy_context().run(work)


class PlacedPiece(NamedTuple):
    piece: Piece
    first_box: int
    images: Array  # the dataset's entry for each of the piece's own
    labels: Array


class Dataset(NamedTuple):
    reader: Reader
    pieces: list[PlacedPiece]
    outline: Outline
    optional_columns: dict[str, Any]  # of its `Side`, and "place" if a box is inverted; by dtype


class _PieceSurvey(NamedTuple):
    answers: dict[str, bool]
    outline: Outline | BadFileError
    optional_columns: dict[str, Any]


def on_workers(tasks: Sequence[Callable[[], _Result]]) -> Sequence[_Result]:
    return list(dask.compute(*(dask.delayed(task)() for task in tasks)))


def _no_sample(marked: Array) -> Sample:
    return Sample.of(NOTHING, marked)


def _survey_piece(reader: Reader, piece: Piece) -> _PieceSurvey:
    evidence, none = Evidence(reader.elsewhere), np.empty(0, np.intp)
    try:
        table = reader.read(piece, evidence)
    except BadFileError as error:  # what other pieces hold may yet explain it
        return _PieceSurvey(evidence.answers, error, {})
    # Nothing that refers to the boxes goes back.
    images, labels = table.images.with_codes(none), table.labels.with_codes(none)
    outline = Outline.of(table)._replace(images=images, labels=labels, sample=_no_sample)
    optional = {"score": table.score, "area": table.area, "ids": table.own_ids}
    optional["width"] = optional["height"] = (
        np.empty(0) if table.sides and not table.normalized else None
    )
    optional |= dict.fromkeys(QUAD_COLUMNS, table.quads)
    optional["place"] = np.empty(0, object) if len(inverted_rows(table.xyxy)) else None
    return _PieceSurvey(
        evidence.answers,
        outline,
        {name: own.dtype for name, own in optional.items() if own is not None and table.count},
    )


def _united(catalogs: Sequence[Catalog]) -> tuple[Catalog, list[Indices]]:
    """All the entries in order of appearance, and where each catalog's own are among them."""
    known = [catalog for catalog in catalogs if catalog.known and catalog.size]
    if not known:
        return catalogs[0], [np.zeros(catalog.size, np.intp) for catalog in catalogs]
    names = list(known[0].parts())
    codes, parts = combinations(
        [distinct(np.concatenate([getattr(own, name) for own in known])) for name in names]
    )
    places = iter(np.split(codes, np.cumsum([own.size for own in known])))
    united = Catalog(np.empty(0, np.intp), **dict(zip(names, parts, strict=True)))
    return united, [
        next(places) if own.known and own.size else np.zeros(own.size, np.intp) for own in catalogs
    ]


def _merged(outlines: Sequence[Outline]) -> tuple[Outline, list[Indices], list[Indices]]:
    images, image_places = _united([own.images for own in outlines])
    labels, label_places = _united([own.labels for own in outlines] or [unnamed(0)])

    def added(name: str, places: list[Indices], size: int) -> Indices:
        counts = np.concatenate([getattr(own, name) for own in outlines])
        return np.bincount(np.concatenate(places), counts, size).astype(np.intp)

    sizes = None
    for own, places in zip(outlines, image_places, strict=True):
        if own.sizes is not None:
            sizes = np.full((images.size, 2), np.nan) if sizes is None else sizes
            sizes[places] = np.where(np.isnan(own.sizes), sizes[places], own.sizes)
    ranges = [own.score_range for own in outlines if own.score_range]
    whole = next((own for own in outlines if own.boxes), outlines[0])._replace(
        images=images,
        labels=labels,
        boxes_by_image=added("boxes_by_image", image_places, images.size),
        boxes_by_label=added("boxes_by_label", label_places, labels.size),
        objects_by_label=added("objects_by_label", label_places, labels.size),
        sizes=sizes,
        score_range=(min(low for low, _ in ranges), max(high for _, high in ranges))
        if ranges
        else None,
    )
    return whole, image_places, label_places


def _survey_all(reader: Reader, pieces: Sequence[Piece]) -> Dataset | frozenset[str]:
    """The dataset; or, if two pieces answered a question differently, all that any said yes to."""
    answers: dict[bool, set[str]] = {True: set(reader.elsewhere), False: set()}
    placed: list[PlacedPiece] = []
    whole: list[Outline] = []
    errors: list[BadFileError] = []
    optional: dict[str, Any] = {}
    boxes = 0
    for start in range(0, len(pieces), _PIECES_AT_ONCE):
        batch = pieces[start : start + _PIECES_AT_ONCE]
        surveys = on_workers([partial(_survey_piece, reader, piece) for piece in batch])
        for survey in surveys:
            optional |= survey.optional_columns
            for question, answer in survey.answers.items():
                answers[answer].add(question)
        if answers[True] & answers[False]:
            return frozenset(answers[True])
        errors += [survey.outline for survey in surveys if isinstance(survey.outline, BadFileError)]
        if not errors:
            outlines = [survey.outline for survey in surveys if isinstance(survey.outline, Outline)]
            merged, images, labels = _merged([*whole, *outlines])
            for piece, own, *places in zip(
                batch, outlines, images[len(whole) :], labels[len(whole) :], strict=True
            ):
                placed.append(
                    PlacedPiece(piece, boxes, *(codes.astype(np.uint32) for codes in places))
                )
                boxes += own.boxes
            whole = [merged]
    if errors:
        raise errors[0]
    return Dataset(reader, placed, whole[0], optional)


def _sample_piece(reader: Reader, placed: PlacedPiece, marked: Array) -> Sample:
    own = Sample.of(reader.read(placed.piece), marked)
    return own._replace(
        image=placed.images[own.image].astype(np.intp),
        label=placed.labels[own.label].astype(np.intp),
    )


def _sample(dataset: Dataset, marked: Array) -> Sample:
    pieces = [placed for placed in dataset.pieces if marked[placed.images].any()] or dataset.pieces[
        :1
    ]
    parts = on_workers(
        [partial(_sample_piece, dataset.reader, own, marked[own.images]) for own in pieces]
    )
    return Sample(*map(np.concatenate, zip(*parts, strict=True)))


def survey(path: PathLike, options: dict[str, Any], rows_each: int) -> Dataset:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of Parquet data, not a {type(path).__name__}")
    request = as_request(**options)
    suffix, files, notes = find_files(Path(path).absolute(), request)
    if READERS.get(suffix) != READERS[".parquet"]:
        raise BadFileError(path, "expected a Parquet file, or a folder of them")
    pieces = cut_into_pieces(files, rows_each)
    pieces = [piece for piece in pieces if piece.rows] or pieces[:1]
    found: Dataset | frozenset[str] = frozenset()
    while not isinstance(found, Dataset):
        found = _survey_all(Reader(files.source, request, found, COMMAND_SOURCES.get()), pieces)
    outline = found.outline
    facts = with_options(outline.facts.adding(inputs_of(files), notes), options)
    if request.images and outline.normalized:
        outline = outline._replace(
            sizes=sizes_from_pictures(outline.images, outline.sizes, request.images)
        )
    return found._replace(outline=outline._replace(facts=facts, sample=partial(_sample, found)))
