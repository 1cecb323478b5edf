"""Find the likeliest errors in the labels, with a model's predictions as a second opinion.

Scores mean different things in different models. So each prediction first gets a trust: how often
this model is right, on this dataset, at that score. Every suspicion is then built from trust.
The constants were chosen on errors planted in VOC2007 (`benchmarks/audit.py`).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.partners import top_k
from .._arrays.scenes import Progress
from .._arrays.suppression import nms
from .._formulas.column_names import CORNERS
from .._join.pairing import Context, Pairing, Side
from .._types import Array, Indices
from .._wording import counted
from .steps import (
    Analysis,
    Conclusion,
    Details,
    Drawings,
    Example,
    Layer,
    check_order,
    with_inverted,
)
from .tables import Ranked, by_image, only, ranked, tally

KINDS = ("missing", "class", "loose", "duplicate", "spurious")
_FIXES = np.array(
    ["add the box", "change the class", "redraw the box", "delete the box", "delete the box"],
    object,
)
LEAST_SUSPICION, LIKELY = 0.05, 0.5
_NEIGHBOURS, _BINS = 4, 64


def _ramp(values: Array, zero_at: float, one_at: float) -> Array:
    return np.asarray(np.clip((values - zero_at) / (one_at - zero_at), 0, 1))


def _largest(groups: Indices, values: Array, size: int) -> tuple[Array, Indices]:
    """The largest positive value in each group and its position; or 0 and -1."""
    best, places = np.zeros(size), np.full(size, -1)
    np.maximum.at(best, groups, values)
    winners = np.flatnonzero((values == best[groups]) & (values > 0))[::-1]
    places[groups[winners]] = winners
    return best, places


class _Edges(NamedTuple):
    """Each prediction's nearest true boxes, of any class."""

    pairing: Pairing
    pred: Indices
    truth: Indices
    iou: Array
    same: Array  # class
    is_nearest: Array


class _Suspects(NamedTuple):
    kind: Indices
    suspicion: Array
    truth: Indices  # the box in question, or -1 if it is missing
    pred: Indices  # the prediction that suggests the fix, or -1
    twin: Indices  # the true box that a duplicate repeats, or -1


def _suspects(kind: str, suspicion: Array, **rows: Indices) -> _Suspects:
    chosen = np.flatnonzero(suspicion >= LEAST_SUSPICION)
    columns = (
        rows[name][chosen] if name in rows else np.full(len(chosen), -1)
        for name in _Suspects._fields[2:]
    )
    return _Suspects(np.full(len(chosen), KINDS.index(kind)), suspicion[chosen], *columns)


class _Evidence:
    def __init__(self, edges: _Edges, trust: Array, recall: Array, threads: int | None) -> None:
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
        best, places = _largest(self.edges.truth, values, self.truth.count)
        return best, np.append(self.edges.pred, -1)[places]

    def _by_pred(self, values: Array) -> Array:
        return _largest(self.edges.pred, values, self.pred.count)[0]

    def missing(self) -> _Suspects:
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
        is_in_region = np.append(truth.crowd, False)[inside.indices[:, 0]]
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

    def wrong_class(self) -> _Suspects:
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

    def loose(self) -> _Suspects:
        """The trusted prediction of its class overlaps the box only in part."""
        edges = self.edges
        fits_another = self._by_pred(edges.same * _ramp(edges.iou, 0.6, 0.75))[edges.pred]
        partly = _ramp(edges.iou, 0.75, 0.5) * _ramp(edges.iou, 0.05, 0.25)
        doubt, pred = self._by_truth(
            self.edge_trust**2 * edges.same * edges.is_nearest * partly * (1 - fits_another)
        )
        suspicion = doubt * (1 - self.support**0.25) * self.is_object
        return _suspects("loose", suspicion, truth=np.arange(self.truth.count), pred=pred)

    def duplicate(self) -> _Suspects:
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

    def spurious(self) -> _Suspects:
        """The model, which finds such objects elsewhere, sees nothing at all there."""
        seen, _ = self._by_truth(
            _ramp(self.edges.iou, 0.05, 0.3) * np.sqrt(np.maximum(self.edge_trust, 0.05))
        )
        suspicion = 0.45 * self.recall[self.truth.label] ** 2 * (1 - seen) ** 4 * self.is_object
        return _suspects("spurious", suspicion, truth=np.arange(self.truth.count))

    def all(self) -> _Suspects:
        """Only the likeliest finding for each true box."""
        parts = self.missing(), self.wrong_class(), self.loose(), self.duplicate(), self.spurious()
        found = _Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        _, best = _largest(found.truth + 1, found.suspicion, self.truth.count + 1)
        kept = np.union1d(np.flatnonzero(found.truth < 0), best[1:][best[1:] >= 0])
        return _Suspects(*(column[kept] for column in found))


