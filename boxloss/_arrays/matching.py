"""One-to-one matching of predictions to targets."""

from __future__ import annotations

import copy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._kernels.plans import ALL_PAIRS_PLANS
from .._native.match import Match
from .._types import Array, Engine, Indices, Invalid
from .._wording import check_choice
from .groups import Partition
from .inputs import as_flags, check_length
from .pairs import all_pairs
from .partners import best_partners
from .scenes import Progress, Scene, as_scores, finish, stage, threshold_rule


class Matches(NamedTuple):
    """Matched pairs in row order, and the sorted indices of the boxes left over."""

    rows: Indices
    cols: Indices
    values: Array
    unmatched_rows: Indices  # false positives
    unmatched_cols: Indices  # misses; never a crowd region
    ignored_rows: Indices  # unmatched, but on a crowd region


def match(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    metric: FormulaLike = "iou",
    *,
    threshold: float = 0.5,
    scores: ArrayLike | None = None,
    crowd: ArrayLike | None = None,
    method: Literal["greedy", "optimal"] = "greedy",
    groups1: Any = None,
    groups2: Any = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
    progress: Progress = None,
) -> Matches:
    """Match the predictions `boxes1` to the targets `boxes2`, among pairs that reach `threshold`.

    Parameters
    ----------
    scores : array_like, shape (N,), optional
        With scores, predictions choose in score order, exactly as in pycocotools. Without, the
        pair with the best value is matched first.
    crowd : array_like of bool, shape (M,), optional
        Targets that are crowd regions. They match nothing. An unmatched prediction is ignored
        if one covers at least `threshold` of its area.
    method : {"greedy", "optimal"}
        "optimal" gives the largest sum of values, so it matches no pair of value 0 or less.

    The other arguments are those of `overlaps`.

    Examples
    --------
    >>> found = match([[0, 0, 2, 1], [0, 0, 2, 2]], [[0, 0, 2, 2]], scores=[0.9, 0.8])
    >>> found.rows, found.values, found.unmatched_rows
    (array([0]), array([0.5]), array([1]))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    check_choice("method", method, ("greedy", "optimal"))
    if boxes2 is None:
        raise TypeError("match needs boxes2")
    if method == "optimal" and scores is not None:
        raise ValueError('scores order a greedy match, and mean nothing to method="optimal"')
    scene = Scene(plan, boxes1, boxes2, groups1, groups2, threads)
    n, m = len(scene.first), len(scene.second)
    priorities = None if scores is None else as_scores(scores, n)
    is_crowd = _crowd_flags(crowd, m)

    targets = scene.members2.partition if is_crowd is None else scene.members2.among(~is_crowd)
    sides = scene.members1.partition, targets
    if method == "greedy":
        partners, values = _greedy(scene, sides, threshold, priorities, progress)
    else:
        partners, values = _optimal(scene, sides, threshold, stage(progress, 0, 2 * n))

    matched = partners >= 0
    rows = matched.nonzero()[0]
    cols, unmatched, ignored = partners[rows], ~matched, rows[:0]
    missed = np.ones(m, bool) if is_crowd is None else ~is_crowd
    missed[cols] = False
    if is_crowd is not None:
        ignored = _on_crowds(scene, unmatched, is_crowd, threshold)
        unmatched[ignored] = False
    finish(progress, 2 * n)
    return Matches(rows, cols, values[rows], unmatched.nonzero()[0], missed.nonzero()[0], ignored)


def _crowd_flags(crowd: ArrayLike | None, length: int) -> Array | None:
    """A boolean array, or None if no box is a crowd."""
    if crowd is None:
        return None
    flags = check_length(as_flags(crowd, "crowd"), "crowd", length)
    return flags if flags.any() else None


def _greedy(
    scene: Scene,
    sides: tuple[Partition, Partition],
    threshold: float,
    scores: Array | None,
    progress: Progress,
) -> tuple[Indices, Array]:
    n, rule = len(scene.first), threshold_rule(scene.plan, threshold, scene.dtype)
    definition = scene.plan.formula.definition
    # Every disjoint pair then ties at 0, and no index can skip a tie.
    zeros_count = rule.floor <= 0 and definition.disjoint == "zero" and definition.lower_bound >= 0
    zeros_come_last = zeros_count and scores is None
    if zeros_come_last:
        rule = threshold_rule(scene.plan, 0.0, scene.dtype, above=True)
    sets = scene.box_sets(rule, sides)
    partners, values = best_partners(
        scene, rule, sets, 1, stage(progress, 0, 2 * n), prefer_last=scores is not None
    )
    search = Match(scene.plan, *sets, rule, scene.threads, stage(progress, n, 2 * n))
    search.resolve(partners, values, scores, len(scene.second))
    if zeros_come_last:
        _pair_off_the_rest(scene, sets[1].id_array, partners[:, 0], values[:, 0])
    return partners[:, 0], values[:, 0]


def _pair_off_the_rest(scene: Scene, targets: Indices, partners: Indices, values: Array) -> None:
    """In each group, the first row that is left takes the first of `targets` that is, and so on."""
    is_free = np.zeros(len(scene.second), bool)
    is_free[targets] = True
    is_free[partners[partners >= 0]] = False
    rows, cols = scene.members1.among(partners < 0), scene.members2.among(is_free)
    counts = np.minimum(rows.counts, cols.counts)
    matched = rows.first_rows(counts)
    partners[matched], values[matched] = cols.first_rows(counts), 0


def _optimal(
    scene: Scene, sides: tuple[Partition, Partition], threshold: float, progress: Progress
) -> tuple[Indices, Array]:
    from .largest_sum import largest_sum  # importing SciPy takes longer than most calls

    rule = threshold_rule(scene.plan, threshold, scene.dtype)
    if rule.floor <= 0:
        rule = threshold_rule(scene.plan, 0.0, scene.dtype, above=True)
    ways_out = 'Use a higher threshold, or method="greedy", which stores no pairs.'
    rows, cols, values = all_pairs(scene, rule, *scene.box_sets(rule, sides), progress, ways_out)
    chosen = largest_sum(rows, cols, values)
    partners, best = np.full(len(scene.first), -1), np.zeros(len(scene.first), scene.dtype)
    partners[rows[chosen]], best[rows[chosen]] = cols[chosen], values[chosen]
    return partners, best


def _on_crowds(scene: Scene, unmatched: Array, is_crowd: Array, threshold: float) -> Indices:
    crowds = scene.members2.among(is_crowd)
    near = unmatched & (crowds.counts > 0)[scene.members1.numbers]
    # A threshold of 0 or less is usual for GIoU and its like, and must not reach every crowd.
    touching = threshold <= 0 and scene.plan.formula.definition.disjoint != "zero"
    scene = copy.copy(scene)
    scene.plan = ALL_PAIRS_PLANS["iof", scene.plan.fmt, scene.plan.invalid, "auto"]
    rule = threshold_rule(scene.plan, 0 if touching else threshold, scene.dtype, above=touching)
    sets = scene.box_sets(rule, (scene.members1.among(near), crowds))
    return (best_partners(scene, rule, sets, 1, None).indices[:, 0] >= 0).nonzero()[0]
