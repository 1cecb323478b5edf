"""Several sources of detections as one: what `boxloss merge` does."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.merging import merge
from .._files.catalog import Catalog, are_distinct, as_texts, unnamed
from .._files.raw import Facts
from .._files.rotation import hulls
from .._files.table import BoxTable
from .._join.joined import Joined
from .._join.outline import JoinOptions
from .._join.pairing import pair
from .._types import Indices


def _united(first: Catalog, second: Catalog, joined: Joined, codes: Indices) -> Catalog:
    """It keeps each of ids, names and the like that every entry has."""
    if not first.known and not second.known:
        return unnamed(len(codes))
    parts, has_place = {}, joined.second >= 0
    for name, own in first.parts().items():
        other = second.parts().get(name)
        if other is not None and other.dtype == own.dtype:
            parts[name] = np.empty(len(joined.titles), own.dtype)
            parts[name][joined.second[has_place]] = other[has_place]
            parts[name][joined.first] = own
    if "ids" in parts and not are_distinct(parts["ids"]):
        del parts["ids"]
    return Catalog(codes, **parts or {"names": as_texts(joined.titles)})


def _stacked(first: BoxTable, second: BoxTable, options: JoinOptions) -> BoxTable:
    context, pairing = pair(first, second, options)
    join, sides = context.join, pairing[:2]

    def both(name: str) -> Any:
        return np.concatenate([getattr(side, name) for side in sides])

    scores = [np.ones(side.count) if side.score is None else side.score for side in sides]
    facts = Facts(inputs=context.inputs, notes=tuple(join.notes))
    return BoxTable(
        f"{first.source} and {second.source}",
        both("xyxy"),
        _united(first.images, second.images, join.images, both("image")),
        _united(first.labels, second.labels, join.labels, both("label")),
        both("crowd"),
        both("ignore"),
        score=np.concatenate(scores),
        sizes=pairing.sizes if np.isfinite(pairing.sizes).any() else None,
        normalized=pairing.normalized,
        facts=facts,
        quads=None if context.fmt == "xyxy" else both("quads"),
    )


def merged_table(tables: Sequence[BoxTable], options: JoinOptions, **settings: Any) -> BoxTable:
    """Within each image and class. `settings` are `merge`'s."""
    every = tables[0]
    for table in tables[1:]:
        every = _stacked(every, table, options)
    groups = (every.images.codes, every.labels.codes)[: 1 if options.ignore_classes else 2]
    scores = np.ones(every.count) if every.score is None else every.score
    sources = np.arange(len(tables)).repeat([table.count for table in tables])
    found = merge(
        every.xyxy if every.quads is None else every.quads,
        scores,
        groups=groups,
        sources=sources if tables[1:] else None,
        fmt="xyxy" if every.quads is None else "quad",
        invalid="empty",
        **settings,
    )
    best = np.empty(len(found.scores), np.intp)
    order = np.argsort(scores, kind="stable")
    best[found.clusters[order]] = order
    return dataclasses.replace(
        every,
        xyxy=found.boxes if every.quads is None else hulls(found.boxes),
        quads=None if every.quads is None else found.boxes,
        images=every.images.with_codes(every.images.codes[best]),
        labels=every.labels.with_codes(every.labels.codes[best]),
        crowd=every.crowd[best],
        ignore=every.ignore[best],
        score=found.scores,
        own_ids=None,
        area=None,
        sides=None,
    )
