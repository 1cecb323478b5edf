"""Match a pairing's predictions to its truth, once, for every threshold and range of areas."""

import math
import sys
from typing import NamedTuple

import numpy as np

from .._arrays.groups import Membership, Partition
from .._arrays.matching import match
from .._arrays.scenes import Progress, Rule, arranged, shapes_of, threshold_rule, worth_indexing
from .._files.builder import DONT_CARE
from .._formulas.catalog import BOX_FORMULAS, INTERSECTION
from .._formulas.definition import Formula
from .._join.pairing import Pairing, Side
from .._kernels.plans import ALL_PAIRS_PLANS, Plan
from .._native.index import BoxSet
from .._native.outcomes import ANY_CLASS, Collector, Matcher, Outcome
from .._native.packing import pack
from .._types import Array, Indices
from .protocols import BoxRoles, Protocol

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # to the bit as pycocotools makes them
SIZES = {
    "all": (0, math.inf),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, math.inf),
}
BACKGROUND = 0.1  # TIDE's: a prediction that overlaps nothing by more is on the background
ERROR_TYPES = ("localization", "class", "both", "duplicate", "background", "missed")
# After COCO's settings comes one for each type of error: the first setting, with that type mended.
SETTINGS = len(SIZES) * len(THRESHOLDS)
MENDED = {name: 1 << (SETTINGS + k) for k, name in enumerate(ERROR_TYPES)}
_ALL = sum(MENDED.values())
# By a prediction's outcome: those of these settings in which it is a hit, and is skipped.
_BITS_BY_OUTCOME = {
    **{Outcome[name.upper()]: (0, bit) for name, bit in MENDED.items() if name != "missed"},
    Outcome.MATCHED: (_ALL, 0),
    Outcome.IGNORED: (0, _ALL),
    Outcome.OVER_CAP: (0, _ALL),
}
_MENDED_BITS = np.array([_BITS_BY_OUTCOME[outcome] for outcome in sorted(Outcome)], np.uint64)
_FLOAT64 = np.dtype(np.float64)


class Record(NamedTuple):
    """Setting `size * len(thresholds) + threshold` has that bit of `hits` and `skips`."""

    # By prediction.
    hits: Array
    skips: Array
    outcomes: Array  # `Outcome`, at the first threshold
    ranks: Array  # among its image's predictions of its class, up to 255
    partners: Indices  # its object if it is matched, and otherwise the nearest; or -1
    # By true box.
    holders: Indices  # its prediction, or -1
    claimants: Indices  # the best prediction that only a wrong box or class keeps from it, or -1
    counted: Array  # the settings in which it must be found
    by_image: Partition  # of the predictions


class _MatchRule(NamedTuple):
    thresholds: Array  # ascending
    area_ranges: Array
    background: float
    cap: int
    cap_by_class: bool
    best_only: bool
    divides: bool  # the objects' values are intersections, to be made IoUs
    extra_bits: Array  # of `hits` and `skips`, by outcome


class _Predictions(NamedTuple):
    scores: Array
    labels: Indices
    widths: Array  # empty if they follow from the corners
    heights: Array
    standings: Array


class _Truth(NamedTuple):
    labels: Indices
    box_areas: Array
    counted: Array
    is_crowd: Array


def classes_of(pairing: Pairing, side: Side) -> Indices:
    return side.label if pairing.by_class else np.zeros(side.count, np.intp)


def _with_far_pixels(side: Side) -> Side:
    return side.replace(xyxy=side.xyxy + np.array([0, 0, 1.0, 1.0]), width=None, height=None)


def _counted_settings(truth: Side, counts: Array, thresholds: int) -> Array:
    areas, bits = np.abs(truth.areas()), np.zeros(truth.count, np.uint64)
    for size, (low, high) in enumerate(SIZES.values()):
        block = np.uint64(((1 << thresholds) - 1) << (size * thresholds))
        bits |= (counts & (areas >= low) & (areas <= high)) * block
    return bits