class _Report(NamedTuple):
    pairing: Pairing
    found: _Suspects

    def owners(self, key: str) -> Indices:
        of_truth, of_pred = (np.append(getattr(side, key), 0) for side in self.pairing[:2])
        return np.where(self.found.truth >= 0, of_truth[self.found.truth], of_pred[self.found.pred])

    def table(self) -> Ranked:
        pairing, found = self.pairing, self.found
        truth, pred, images, labels = (
            pairing.first,
            pairing.second,
            self.owners("image"),
            self.owners("label"),
        )

        def corners(side: Side, rows: Indices) -> Array:
            return np.vstack([side.boxes, np.full(side.boxes.shape[1], np.nan)])[rows]

        def build(rows: Indices) -> dict[str, Array]:
            kinds, truth_rows, pred_rows = found.kind[rows], found.truth[rows], found.pred[rows]
            own, suggested = corners(truth, truth_rows), corners(pred, pred_rows)
            keeps_box = (kinds == KINDS.index("class"))[:, None]
            edges = CORNERS[: own.shape[1]]
            return {
                "image": pairing.images[images[rows]],
                "kind": np.array(KINDS, object)[kinds],
                "suspicion": found.suspicion[rows],
                "label": pairing.labels[labels[rows]],
                **dict(zip(edges, np.where(np.isnan(own), suggested, own).T, strict=True)),
                "fix": _FIXES[kinds],
                "fix_label": pairing.labels_of(pred, pred_rows),
                **{
                    f"fix_{edge}": column
                    for edge, column in zip(
                        edges, np.where(keeps_box, own, suggested).T, strict=True
                    )
                },
                "truth_id": truth.columns("truth", truth_rows)["truth_id"],
                "truth_row": truth.columns("truth", truth_rows)["truth_row"],
                "duplicate_of_id": truth.columns("twin", found.twin[rows])["twin_id"],
                "pred_score": pred.columns("pred", pred_rows).get(
                    "pred_score", np.full(len(rows), np.nan)
                ),
            }

        places = [
            np.append(side.rows_of(np.arange(side.count)), -1)[rows]
            for side, rows in ((truth, found.truth), (pred, found.pred))
        ]
        return Ranked(build, (found.suspicion, -places[0], -places[1]))

    def images(self) -> Ranked:
        size, images = len(self.pairing.images), self.owners("image")
        worst, places = _largest(images, self.found.suspicion, size)
        kinds = np.array([*KINDS, None], object)[np.append(self.found.kind, -1)[places]]
        return by_image(
            self.pairing,
            {"suspicion": worst, "kind": kinds, "suspects": tally(images, size)},
            worst,
            worst > 0,
        )

    def _layers(self, chosen: Indices) -> list[Layer]:
        truth, pred = self.pairing.first, self.pairing.second
        titles = (("suspect label", truth), ("suggested box", pred), ("other labels", truth))
        return [
            Layer(title, side, rows[chosen][rows[chosen] >= 0])
            for (title, side), rows in zip(titles, self.found[2:], strict=True)
        ]

    def layers(self) -> list[Layer]:
        suspect, suggested, others = self._layers(
            np.flatnonzero(self.found.suspicion >= LIKELY / 2)
        )
        return [
            suspect,
            suggested,
            others._replace(rows=np.setdiff1d(np.arange(others.side.count), suspect.rows)),
        ]

    def examples(self, count: int) -> dict[str, list[Example]]:
        images, order = self.owners("image"), np.argsort(-self.found.suspicion, kind="stable")
        return {
            name: [
                Example(
                    int(images[row]),
                    f"suspicion {self.found.suspicion[row]:.2f}",
                    [own for own in self._layers(np.array([row])) if len(own.rows)],
                )
                for row in order[self.found.kind[order] == kind][:count].tolist()
            ]
            for kind, name in enumerate(KINDS)
        }


