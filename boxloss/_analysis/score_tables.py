"""The tables of `score` that sum over all images."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays.groups import Membership
from .._evaluation.ledger import Tradeoff, curve
from .._evaluation.matching import SIZES
from .._files.catalog import combinations, distinct
from .._join.pairing import spread
from .._types import Array
from .operating_point import COUNTS, MEANS
from .tables import Ranked, Table, only, ranked, ratio, stacked, tally

_CURVE_POINTS = 101


def rates(counts: Mapping[str, Any]) -> Table:
    matched, missed, false = counts["matched"], counts["missed"], counts["false_positives"]
    return {
        "precision": ratio(matched, matched + false),
        "recall": ratio(matched, matched + missed),
        "f1": ratio(2 * matched, 2 * matched + missed + false),
    }


def classes(
    labels: Array, sums: Mapping[str, Array], figures: Mapping[str, Array], miss_loss: float
) -> Ranked:
    """The lowest AP first, or without one the highest loss."""
    counts = {name: sums[name] for name in COUNTS}
    errors, nothing = counts["missed"] + counts["false_positives"], np.full(len(labels), np.nan)
    table = {
        "label": labels,
        **{name: figures.get(name, nothing) for name in ("ap", "ap50", "ap75")},
        **counts,
        **rates(counts),
        **{f"mean_{name}": ratio(sums[name], counts["matched"]) for name in MEANS if name in sums},
        "mean_loss": ratio(sums["loss"] + miss_loss * errors, counts["matched"] + errors),
    }
    table = only(table, np.sum(list(counts.values()), axis=0) > 0)
    return ranked(
        table, np.nan_to_num(-table["ap"], nan=-2), np.nan_to_num(table["mean_loss"], nan=-1)
    )


def sizes(summary: Mapping[str, Any], counts: Array) -> Ranked:
    names, (matched, missed) = list(SIZES)[1:], counts.T
    table = {
        "size": np.array(names, object),
        **{
            kind: np.array([summary[f"{kind}_{name}"] for name in names], float)
            for kind in ("ap", "ar")
        },
        "matched": matched,
        "missed": missed,
        "recall": ratio(matched, matched + missed),
    }
    return ranked(table, np.zeros(len(names)))


def confusion(labels: Array, cells: Array) -> Ranked:
    """One class for another first, then the background, then the matches."""
    places, (true, predicted) = combinations([distinct(cells[:, 0]), distinct(cells[:, 1])])
    counts = tally(places, len(true), cells[:, 2]).astype(np.int64)
    table = {
        "truth_label": spread(labels[true[true >= 0]], true >= 0),
        "pred_label": spread(labels[predicted[predicted >= 0]], predicted >= 0),
        "count": counts,
    }
    kind = np.where(true == predicted, 0, np.where((true < 0) | (predicted < 0), 1, 2))
    return ranked(table, kind, counts, -true, -predicted)


def curves(labels: Array, tradeoff: Tradeoff | None, objects: Array) -> Ranked:
    """Class by class, from the highest score down."""
    parts = [{"label": labels[:0], **curve(np.empty(0), np.empty(0), 0)}]
    if tradeoff is not None:
        false_scores, false_labels = (
            tradeoff.scores[tradeoff.is_false],
            tradeoff.labels[tradeoff.is_false],
        )
        true, false = (
            Membership(own, len(labels)).partition for own in (tradeoff.true_labels, false_labels)
        )
        for label in np.flatnonzero(true.counts).tolist():
            scores = tradeoff.true_scores[true.rows(label)], false_scores[false.rows(label)]
            points = curve(*scores, objects[label], _CURVE_POINTS)
            parts.append(
                {"label": labels[label : label + 1].repeat(len(points["score"])), **points}
            )
    table = stacked(parts)
    return ranked(table, np.zeros(len(table["label"])))
