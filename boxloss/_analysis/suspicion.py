"""How likely each label is wrong, and in which way, given the predictions near it.

Scores mean different things in different models. So each prediction first gets a trust: how often
this model is right, on this dataset, at that score. Every suspicion is then built from trust.
The constants were chosen on errors planted in VOC2007 (`benchmarks/audit.py`).
"""

from typing import NamedTuple

import numpy as np

from .._arrays.partners import top_k
from .._arrays.suppression import nms
from .._join.pairing import Pairing, take_or
from .._types import Array, Indices

KINDS = ("missing", "class", "loose", "duplicate", "spurious")
LEAST_SUSPICION, LIKELY = 0.05, 0.5


def _ramp(values: Array, zero_at: float, one_at: float) -> Array:
    return np.asarray(np.clip((values - zero_at) / (one_at - zero_at), 0, 1))


def largest_by_group(groups: Indices, values: Array, size: int) -> tuple[Array, Indices]:
    """The largest positive value in each group and its position; or 0 and -1."""
    best, places = np.zeros(size), np.full(size, -1)
    np.maximum.at(best, groups, values)
    winners = np.flatnonzero((values == best[groups]) & (values > 0))[::-1]
    places[groups[winners]] = winners
    return best, places


class Edges(NamedTuple):
    """Each prediction's nearest true boxes, of any class."""

    pairing: Pairing
    pred: Indices
    truth: Indices
    iou: Array
    same: Array  # class
    is_nearest: Array


class Suspects(NamedTuple):
    kind: Indices
    suspicion: Array
    truth: Indices  # the box in question, or -1 if it is missing
    pred: Indices  # the prediction that suggests the fix, or -1
    twin: Indices  # the true box that a duplicate repeats, or -1


def _suspects(kind: str, suspicion: Array, **rows: Indices) -> Suspects:
    chosen = np.flatnonzero(suspicion >= LEAST_SUSPICION)
    columns = (
        rows[name][chosen] if name in rows else np.full(len(chosen), -1)
        for name in Suspects._fields[2:]
    )
    return Suspects(np.full(len(chosen), KINDS.index(kind)), suspicion[chosen], *columns)


