"""What AP needs of a record. AP does not add up over images, so partitions pool their ledgers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays.groups import Membership, Partition
from .._arrays.inputs import Array, Indices
from .._join.pairing import Pairing, Side
from .._native.outcomes import Outcome
from .._native.precision import average_precisions, rank_within
from .matching import SIZES, THRESHOLDS, Record, classes_of
from .protocols import Protocol

ERROR_TYPES = ("localization", "class", "both", "duplicate", "background", "missed")
RECALL_CAPS = (1, 10, 100)
# After COCO's settings comes one for each type of error: the first setting, with that type mended.
SETTINGS = len(SIZES) * len(THRESHOLDS)
_MENDED = {name: np.uint64(1 << (SETTINGS + k)) for k, name in enumerate(ERROR_TYPES)}
_ALL_MENDED = np.uint64(sum(map(int, _MENDED.values())))
_RECALL_POINTS = np.linspace(0, 1, 101)
_ONCE = np.empty(0, np.intp)


class Ledger(NamedTuple):
    # By prediction; `order` takes them image by image.
    scores: Array
    labels: Indices
    hits: Array
    skips: Array
    order: Indices
    # The predictions that mending their class makes true, with the class that they then have.
    moved_scores: Array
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
            part._replace(order=part.order + start)
            for part, start in zip(parts, starts, strict=False)
        ]
        *lists, objects, found = zip(*parts, strict=True)
        return cls(*map(np.concatenate, lists), sum(objects), sum(found))  # type: ignore[call-arg,arg-type]


def is_object(record: Record) -> Array:
    return np.asarray(record.counted != 0)


def ledger_of(pairing: Pairing, record: Record) -> Ledger:
    """Takes over the record's `hits` and `skips`."""
    truth, pred, classes = pairing.first, pairing.second, len(pairing.labels)
    assert pred.score is not None and record.by_image.order is not None
    labels, truth_labels = classes_of(pairing, pred), classes_of(pairing, truth)
    hits, skips, outcomes = record.hits, record.skips, record.outcomes

    # A mended error is gone, but the best claimant of an object that nothing found now finds it.
    unfound = is_object(record) & (record.holders < 0)
    claimed = np.flatnonzero(unfound & (record.claimants >= 0))
    claimants = record.claimants[claimed]
    is_moved = outcomes[claimants] == Outcome.CLASS
    skips |= np.array([*list(_MENDED.values())[:-1], 0, _ALL_MENDED, _ALL_MENDED], np.uint64)[
        outcomes
    ]
    hits[record.holders[record.holders >= 0]] |= _ALL_MENDED
    hits[claimants[~is_moved]] |= _MENDED["localization"]
    skips[claimants[~is_moved]] &= ~_MENDED["localization"]

    def by_class(chosen: Array) -> Indices:
        return np.bincount(truth_labels[chosen], minlength=classes)

    by_size = [
        by_class(record.counted >> np.uint64(k * len(THRESHOLDS)) & np.uint64(1) != 0)
        for k in range(len(SIZES))
    ]
    objects = np.column_stack(
        [*np.repeat(by_size, len(THRESHOLDS), axis=0), *[by_size[0]] * len(ERROR_TYPES)]
    ).astype(float)
    objects[:, -1] -= by_class(unfound & (record.claimants < 0))

    true = np.flatnonzero(hits & np.uint64((1 << len(THRESHOLDS)) - 1))
    bit_counts = np.array([bits.bit_count() for bits in range(1 << len(THRESHOLDS))], float)
    times, ranks = bit_counts[hits[true] % np.uint64(len(bit_counts))], record.ranks[true]
    found = np.column_stack(
        [np.bincount(labels[true], times * (ranks < cap), classes) for cap in RECALL_CAPS]
    )
    moved = pred.score[claimants[is_moved]], truth_labels[claimed[is_moved]]
    return Ledger(pred.score, labels, hits, skips, record.by_image.order, *moved, objects, found)


class Ranked(NamedTuple):
    """A ledger's predictions by class, best first."""

    hits: Array
    skips: Array
    ranking: Partition

    @classmethod
    def of(cls, ledger: Ledger, threads: int | None) -> "Ranked":
        """The moved predictions come last, and count only where the class is mended."""
        moved = len(ledger.moved_scores)
        rows = np.concatenate([ledger.order, np.arange(moved) + len(ledger.order)])
        labels = np.concatenate([ledger.labels[ledger.order], ledger.moved_labels])
        order, starts, counts = Membership(labels, len(ledger.objects)).partition
        order = rows[order]
        rank_within(
            np.concatenate([ledger.scores, ledger.moved_scores]), order, starts, counts, threads
        )
        hits = np.concatenate([ledger.hits, np.full(moved, _MENDED["class"])])
        skips = np.concatenate([ledger.skips, np.full(moved, ~_MENDED["class"])])
        return cls(hits, skips, Partition(order, starts, counts))

    def precisions(
        self, objects: Array, protocol: Protocol, threads: int | None, repeats: Indices = _ONCE
    ) -> Array:
        """AP and recall, by class and setting."""
        points = np.empty(0) if protocol.all_points else _RECALL_POINTS
        return average_precisions(
            self.hits, self.skips, self.ranking, objects, points, repeats, threads
        )


class Tradeoff(NamedTuple):
    """The true and false predictions at one threshold, from which counts at any score follow."""

    true_scores: Array
    false_scores: Array
    true_labels: Indices
    false_labels: Indices

    @classmethod
    def of(cls, pred: Side, truth: Side, record: Record) -> "Tradeoff":
        assert pred.score is not None
        found = np.flatnonzero(record.holders >= 0)
        false = record.outcomes < Outcome.MATCHED
        true_scores = pred.score[record.holders[found]]
        return cls(true_scores, pred.score[false], truth.label[found], pred.label[false])

    @classmethod
    def pooled(cls, parts: Sequence["Tradeoff"]) -> "Tradeoff":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def best_score(self, objects: float) -> float:
        """The least score with the best F1 over all classes; of several, the highest. Else 0."""
        points = curve(self.true_scores, self.false_scores, objects)
        return float(points["score"][points["f1"].argmax()]) if len(points["f1"]) else 0.0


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
