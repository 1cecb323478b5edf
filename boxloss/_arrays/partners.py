"""Each box's best partners: `top_k`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._formulas.geometries import UPRIGHT
from .._formulas.whole import partner_floor
from .._graph.precision import PRECISIONS
from .._kernels.plans import ALL_PAIRS_PLANS
from .._machine import check_fits
from .._native import best
from .._native.index import BoxSet
from .._native.top_k import TopK
from .._types import Array, Engine, Indices, Invalid
from .faults import raise_bad_boxes
from .inputs import as_count
from .scenes import (
    Progress,
    Rule,
    Scene,
    finish,
    intersecting_rule,
    threshold_rule,
)

_FEW_COLUMNS = 1000
_STREAMED_COLUMNS = 512  # about where an index starts to pay


class TopKResult(NamedTuple):
    """Each row's best columns and their values, both of shape (N, k)."""

    indices: Indices
    values: Array


def best_partners(
    scene: Scene,
    rule: Rule,
    sets: tuple[BoxSet, BoxSet],
    k: int,
    progress: Progress,
    *,
    prefer_last: bool = False,
) -> TopKResult:
    definition = scene.plan.formula.definition
    indices, values = (np.empty((len(scene.first), k), dtype) for dtype in (np.intp, scene.dtype))
    indices.fill(-1)
    values.fill(definition.lower_bound)
    search = TopK(scene.plan, *sets, rule, scene.threads, progress)
    search.find(indices, values, scene.single, definition.disjoint != "any", prefer_last)
    return TopKResult(indices, values)


def _streams(scene: Scene) -> bool:
    """Whether to try every pair as the rows pass, with no copy and no index."""
    definition = scene.plan.formula.definition
    is_prebuilt = definition.built_in and scene.plan.geometry is UPRIGHT
    is_tall = 0 < len(scene.second) <= min(_STREAMED_COLUMNS, len(scene.first))
    is_bounded = math.isfinite(definition.lower_bound)  # the kernel keeps no partner at -inf
    return is_prebuilt and is_bounded and is_tall and not scene.single


def _streamed_best(scene: Scene) -> TopKResult:
    plan, definition = scene.plan, scene.plan.formula.definition
    indices, values = (np.empty((len(scene.first), 1), dtype) for dtype in (np.intp, scene.dtype))
    limits = partner_floor(definition, PRECISIONS[scene.dtype.name]), definition.lower_bound
    boxes = scene.first, scene.second
    if not best.find(plan, *boxes, None, None, *limits, values, indices, scene.threads):
        raise_bad_boxes(plan, boxes1=scene.first, boxes2=scene.second)
    return TopKResult(indices, values)


def _fill_with_ties(scene: Scene, rule: Rule, result: TopKResult) -> None:
    """No index can skip a tie. But ties go to the lowest columns, so only those need a look."""
    (indices, values), k = result, result.indices.shape[1]
    if not (short := indices[:, -1] < 0).any():
        return
    columns = scene.members2.subset(slice(None)).partition  # anew, as an index has reordered it
    first_few = np.zeros(len(scene.second), bool)
    first_few[columns.first_rows(np.minimum(columns.counts, k + 1))] = True
    sides = scene.members1.among(short), scene.members2.among(first_few)
    found = best_partners(scene, rule, scene.box_sets(rule, sides), k, None)
    is_tie = (found.indices >= 0) & (found.values <= scene.plan.formula.definition.lower_bound)
    slots = np.count_nonzero(indices >= 0, axis=1)[:, None] + is_tie.cumsum(axis=1) - 1
    rows, places = np.nonzero(is_tie & (slots < k))
    for own, new in zip((indices, values), found, strict=True):
        own[rows, slots[rows, places]] = new[rows, places]


def _searched(scene: Scene, k: int, progress: Progress) -> TopKResult:
    plan, definition = scene.plan, scene.plan.formula.definition
    if definition.disjoint != "zero":
        rule = threshold_rule(plan, -math.inf, scene.dtype)
    elif definition.lower_bound >= 0:
        rule = threshold_rule(plan, 0.0, scene.dtype, above=True)
    else:
        rule = intersecting_rule()
    sets = scene.box_sets(rule, index=definition.disjoint != "any")
    if definition.saturates and len(scene.second) > max(_FEW_COLUMNS, 4 * k):
        above = threshold_rule(plan, definition.lower_bound, scene.dtype, above=True)
        result = best_partners(scene, above, sets, k, progress)
        _fill_with_ties(scene, rule, result)
        return result
    return best_partners(scene, rule, sets, k, progress)


def top_k(
    boxes1: ArrayLike,
    boxes2: ArrayLike | None = None,
    metric: FormulaLike = "iou",
    *,
    k: int = 1,
    groups1: Any = None,
    groups2: Any = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
    progress: Progress = None,
) -> TopKResult:
    """For each box of `boxes1`, its `k` best partners in `boxes2`, best first.

    Ties go to the lowest index, and a box is never its own partner. An empty slot has index -1
    and the metric's lower bound. Under IoU, IoF and IoS, a disjoint box is no partner. The other
    arguments are those of `overlaps`.

    Examples
    --------
    >>> top_k([[0, 0, 2, 2]], [[5, 5, 6, 6], [0, 0, 2, 1]], k=2)
    TopKResult(indices=array([[ 1, -1]]), values=array([[0.5, 0. ]]))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    scene = Scene(plan, boxes1, boxes2, groups1, groups2, threads)
    k, total = as_count(k, "k"), len(scene.first)
    check_fits(
        total * k * (8 + scene.dtype.itemsize),
        f"A result of shape {total, k}",
        "Use a smaller k, or overlaps with a threshold.",
    )
    if k == 1 and groups1 is None and progress is None and _streams(scene):
        result = _streamed_best(scene)
    else:
        result = _searched(scene, k, progress)
    finish(progress, total)
    return result
