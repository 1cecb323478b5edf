"""What AP needs of a record. AP does not add up over images, so partitions pool their ledgers."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays.groups import Partition
from .._join.pairing import Pairing, Side
from .._native.outcomes import Outcome
from .._native.precision import average_precisions, rank_by_class
from .._types import Array, Indices
from .matching import ERROR_TYPES, MENDED, SIZES, THRESHOLDS, Record, classes_of
from .protocols import Protocol

RECALL_CAPS = (1, 10, 100)
_RECALL_POINTS = np.linspace(0, 1, 101)
_BITS_SET = np.array([bits.bit_count() for bits in range(1 << len(THRESHOLDS))], float)
_CAP_OF_RANK = np.searchsorted(RECALL_CAPS, np.arange(256), "right")
_ONCE = np.empty(0, np.intp)


class Ledger(NamedTuple):
    # By prediction.
    scores: Array
    labels: Indices
    hits: Array
    skips: Array
    order: Indices  # the predictions, image by image
    moved: Indices  # those that mending their class makes true
    moved_labels: Indices
    # By class.
    objects: Array  # to be found in each setting
    found_within: Array  # true positives among the best of each of RECALL_CAPS, over all thresholds

    @classmethod
    def pooled(cls, parts: Sequence["Ledger"]) -> "Ledger":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.order) for part in parts)])
        parts = [
            part._replace(order=part.order + start, moved=part.moved + start)
            for part, start in zip(parts, starts, strict=False)
        ]
        *lists, objects, found = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, lists), sum(objects), sum(found)])

    def ranking(self, threads: int | None) -> Partition:
        """By class, best first."""
        return Partition(
            *rank_by_class(
                self.scores,
                self.labels,
                self.order,
                self.moved,
                self.moved_labels,
                len(self.objects),
                threads,
            )
        )

    def precisions(
        self, ranking: Partition, protocol: Protocol, threads: int | None, repeats: Indices = _ONCE
    ) -> Array:
        """AP and recall, by class and setting."""
        points = np.empty(0) if protocol.all_points else _RECALL_POINTS
        return average_precisions(
            self.hits, self.skips, MENDED["class"], ranking, self.objects, points, repeats, threads
        )


def is_object(record: Record) -> Array:
    return np.asarray(record.counted != 0)


def ledger_of(pairing: Pairing, record: Record) -> Ledger:
    """Takes over the record's `hits` and `skips`."""
    truth, pred, classes = pairing.first, pairing.second, len(pairing.labels)
    assert pred.score is not None and record.by_image.order is not None
    labels, truth_labels = classes_of(pairing, pred), classes_of(pairing, truth)
    hits, skips = record.hits, record.skips

    # A mended error is gone, but the best claimant of an object that nothing found now finds it.
    unfound = is_object(record) & (record.holders < 0)
    claimed = np.flatnonzero(unfound & (record.claimants >= 0))
    claimants = record.claimants[claimed]
    is_moved = record.outcomes[claimants] == Outcome.CLASS
    hits[claimants[~is_moved]] |= np.uint64(MENDED["localization"])
    skips[claimants[~is_moved]] &= ~np.uint64(MENDED["localization"])

    def by_class(settings: Array) -> Array:
        return np.bincount(truth_labels.take(np.flatnonzero(settings != 0)), minlength=classes)

    by_size = [
        by_class(record.counted & np.uint64(1 << k * len(THRESHOLDS))) for k in range(len(SIZES))
    ]
    objects = np.column_stack(
        [*np.repeat(by_size, len(THRESHOLDS), axis=0), *[by_size[0]] * len(ERROR_TYPES)]
    ).astype(float)
    objects[:, -1] -= by_class(unfound & (record.claimants < 0))

    lowest_bits = (
        hits.view(np.uint16)[0 if sys.byteorder == "little" else 3 :: 4] & len(_BITS_SET) - 1
    )
    true = np.flatnonzero(lowest_bits != 0)
    # By class, and by the least of the caps that a prediction's rank is within.
    cells = labels.take(true) * (len(RECALL_CAPS) + 1) + _CAP_OF_RANK.take(record.ranks.take(true))
    found = np.bincount(
        cells, _BITS_SET.take(lowest_bits.take(true)), classes * (len(RECALL_CAPS) + 1)
    )
    found = found.reshape(classes, len(RECALL_CAPS) + 1).cumsum(axis=1)[:, :-1]
    moved = claimants[is_moved], truth_labels[claimed[is_moved]]
    return Ledger(pred.score, labels, hits, skips, record.by_image.order, *moved, objects, found)


class Tradeoff(NamedTuple):
    """The true and false predictions at one threshold, from which counts at any score follow."""

    true_scores: Array
    true_labels: Indices
    scores: Array  # of all predictions
    labels: Indices
    is_false: Array

    @classmethod
    def of(cls, pred: Side, truth: Side, record: Record) -> "Tradeoff":
        assert pred.score is not None
        found = np.flatnonzero(record.holders >= 0)
        is_false = record.outcomes < int(Outcome.MATCHED)
        return cls(
            pred.score[record.holders[found]], truth.label[found], pred.score, pred.label, is_false
        )

    @classmethod
    def pooled(cls, parts: Sequence["Tradeoff"]) -> "Tradeoff":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def overall(
        self, objects: float, points: int | None = None, least: float = -np.inf
    ) -> dict[str, Array]:
        false = self.scores.take(np.flatnonzero(self.is_false & (self.scores >= least)))
        return curve(self.true_scores[self.true_scores >= least], false, objects, points)

    def best_score(self, objects: float) -> float:
        """The least score with the best F1 over all classes; of several, the highest. Else 0."""
        found = len(self.true_scores)
        if not found:
            return 0.0
        # Most predictions are false and score low. They need no sorting if even a perfect recall
        # could not make up for them.
        upper_part = float(np.partition(self.true_scores, found // 8)[found // 8])
        points = self.overall(objects, least=upper_part)
        false = np.count_nonzero(self.is_false & (self.scores >= upper_part))
        if 2 * found / (found + false + objects) > points["f1"].max():
            points = self.overall(objects)
        return float(points["score"][points["f1"].argmax()])


def curve(
    true_scores: Array, false_scores: Array, objects: float, points: int | None = None
) -> dict[str, Array]:
    """Precision, recall and F1 from each true positive's score up, or at so many of them."""
    true_scores, false_scores = np.sort(true_scores), np.sort(false_scores)
    starts = np.flatnonzero(np.diff(true_scores, prepend=-np.inf))
    if points is not None and len(starts) > points:
        starts = starts[np.linspace(0, len(starts) - 1, points).round().astype(np.intp)]
    scores, true = true_scores[starts], len(true_scores) - starts
    false = len(false_scores) - np.searchsorted(false_scores, scores)
    columns = {
        "score": scores,
        "precision": true / (true + false),
        "recall": true / max(objects, 1),
        "f1": 2 * true / (true + false + objects),
    }
    return {name: column[::-1] for name, column in columns.items()}
