"""Clusters of boxes, and one box for each. A cluster is a number from 0, and none is empty."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._formulas.encodings import ANGLES, ROTATED_FORMATS
from .._native.forest import Forest
from .._native.sorting import best_first
from .._types import Array, Indices
from .matrices import convert
from .pairs import Overlaps


def renumbered(labels: Indices) -> tuple[Indices, Indices]:
    """The labels that occur, and each one's place among them. Labels are below their count."""
    occurs = np.zeros(len(labels), bool)
    occurs[labels] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[labels]


def connected(pairs: Iterable[Overlaps], count: int, sources: Indices | None) -> Indices:
    """The clusters that chunks of pairs join, but never with two boxes of one source."""
    forest = Forest(count, sources)
    for rows, cols, values in pairs:
        if sources is not None:  # then the order matters, and each chunk's best pairs go first
            across = np.flatnonzero(sources[rows] != sources[cols])
            across = across[best_first(values[across])]
            rows, cols = rows[across], cols[across]
        forest.join(rows, cols)
    return renumbered(forest.root_array)[1]


def _leaders(clusters: Indices, weights: Array) -> Indices:
    order = np.lexsort((-weights, clusters))
    return np.asarray(order[np.diff(clusters[order], prepend=-1) > 0])


def _points(boxes: Array, fmt: str, invalid: Any) -> Array:
    """(N, 4) complex corners."""
    return convert(boxes.astype(np.float64), fmt, "quad", invalid=invalid).view(complex)


def _hulls(corners: Array, clusters: Indices, count: int) -> Array:
    hulls = np.tile([np.inf, np.inf, -np.inf, -np.inf], (count, 1))
    for column, extreme in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
        extreme.at(hulls[:, column], clusters, corners[:, column])
    return hulls


def enclosing(boxes: Array, clusters: Indices, weights: Array, fmt: str, invalid: Any) -> Array:
    """For rotated boxes it is a rectangle along the best one's first edge."""
    count = int(clusters.max(initial=-1)) + 1
    if fmt not in ROTATED_FORMATS:
        return convert(
            _hulls(convert(boxes, fmt, "xyxy", invalid=invalid), clusters, count), "xyxy", fmt
        )
    points, leaders = _points(boxes, fmt, invalid), _leaders(clusters, weights)
    turns = np.exp(1j * np.angle(points[leaders, 1] - points[leaders, 0]))[:, None]
    level = convert((points / turns[clusters]).view(float), "quad", "xyxy", invalid="reorder")
    quads = (_points(_hulls(level, clusters, count), "xyxy", "raise") * turns).view(float)
    merged = convert(quads, "quad", fmt, invalid="reorder")
    alone = np.bincount(clusters) == 1
    merged[alone] = convert(boxes[leaders[alone]], fmt, fmt, invalid=invalid)
    return merged


def _means(columns: Array, clusters: Indices, weights: Array) -> Array:
    sums = [np.bincount(clusters, weights * column) for column in columns.T]
    return np.asarray(np.column_stack(sums) / np.bincount(clusters, weights)[:, None])


def average_shapes(
    boxes: Array, clusters: Indices, weights: Array, fmt: str, invalid: Any
) -> Array:
    """One shape can be written in several ways, so each is first written as the best one is."""
    leaders = _leaders(clusters, weights)[clusters]
    if fmt in ANGLES:
        own = convert(boxes.astype(np.float64), fmt, fmt, invalid=invalid)
        quarter = ANGLES[fmt].per_radian * np.pi / 2
        quarters = np.round((own[:, 4] - own[leaders, 4]) / quarter)
        own[:, 2:4] = np.where((quarters % 2 == 1)[:, None], own[:, 3:1:-1], own[:, 2:4])
        own[:, 4] -= quarters * quarter
        return _means(own, clusters, weights)
    points = _points(boxes, fmt, invalid)
    orders = np.array([(start + way * np.arange(4)) % 4 for way in (1, -1) for start in range(4)])
    gaps = [np.abs(points[:, order] - points[leaders]).sum(axis=1) for order in orders]
    lined_up = np.take_along_axis(points, orders[np.argmin(gaps, axis=0)], axis=1)
    return _means(lined_up.view(float), clusters, weights)
