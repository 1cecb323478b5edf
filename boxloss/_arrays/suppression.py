"""Non-maximum suppression."""

from __future__ import annotations

from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._kernels.plans import ALL_PAIRS_PLANS, Plan
from .._native.index import PADDING, BoxSet
from .._native.nms import Suppression, from_pairs, survivors
from .._native.packing import pack
from .._native.pairs import Pairs
from .._native.rows import result_dtype
from .._native.sorting import best_first
from .._types import Array, Engine, Indices, Invalid
from .faults import changed_during_call, raise_bad_boxes
from .groups import Partition, id_columns, number_groups, whole
from .inputs import as_box_list, detached
from .scenes import (
    Progress,
    Rule,
    arranged,
    as_priorities,
    as_scores,
    check_countable,
    finish,
    shapes_of,
    stage,
    threshold_rule,
)

_WORTH_INDEXING = 8000  # boxes in a group
_PAIRS_PER_BOX = 6


class _Options(TypedDict, total=False):
    groups: Any
    fmt: str
    invalid: Invalid
    threads: int | None
    engine: Engine
    progress: Progress


@overload
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float = ...,
    metric: FormulaLike = ...,
    *,
    return_clusters: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Indices: ...
@overload
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float = ...,
    metric: FormulaLike = ...,
    *,
    return_clusters: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Indices, Indices]: ...
def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float = 0.5,
    metric: FormulaLike = "iou",
    *,
    groups: Any = None,
    return_clusters: bool = False,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
    progress: Progress = None,
) -> Indices | tuple[Indices, Indices]:
    """The indices of the boxes kept, best score first.

    A box is dropped if `metric(kept box, box)` is above `threshold` for a better box of its
    group. `metric="diou"` is DIoU-NMS, and "ios" merges boxes cut at the edges of tiles.

    With `return_clusters`, also returns for every box the index of the kept box that stands for
    it: its own, or that of the best one that suppresses it.

    Examples
    --------
    >>> nms([[0, 0, 9, 9], [0, 0, 10, 10], [20, 0, 30, 9]], [0.6, 0.9, 0.7], return_clusters=True)
    (array([1, 2]), array([1, 1, 2]))
    """
    plan, scores = ALL_PAIRS_PLANS[metric, fmt, invalid, engine], detached(scores)
    given = check_countable(as_box_list(detached(boxes), "boxes", fmt), "boxes")
    n, dtype = len(given), result_dtype(given)
    rule = threshold_rule(plan, threshold, dtype, above=True)
    ranking = best_first(as_priorities(scores, n))
    if ranking is None:
        as_scores(scores, n)
        raise changed_during_call()
    if groups is None:
        partition, order = whole(n), ranking
    else:
        partition = (
            number_groups(groups=id_columns(groups, "groups", n))[0].subset(ranking).partition
        )
        order = ranking[partition.order]
    corners = arranged(plan, given, order, dtype, threads)
    if corners is None:
        raise_bad_boxes(plan, boxes=given)
    shapes = shapes_of(plan, given, order, dtype, threads)
    leaders = _leaders(plan, rule, corners, shapes, partition, threads, stage(progress, 0, n))
    finish(progress, n)

    if partition.order is None:
        indices = survivors(leaders, order)
    else:
        indices = ranking[np.sort(survivors(leaders, partition.order))]
    if not return_clusters:
        return indices
    clusters = np.empty(n, np.intp)
    clusters[order] = np.where(leaders < 0, order, order[leaders])
    return indices, clusters


def _leaders(
    plan: Plan,
    rule: Rule,
    corners: Array,
    shapes: Array | None,
    partition: Partition,
    threads: int | None,
    progress: Progress,
) -> Indices:
    n, (_, starts, counts) = len(corners) - PADDING, partition
    rows = columns = BoxSet(corners, np.arange(n), starts, counts, shapes)
    if n > _WORTH_INDEXING and rule.prunes and (large := counts > _WORTH_INDEXING).any():
        columns = BoxSet(corners.copy(), np.arange(n), starts, counts, shapes)
        pack([columns], large.nonzero()[0], threads)
        columns.build_trees(large.nonzero()[0], rule.has_ceiling)
        # With few pairs, most boxes are kept, and a join in spatial order beats a scan for each.
        # With many, the join gives up early, and few boxes are left to scan.
        join = Pairs(plan, columns, columns, rule, threads, progress)
        # Pairs of rotated boxes cost more, so the join must be sparser to pay.
        limit = _PAIRS_PER_BOX * n if shapes is None else n
        if pairs := join.find(True, 0, limit, True):
            return from_pairs(pairs[0], pairs[1], n)
    return Suppression(plan, rows, columns, rule, threads, progress).find()
