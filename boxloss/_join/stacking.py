"""The boxes of two sources as one table, on their joined images and classes."""

import dataclasses
from typing import Any

import numpy as np

from .._files.catalog import Catalog, are_distinct, as_integers, as_texts, unnamed
from .._files.raw import Facts
from .._files.table import BoxTable
from .._types import Array, Indices
from .joined import Joined
from .outline import JoinOptions
from .pairing import pair


def _united_part(own: Array | None, other: Array | None, joined: Joined) -> Array | None:
    """Ids, names or the like, from the first catalog where it has them. None if any lacks."""
    size, has_place = len(joined.titles), joined.second >= 0
    if own is not None and len(own) == size:
        other = None
    if own is not None and other is not None and own.dtype != other.dtype:
        return None
    if (either := own if own is not None else other) is None:
        return None
    part, is_filled = np.empty(size, either.dtype), np.zeros(size, bool)
    if other is not None:
        part[joined.second[has_place]], is_filled[joined.second[has_place]] = other[has_place], True
    if own is not None:
        part[joined.first], is_filled[joined.first] = own, True
    return part if is_filled.all() else None


def _united(first: Catalog, second: Catalog, joined: Joined, codes: Indices) -> Catalog:
    if not first.known and not second.known:
        return unnamed(len(codes))
    parts = {
        name: _united_part(getattr(first, name), getattr(second, name), joined)
        for name in Catalog.PARTS
    }
    # The join may have renumbered the second's own entries, and then their titles have the numbers.
    numbered = parts["frames" if second.ids is None else "ids"]
    if numbered is not None and second.titles.dtype.kind != "O":
        numbers = as_integers(as_texts(joined.titles[first.size :]))
        if numbers is not None:
            numbered[first.size :] = numbers
    if parts["ids"] is not None and not are_distinct(parts["ids"]):
        parts["ids"] = None
    united = Catalog(codes, **parts)
    if united.known and united.size == len(joined.titles):
        return united
    return Catalog(codes, names=as_texts(joined.titles))


def _in_the_only_class(table: BoxTable, other: BoxTable) -> BoxTable:
    """Boxes with no class take that of the other source, if it has just one."""
    used = np.flatnonzero(other.labels.counts())
    if table.labels.known or not other.labels.known or len(used) != 1:
        return table
    return dataclasses.replace(table, labels=other.labels.with_codes(used.repeat(table.count)))


def stacked(first: BoxTable, second: BoxTable, options: JoinOptions) -> tuple[BoxTable, bool]:
    """And whether their classes mean the same. The table's source is the first's."""
    first, second = _in_the_only_class(first, second), _in_the_only_class(second, first)
    context, pairing = pair(first, second, options)
    join, sides = context.join, pairing[:2]

    def both(name: str) -> Any:
        return np.concatenate([getattr(side, name) for side in sides])

    scores = [np.ones(side.count) if side.score is None else side.score for side in sides]
    table = BoxTable(
        first.source,
        both("xyxy"),
        _united(first.images, second.images, join.images, both("image")),
        _united(first.labels, second.labels, join.labels, both("label")),
        both("crowd"),
        both("ignore"),
        score=np.concatenate(scores),
        sizes=pairing.sizes if np.isfinite(pairing.sizes).any() else None,
        normalized=pairing.normalized,
        facts=Facts(
            inputs=context.inputs,
            notes=tuple(join.notes),
            bare_results=first.facts.bare_results and second.facts.bare_results,
        ),
        quads=None if context.fmt == "xyxy" else both("quads"),
    )
    return table, join.by_class or not (first.count and second.count)
