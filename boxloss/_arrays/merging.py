"""Combine overlapping detections: `soft_nms` and `merge`."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._formulas.geometries import UPRIGHT
from .._kernels.plans import ALL_PAIRS_PLANS
from .._native.fusion import Fusion
from .._native.index import BoxSet
from .._native.packing import pack
from .._native.rows import result_dtype
from .._native.soft_nms import Decay
from .._native.sorting import best_first
from .._types import Array, Engine, Indices, Invalid
from .._wording import check_choice
from . import clusters as clustering
from .faults import check_boxes, check_values, raise_bad_boxes
from .groups import id_columns, number_groups
from .inputs import as_box_list, as_numbers, check_length
from .matrices import convert
from .pairs import iter_overlaps
from .scenes import Scene, arranged, threshold_rule
from .suppression import nms

_WORTH_INDEXING = 1500  # boxes in a group


class Rescored(NamedTuple):
    """The boxes kept and their new scores, best first."""

    indices: Indices
    scores: Array


class Merged(NamedTuple):
    """The merged boxes and their scores, best first, and for each input box its row among them."""

    boxes: Array
    scores: Array
    clusters: Indices


def _scene(plan: Any, boxes: Any, groups: Any, threads: int | None) -> Scene:
    given = as_box_list(boxes, "boxes", plan.fmt)
    check_boxes(plan, boxes=given)  # the searches would call them boxes1
    columns = None if groups is None else tuple(id_columns(groups, "groups", len(given)))
    return Scene(plan, given, None, columns, None, threads)


def _options(scene: Scene) -> dict[str, Any]:
    """For another search of the same boxes."""
    plan = scene.plan
    named = {"fmt": plan.fmt, "invalid": plan.invalid, "engine": plan.engine}
    return {"metric": plan.formula, "threads": scene.threads, **named}


def _confidences(scores: Any, count: int) -> Array:
    """A float64 copy. They are multiplied and used as weights, so logits will not do."""
    given = check_length(as_numbers(scores, "scores"), "scores", count)
    check_values(given, "scores", (given >= 0) & (given < math.inf), "finite and at least 0")
    return given.astype(np.float64)


def _ranking(scores: Array) -> Indices:
    order = best_first(scores)
    assert order is not None, "the scores have been checked"
    return order


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float = 0.5,
    metric: FormulaLike = "iou",
    *,
    method: Literal["gaussian", "linear"] = "gaussian",
    sigma: float = 0.5,
    min_score: float = 0.001,
    groups: Any = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> Rescored:
    """Lower the scores of boxes that overlap a better one (Bodla et al. 2017).

    "gaussian" multiplies by exp(-value² / sigma) wherever the metric is positive, and ignores
    `threshold`. "linear" multiplies by 1 - value where it is above `threshold`. Boxes that end
    below `min_score` are dropped. The other arguments are those of `nms`.

    Examples
    --------
    >>> soft_nms([[0, 0, 4, 4], [0, 0, 4, 3]], [0.9, 0.8], method="linear")
    Rescored(indices=array([0, 1]), scores=array([0.9, 0.2]))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    is_gaussian = check_choice("method", method, ("gaussian", "linear")) == "gaussian"
    if not sigma > 0 or math.isnan(min_score):
        raise ValueError(f"sigma must be positive and min_score a number; got {sigma}, {min_score}")
    scene = _scene(plan, boxes, groups, threads)
    current = _confidences(scores, len(scene.first))
    rule = threshold_rule(
        plan, 0.0 if is_gaussian else max(threshold, 0.0), scene.dtype, above=True
    )
    search = Decay(plan, *scene.box_sets(rule), rule, threads, None)
    kept = np.flatnonzero(search.decay(current, sigma * is_gaussian, min_score))
    kept = kept[_ranking(current[kept])]
    return Rescored(kept, current[kept].astype(result_dtype(as_numbers(scores, "scores"))))