class Evidence:
    def __init__(self, edges: Edges, trust: Array, recall: Array, threads: int | None) -> None:
        self.edges, self.trust, self.recall, self.threads = edges, trust, recall, threads
        self.truth, self.pred = truth, _ = edges.pairing.first, edges.pairing.second
        self.is_object = ~(truth.crowd | truth.ignore)
        self.edge_trust = trust[edges.pred]
        # How firmly the model agrees with each true box as it stands, and sees anything of its
        # class there.
        self.support, _ = self._by_truth(self.edge_trust * edges.same * _ramp(edges.iou, 0.5, 0.8))
        self.class_support, _ = self._by_truth(
            self.edge_trust * edges.same * _ramp(edges.iou, 0.2, 0.5)
        )

    def _by_truth(self, values: Array) -> tuple[Array, Indices]:
        """The largest value among each true box's edges, and that edge's prediction."""
        best, places = largest_by_group(self.edges.truth, values, self.truth.count)
        return best, take_or(self.edges.pred, places, -1)

    def _by_pred(self, values: Array) -> Array:
        return largest_by_group(self.edges.pred, values, self.pred.count)[0]

    def missing(self) -> Suspects:
        """A trusted prediction that no true box explains."""
        edges, pred, truth = self.edges, self.pred, self.truth
        # A true box that another prediction fits well explains this one less.
        has_its_own = self.support[edges.truth] * _ramp(edges.iou, 0.6, 0.4)
        explained = self._by_pred(
            _ramp(edges.iou, 0.05, 0.5)
            * np.where(edges.same, 1 - 0.3 * has_its_own, _ramp(edges.iou, 0.3, 0.6))
        )
        suspicion = self.trust**1.5 * (1 - explained)
        rows = np.flatnonzero(suspicion >= LEAST_SUSPICION)
        own = pred.take(rows)
        inside = top_k(
            own.boxes,
            truth.boxes,
            "iof",
            groups1=edges.pairing.groups(own),
            groups2=edges.pairing.groups(truth),
            fmt=truth.fmt,
            invalid="empty",
            threads=self.threads,
        )
        is_in_region = take_or(truth.crowd, inside.indices[:, 0], False)
        suspicion = suspicion[rows] * (
            1 - _ramp(inside.values[:, 0], 0.3, 0.7) * np.where(is_in_region, 1, 0.4)
        )
        kept = np.sort(
            nms(
                own.boxes,
                suspicion,
                0.5,
                groups=own.image,
                fmt=truth.fmt,
                invalid="empty",
                threads=self.threads,
            )
        )
        return _suspects("missing", suspicion[kept], pred=rows[kept])

    def wrong_class(self) -> Suspects:
        """A prediction of another class fits the box, and none of its own class does.

        A model that confuses two classes still gives the right one a little, so a little counts.
        """
        edges = self.edges
        is_taken = self._by_pred(edges.same * _ramp(edges.iou, 0.3, 0.6))[edges.pred]
        rival, pred = self._by_truth(
            self.edge_trust**0.2 * ~edges.same * _ramp(edges.iou, 0.3, 0.5) * (1 - is_taken)
        )
        suspicion = rival * (1 - self.class_support**0.15) * self.is_object
        return _suspects("class", suspicion, truth=np.arange(self.truth.count), pred=pred)

    def loose(self) -> Suspects:
        """The trusted prediction of its class overlaps the box only in part."""
        edges = self.edges
        fits_another = self._by_pred(edges.same * _ramp(edges.iou, 0.6, 0.75))[edges.pred]
        partly = _ramp(edges.iou, 0.75, 0.5) * _ramp(edges.iou, 0.05, 0.25)
        doubt, pred = self._by_truth(
            self.edge_trust**2 * edges.same * edges.is_nearest * partly * (1 - fits_another)
        )
        suspicion = doubt * (1 - self.support**0.25) * self.is_object
        return _suspects("loose", suspicion, truth=np.arange(self.truth.count), pred=pred)

    def duplicate(self) -> Suspects:
        """Two true boxes of one class nearly coincide. The later is the suspect."""
        truth, pairing = self.truth, self.edges.pairing
        twins, values = (
            own[:, 0]
            for own in top_k(
                truth.boxes,
                groups1=pairing.groups(truth),
                fmt=truth.fmt,
                invalid="empty",
                threads=self.threads,
            )
        )
        rows = np.arange(truth.count)
        is_later = (twins >= 0) & ((twins < rows) | (twins[twins] != rows))
        suspicion = (
            _ramp(values, 0.55, 0.8)
            * (0.9 + 0.1 * values)
            * is_later
            * self.is_object
            * self.is_object[twins]
        )
        return _suspects("duplicate", suspicion, truth=rows, twin=twins)

    def spurious(self) -> Suspects:
        """The model, which finds such objects elsewhere, sees nothing at all there."""
        seen, _ = self._by_truth(
            _ramp(self.edges.iou, 0.05, 0.3) * np.sqrt(np.maximum(self.edge_trust, 0.05))
        )
        suspicion = 0.45 * self.recall[self.truth.label] ** 2 * (1 - seen) ** 4 * self.is_object
        return _suspects("spurious", suspicion, truth=np.arange(self.truth.count))

    def all(self) -> Suspects:
        """Only the likeliest finding for each true box."""
        parts = self.missing(), self.wrong_class(), self.loose(), self.duplicate(), self.spurious()
        found = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        _, best = largest_by_group(found.truth + 1, found.suspicion, self.truth.count + 1)
        kept = np.union1d(np.flatnonzero(found.truth < 0), best[1:][best[1:] >= 0])
        return Suspects(*(column[kept] for column in found))