class Audit(Analysis):
    title = "audit"
    table_names = ("suspects", "images", "classes", "inverted")

    def __init__(self, context: Context, threads: int | None) -> None:
        check_order(context)
        self.threads, self.settings = threads, {}
        self.score_range = context.outlines[1].score_range or (0, 1)

    def _bins(self, pred: Side) -> Array:
        """As a fraction, so that trust can rise within a bin."""
        low, high = self.score_range
        scores = np.ones(pred.count) if pred.score is None else pred.score
        return np.asarray((scores - low) / max(high - low, 1e-300) * (_BINS - 1e-9)).clip(
            0, _BINS - 1e-9
        )

    def examine(self, pairing: Pairing, progress: Progress = None) -> _Edges:
        truth, pred = pairing.first, pairing.second
        near = top_k(
            pred.boxes,
            truth.boxes,
            k=_NEIGHBOURS,
            groups1=pred.image,
            groups2=truth.image,
            fmt=truth.fmt,
            invalid="empty",
            threads=self.threads,
            progress=progress,
        )
        rows, places = np.nonzero(near.values > 0)
        cols = near.indices[rows, places]
        same = (pred.label[rows] == truth.label[cols]) | (not pairing.by_class)
        is_nearest = np.zeros(len(rows), bool)
        is_nearest[np.flatnonzero(same)[np.diff(rows[same], prepend=-1) > 0]] = True
        return _Edges(pairing, rows, cols, near.values[rows, places], same, is_nearest)

    def partial(self, state: _Edges) -> tuple[Array, Array]:
        """Right and all predictions by score; found and all objects by class."""
        truth, pred, classes = state.pairing.first, state.pairing.second, len(state.pairing.labels)
        bins, hit = self._bins(pred).astype(np.intp), state.same & (state.iou >= 0.5)
        by_score = [tally(bins[np.unique(state.pred[hit])], _BINS), tally(bins, _BINS)]
        by_class = [
            tally(truth.label[np.unique(state.truth[hit])], classes),
            tally(truth.label, classes),
        ]
        return np.array(by_score), np.array(by_class)

    def merge(
        self, partials: Sequence[tuple[Array, Array]]
    ) -> tuple[int, tuple[Array, Array, Array]]:
        from scipy.optimize import isotonic_regression

        (right, predicted), (found, objects) = (
            np.sum(own, axis=0) for own in zip(*partials, strict=True)
        )
        used = np.flatnonzero(predicted)
        # Two imagined predictions in each bin, as right as their score says, steady a small
        # dataset.
        middles = (used + 0.5) / _BINS
        shares = (right[used] + 2 * np.where(len(used) > 1, middles, 1)) / (predicted[used] + 2)
        trust = (
            isotonic_regression(shares, weights=predicted[used] + 2.0).x if len(used) else shares
        )
        return int(found.sum()), (used + 0.5, trust, found / np.maximum(objects, 1))

    def describe(self, state: _Edges, shared: tuple[Array, Array, Array]) -> Details:
        pairing, (middles, trust_at, recall) = state.pairing, shared
        bins = self._bins(pairing.second)
        trust = (
            np.interp(bins, middles, trust_at) * (0.98 + 0.02 * bins / _BINS) if len(bins) else bins
        )
        report = _Report(pairing, _Evidence(state, trust, recall, self.threads).all())
        labels, likely = report.owners("label"), report.found.suspicion >= LIKELY
        sums = {
            name: tally(labels[likely & (report.found.kind == k)], len(pairing.labels))
            for k, name in enumerate(KINDS)
        }
        details = Details(
            sums | {"suspects": np.array(len(labels)), "boxes": np.array(pairing.first.count)},
            {"suspects": report.table, "images": report.images},
            drawings=Drawings(pairing, report.layers, report.examples),
        )
        return with_inverted(details, pairing.first, pairing.second)

    def finish(self, context: Context, totals: int, details: Details) -> Conclusion:
        sums = details.sums
        table = {"label": context.join.labels.titles, **{name: sums[name] for name in KINDS}}
        table["likely"] = np.sum([sums[name] for name in KINDS], axis=0)
        table = only(table, table["likely"] > 0)
        summary: dict[str, Any] = {
            "suspects": int(sums["suspects"]),
            "likely": int(table["likely"].sum()),
            "kinds": {name: int(sums[name].sum()) for name in KINDS},
            "boxes": int(sums["boxes"]),
            "found": totals,
        }
        if 3 * totals < summary["boxes"]:
            summary["notes"] = [
                f"The model finds only {totals:,} of {counted(summary['boxes'], 'label')}, so it "
                "cannot judge them: a short list does not mean that they are right."
            ]
        return Conclusion(summary, {"classes": lambda: ranked(table, table["likely"])})
