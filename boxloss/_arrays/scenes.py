"""What every search starts with: a rule for the values that count, and arranged boxes."""

import math
import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._formulas.geometries import UPRIGHT
from .._kernels.plans import Plan
from .._native import elementwise
from .._native.index import PADDING, BoxSet
from .._native.packing import pack
from .._native.rows import result_dtype
from .._types import Array, Indices
from .faults import check_values, raise_bad_boxes
from .groups import Partition, pair_groups
from .inputs import as_box_list, as_numbers, check_length

Progress: TypeAlias = Callable[[int, int], object] | None
MOST_BOXES = 2**32 - 1  # a row and a column share 64 bits
# Indexing a box costs about as much as scoring this many pairs.
_PAIRS_PER_INDEXED_BOX = 150


class Rule(NamedTuple):
    """Which values a search reports, and what it may skip."""

    floor: float
    intersecting: bool  # report only pairs with a positive intersection
    overlap_needed: bool  # no disjoint pair can be reported
    has_ceiling: bool

    @property
    def prunes(self) -> bool:
        return self.overlap_needed or self.has_ceiling


def intersecting_rule() -> Rule:
    return Rule(-math.inf, intersecting=True, overlap_needed=True, has_ceiling=False)


def threshold_rule(
    plan: Plan, threshold: Any, dtype: np.dtype[Any], *, above: bool = False
) -> Rule:
    """Values at least, or `above`, the threshold.

    The threshold is rounded to `dtype`, so that a float32 IoU of 7/10 reaches 0.7.
    """
    if type(threshold) is not float and not isinstance(threshold, numbers.Real):
        raise TypeError(f"threshold must be a number, not {threshold!r}")
    if math.isnan(threshold):
        raise ValueError("threshold must not be NaN")
    return _rule(plan, float(threshold), dtype, above)


@lru_cache(64)
def _rule(plan: Plan, threshold: float, dtype: np.dtype[Any], above: bool) -> Rule:
    beyond = dtype.itemsize == 4 and abs(threshold) > 3.4e38
    floor = dtype.type(math.copysign(math.inf, threshold) if beyond else threshold)
    if above:
        floor = np.nextafter(floor, dtype.type(math.inf))
    definition = plan.formula.definition
    overlap_needed = bool(floor > 0) and definition.disjoint != "any"
    return Rule(
        float(floor), False, overlap_needed, definition.ceiling is not None and not overlap_needed
    )


def as_priorities(scores: Any, length: int) -> Array:
    """Integers that float64 would round are replaced by their ranks."""
    values = check_length(as_numbers(scores, "scores"), "scores", length)
    is_long = values.dtype.kind in "iu" and values.itemsize == 8 and length
    if is_long and max(int(values.max()), -int(values.min())) > 2**53:
        return np.unique(values, return_inverse=True)[1]
    return values


def as_scores(scores: Any, length: int) -> Array:
    values = as_priorities(scores, length)
    if length and math.isnan(values.min()):
        check_values(values, "scores", ~np.isnan(values), "a number")
    return np.ascontiguousarray(values, np.float64)


def check_countable(boxes: Array, name: str) -> Array:
    if len(boxes) > MOST_BOXES:
        raise ValueError(
            f"{name} has {len(boxes):,} boxes, but a search takes at most {MOST_BOXES:,}"
        )
    return boxes


def arranged(
    plan: Plan, boxes: Array, order: Indices | None, dtype: np.dtype[Any], threads: int | None
) -> Array | None:
    """The corners or hulls of `boxes[order]`, with a `BoxSet`'s padding. None if a box is bad."""
    count = len(boxes if order is None else order)
    corners, rotated = np.empty((count + PADDING, 4), dtype), plan.geometry is not UPRIGHT
    return corners if elementwise.convert(plan, boxes, order, corners, threads, rotated) else None


def shapes_of(
    plan: Plan, boxes: Array, order: Indices | None, dtype: np.dtype[Any], threads: int | None
) -> Array | None:
    """A kernel's rows for boxes that `arranged` has passed. None where their corners are those."""
    if plan.geometry is UPRIGHT:
        return None
    rows = np.empty((len(boxes if order is None else order), plan.geometry.width), dtype)
    if not elementwise.convert(plan, boxes, order, rows, threads):
        raise_bad_boxes(plan, boxes=boxes)
    return rows


def worth_indexing(row_counts: Indices, column_counts: Indices) -> Indices:
    """The groups that have enough pairs for each of their boxes."""
    large = (column_counts > _PAIRS_PER_INDEXED_BOX).nonzero()[0]
    if not len(large):
        return large
    n, m = row_counts[large].astype(float), column_counts[large]
    return np.asarray(large[n * m > _PAIRS_PER_INDEXED_BOX * (n + m)])


class Scene:
    """The checked arguments of a search between two sets of boxes, or within one."""

    def __init__(
        self, plan: Plan, boxes1: Any, boxes2: Any, groups1: Any, groups2: Any, threads: int | None
    ) -> None:
        self.plan, self.threads, self.single = plan, threads, boxes2 is None
        self.first = check_countable(as_box_list(boxes1, "boxes1", plan.fmt), "boxes1")
        self.second = (
            self.first
            if self.single
            else check_countable(as_box_list(boxes2, "boxes2", plan.fmt), "boxes2")
        )
        self.dtype = result_dtype(self.first, self.second)
        self.members1, self.members2 = pair_groups(
            groups1, groups2, len(self.first), None if self.single else len(self.second)
        )

    def box_set(self, boxes: Array, partition: Partition) -> BoxSet:
        """Takes over `partition.order`, which indexing reorders."""
        corners = arranged(self.plan, boxes, partition.order, self.dtype, self.threads)
        if corners is None:
            raise_bad_boxes(self.plan, boxes1=self.first, boxes2=self.second)
        ids = np.arange(len(boxes)) if partition.order is None else partition.order
        shapes = shapes_of(self.plan, boxes, None, self.dtype, self.threads)
        return BoxSet(corners, ids, partition.starts, partition.counts, shapes)

    def box_sets(
        self, rule: Rule, sides: tuple[Partition, Partition] | None = None, *, index: bool = False
    ) -> tuple[BoxSet, BoxSet]:
        """Rows and columns, indexed where that pays and `rule` prunes or `index` is set."""
        side1, side2 = sides or (self.members1.partition, self.members2.partition)
        rows = self.box_set(self.first, side1)
        columns = rows if side2 is side1 else self.box_set(self.second, side2)
        if (index or rule.prunes) and len(groups := worth_indexing(side1.counts, side2.counts)):
            pack([rows] if columns is rows else [rows, columns], groups, self.threads)
            columns.build_trees(groups, rule.has_ceiling)
        return rows, columns


def stage(progress: Progress, start: int, total: int) -> Progress:
    """Report one stage of a longer call, never going backwards."""
    if progress is None:
        return None
    furthest = start

    def report(done: int, _: int) -> None:
        nonlocal furthest
        furthest = max(furthest, start + done)
        progress(furthest, total)

    return report


def finish(progress: Progress, total: int) -> None:
    if progress is not None:
        progress(total, total)
