"""Several sources of detections as one: what `boxloss merge` does."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.merging import merge
from .._files.errors import BadFileError
from .._files.rotation import hulls
from .._files.table import BoxTable
from .._join.pairing import inverted_rows
from .._types import Indices
from .._wording import counted, option

_MOST_INVERTED = 0.05  # of a file's boxes. Detectors give a few; more are a misread format
_MOST_LACKING = 0.05  # of the images, before it seems that a model did not see them


def _check_scores(tables: Sequence[BoxTable]) -> None:
    """Scores are weights, so the source with the larger scale would decide every box."""
    tops = {}
    for table in tables:
        if table.score is None:
            continue
        tops[table.source] = table.score.max()
        if table.score.min() < 0:
            row = int((table.score < 0).argmax())
            raise BadFileError(
                table.place(row),
                f"the score is {table.score[row]:g}, but scores weigh the boxes and must be at "
                "least 0: pass logits through a sigmoid",
            )
    if not tops:
        return
    highest, lowest = max(tops, key=tops.__getitem__), min(tops, key=tops.__getitem__)
    if unscored := [table.source for table in tables if table.score is None]:
        raise BadFileError(
            unscored[0], f"it has no scores to weigh its boxes against those of {highest}"
        )
    if tops[lowest] <= 1 and tops[highest] > 2:
        raise BadFileError(
            highest,
            f"its scores reach {tops[highest]:g}, but those of {lowest} run from 0 to 1: "
            "put them on one scale",
        )


def _inverted_notes(table: BoxTable) -> list[str]:
    rows = inverted_rows(table.xyxy)
    if not len(rows):
        return []
    if len(rows) > _MOST_INVERTED * table.count:
        raise BadFileError(
            table.place(int(rows[0])),
            f"the box is inverted, as are {len(rows):,} of the file's {table.count:,}. If the "
            f"four numbers mean something else, say what with {option('layout')}",
        )
    inverted = counted(len(rows), "inverted box", "inverted boxes")
    return [f"{table.source} has {inverted}, now of no size; see {table.place(int(rows[0]))}."]


def check_fusable(tables: Sequence[BoxTable], ignore_classes: bool) -> list[str]:
    """Refuse sources whose fusion would be worse than either. Returns notes."""
    tables = [table for table in tables if table.count]
    _check_scores(tables)
    classless = [table for table in tables if not table.labels.known]
    varied = [table for table in tables if np.count_nonzero(table.labels.counts()) > 1]
    if classless and varied and not ignore_classes:
        raise BadFileError(
            classless[0].source,
            f"it names no classes, and {varied[0].source} has several. Give it a column called "
            f"label, or to fuse boxes of different classes too, pass {option('ignore_classes')}",
        )
    return [note for table in tables for note in _inverted_notes(table)]


def _coverage_notes(every: BoxTable, tables: Sequence[BoxTable], sources: Indices) -> list[str]:
    has_boxes = np.zeros((len(tables), every.images.size), bool)
    has_boxes[sources, every.images.codes] = True
    images, notes = int(has_boxes.any(axis=0).sum()), []
    for table, own in zip(tables, has_boxes, strict=True):
        lacking = images - int(own.sum())
        if table.count and lacking > _MOST_LACKING * images:
            notes.append(
                f"{table.source} has no boxes on {lacking:,} of {counted(images, 'image')}, so the "
                "other boxes there lose score. If its model never saw them, merge without them."
            )
    return notes


def _fusion_note(clusters: Indices, sources: Indices, count: int) -> str:
    one_source = np.empty(count, np.intp)
    one_source[clusters] = sources
    mixed = len(np.unique(clusters[sources != one_source[clusters]]))
    return f"Of the {count:,} boxes, {mixed:,} join boxes of several files."


def merged_table(
    every: BoxTable, tables: Sequence[BoxTable], by_class: bool, method: Any, **settings: Any
) -> BoxTable:
    """`every` has the boxes of `tables`, one after another. `settings` are `merge`'s."""
    images, labels = every.images.codes, every.labels.codes
    scores = np.ones(every.count) if every.score is None else every.score
    sources = np.arange(len(tables)).repeat([table.count for table in tables])
    found = merge(
        every.xyxy if every.quads is None else every.quads,
        scores,
        method=method,
        groups=(images, labels) if by_class else images,
        sources=sources if len(tables) > 1 else None,
        fmt="xyxy" if every.quads is None else "quad",
        invalid="empty",
        **settings,
    )
    notes = []
    if len(tables) > 1 and every.count:
        notes.append(_fusion_note(found.clusters, sources, len(found.scores)))
        if method == "average":
            notes += _coverage_notes(every, tables, sources)

    # A merged box takes its class and flags from its best part, and best of all one with a class.
    has_class = np.array([table.labels.known for table in tables])[sources]
    order = np.lexsort((scores, has_class))
    best = np.empty(len(found.scores), np.intp)
    best[found.clusters[order]] = order
    return dataclasses.replace(
        every,
        xyxy=found.boxes if every.quads is None else hulls(found.boxes),
        quads=None if every.quads is None else found.boxes,
        images=every.images.with_codes(images[best]),
        labels=every.labels.with_codes(labels[best]),
        crowd=every.crowd[best],
        ignore=every.ignore[best],
        score=found.scores,
        own_ids=None,
        area=None,
        sides=None,
        facts=every.facts.adding(notes=notes),
    )