def _columns(
    plan: Plan, rule: Rule, truth: Side, chosen: Array, rows: Partition, threads: int | None
) -> BoxSet:
    positions = np.flatnonzero(chosen)
    order, starts, counts = Membership(truth.image[positions], len(rows.counts)).partition
    corners = arranged(plan, truth.boxes, ids := positions[order], _FLOAT64, threads)
    assert corners is not None, "the builder has checked the boxes"
    shapes = shapes_of(plan, truth.boxes, None, _FLOAT64, threads)
    columns = BoxSet(corners, ids, starts, counts, shapes)
    if rule.prunes and len(groups := worth_indexing(rows.counts, counts)):
        pack([columns], groups, threads)
        columns.build_trees(groups, rule.has_ceiling)
    return columns


def _order_without_scores(
    pairing: Pairing, roles: BoxRoles, metric: Formula, threshold: float, threads: int | None
) -> Array:
    """Stand-in scores under which the best pair is matched first."""
    objects = pairing.first.take(np.flatnonzero(~(roles.crowd | roles.difficult | roles.absent)))
    pred = pairing.second
    found = match(
        pred.boxes,
        objects.boxes,
        metric,
        threshold=threshold,
        groups1=pairing.groups(pred),
        groups2=pairing.groups(objects),
        fmt=pred.fmt,
        invalid="empty",
        threads=threads,
    )
    scores = np.full(pred.count, -np.inf)
    scores[found.rows] = found.values
    return scores


def match_all(
    pairing: Pairing,
    protocol: Protocol,
    roles: BoxRoles,
    metric: Formula,
    thresholds: Array,
    threads: int | None,
    progress: Progress = None,
) -> Record:
    if protocol.inclusive and not pairing.normalized and pairing.first.quads is None:
        pairing = pairing._replace(
            first=_with_far_pixels(pairing.first), second=_with_far_pixels(pairing.second)
        )
    truth, pred = pairing.first, pairing.second
    present = ~np.broadcast_to(roles.absent, truth.count)
    by_image = Membership(pred.image, len(pairing.images)).partition
    assert by_image.order is not None
    shapes = None if pred.quads is None else np.ascontiguousarray(pred.quads)
    rows = BoxSet(
        np.ascontiguousarray(pred.xyxy), by_image.order, by_image.starts, by_image.counts, shapes
    )
    if pred.quads is not None:  # the matcher takes a width times a height for the area
        pred = pred.replace(width=pred.box_areas(), height=np.ones(pred.count))

    background = min(BACKGROUND, thresholds[0])
    shared_area = ALL_PAIRS_PLANS[Formula(INTERSECTION, {}), pred.fmt, "empty", "auto"]
    touching = threshold_rule(shared_area, 0.0, _FLOAT64, above=True)
    divides = metric.definition is BOX_FORMULAS["iou"]
    plan = shared_area if divides else ALL_PAIRS_PLANS[metric, pred.fmt, "empty", "auto"]
    rule = touching if divides else threshold_rule(plan, background, _FLOAT64)
    objects = _columns(plan, rule, truth, present & ~roles.crowd, by_image, threads)
    regions = _columns(shared_area, touching, truth, present & roles.crowd, by_image, threads)

    labels = classes_of(pairing, truth)
    if DONT_CARE in pairing.labels:
        labels = np.where((pairing.labels == DONT_CARE)[truth.label], ANY_CLASS, labels)
    counted = _counted_settings(truth, present & ~(roles.crowd | roles.difficult), len(thresholds))
    area_ranges = np.array(list(SIZES.values()), float)
    if not protocol.ignores_negative_area:
        area_ranges[0, 0] = -math.inf
    scores, cap = pred.score, protocol.cap
    if scores is None:
        scores, cap = _order_without_scores(pairing, roles, metric, thresholds[0], threads), None
    by_prediction, by_object = Matcher(plan, rows, objects, rule, threads, progress).match(
        Collector(shared_area, rows, regions, touching, threads, None),
        _MatchRule(
            thresholds,
            area_ranges,
            background,
            cap or sys.maxsize,
            protocol.cap_by_class,
            protocol.best_only,
            divides,
            _MENDED_BITS,
        ),
        _Predictions(
            scores,
            classes_of(pairing, pred),
            np.empty(0) if pred.width is None else pred.width,
            np.empty(0) if pred.height is None else pred.height,
            roles.standings,
        ),
        _Truth(labels, truth.box_areas(), counted, roles.crowd.view(np.uint8)),
        len(pairing.labels),
    )
    hits, skips, outcomes, ranks, partners = by_prediction
    return Record(
        hits, skips, outcomes, ranks, partners, by_object[0], by_object[1], counted, by_image
    )