def _fused(scene: Scene, weights: Array, threshold: float) -> tuple[Array, Indices]:
    """The average corners, and each box's row among them."""
    plan, ranking = scene.plan, _ranking(weights)
    within, starts, counts = scene.members1.subset(ranking).partition
    order = ranking[within]
    corners = arranged(plan, scene.first, order, scene.dtype, scene.threads)
    if corners is None:
        raise_bad_boxes(plan, boxes=scene.first)
    rows, averages = (
        BoxSet(own, np.arange(len(order)), starts, counts) for own in (corners, corners.copy())
    )
    rule = threshold_rule(plan, threshold, scene.dtype, above=True)
    if rule.overlap_needed and len(large := np.flatnonzero(counts > _WORTH_INDEXING)):
        pack([averages], large, scene.threads)
        averages.build_trees(large, False)
    leaders = np.empty_like(order)
    fusion = Fusion(plan, rows, averages, rule, scene.threads, None)
    leaders[order], sums = fusion.fuse(weights[order])
    used, clusters = clustering.renumbered(leaders)
    sums = sums[used]
    return (sums[:, :4] / sums[:, 4:]).astype(scene.dtype), clusters


def _averaged(scene: Scene, weights: Array, threshold: float) -> tuple[Array, Indices]:
    plan = scene.plan
    if plan.geometry is UPRIGHT:
        corners, clusters = _fused(scene, weights, threshold)
        return convert(corners, "xyxy", plan.fmt), clusters
    # An average of shapes needs one to line them up with, so clusters form around the best.
    _, leaders = nms(
        scene.first,
        weights,
        threshold,
        groups=scene.members1.numbers,
        return_clusters=True,
        **_options(scene),
    )
    clusters = clustering.renumbered(leaders)[1]
    merged = clustering.average_shapes(scene.first, clusters, weights, plan.fmt, plan.invalid)
    return merged, clusters


def _enclosed(
    scene: Scene, weights: Array, threshold: float, sources: Indices | None
) -> tuple[Array, Indices]:
    plan, count = scene.plan, len(scene.first)
    above = threshold_rule(plan, threshold, scene.dtype, above=True).floor
    groups = scene.members1.numbers
    pairs = iter_overlaps(scene.first, threshold=above, groups1=groups, **_options(scene))
    clusters = clustering.connected(pairs, count, sources)
    return clustering.enclosing(scene.first, clusters, weights, plan.fmt, plan.invalid), clusters


def merge(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float = 0.55,
    metric: FormulaLike = "iou",
    *,
    method: Literal["average", "enclose"] = "average",
    groups: Any = None,
    sources: Any = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> Merged:
    """Make one box of each cluster of boxes whose metric is above `threshold`.

    Parameters
    ----------
    method : {"average", "enclose"}
        "average" is weighted boxes fusion (Solovyev et al. 2021): the mean of the boxes by their
        scores, with the mean score. "enclose" joins chains of fragments into the box around them,
        with the best score.
    sources : array_like, optional
        Each box's model or tile. An average that has fewer boxes than there are sources loses
        that share of its score. "enclose" never joins two boxes of one source.

    The other arguments are those of `nms`.

    Examples
    --------
    >>> merge([[0, 0, 10, 10], [0, 0, 10, 14]], [0.6, 0.2])
    Merged(boxes=array([[ 0.,  0., 10., 11.]]), scores=array([0.4]), clusters=array([0, 0]))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    check_choice("method", method, ("average", "enclose"))
    scene = _scene(plan, boxes, groups, threads)
    count = len(scene.first)
    confidences = _confidences(scores, count)
    weights, origins = np.maximum(confidences, 1e-100), None  # scores of 0 weigh alike
    if sources is not None:
        origins = number_groups(sources=id_columns(sources, "sources", count))[0].numbers
    if method == "enclose":
        merged, clusters = _enclosed(scene, weights, threshold, origins)
        merged_scores = np.zeros(len(merged))
        np.maximum.at(merged_scores, clusters, confidences)
    else:
        merged, clusters = _averaged(scene, weights, threshold)
        models = 1 if origins is None else int(np.count_nonzero(np.bincount(origins)))
        totals = np.bincount(clusters, confidences)
        merged_scores = totals / np.maximum(np.bincount(clusters), models)
    order = _ranking(merged_scores)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    dtype = result_dtype(as_numbers(scores, "scores"))
    return Merged(
        merged[order].astype(scene.dtype), merged_scores[order].astype(dtype), places[clusters]
    )
