"""Find the likeliest errors in the labels, with a model's predictions as a second opinion."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.partners import top_k
from .._arrays.scenes import Progress
from .._formulas.column_names import CORNERS
from .._join.pairing import Context, Pairing, Side, take_or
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
from .suspicion import KINDS, LIKELY, Edges, Evidence, Suspects, largest_by_group
from .tables import Ranked, by_image, only, ranked, tally

_FIXES = np.array(
    ["add the box", "change the class", "redraw the box", "delete the box", "delete the box"],
    object,
)
_NEIGHBOURS, _BINS = 4, 64


class _Report(NamedTuple):
    pairing: Pairing
    found: Suspects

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

        places = [side.places_of(rows) for side, rows in ((truth, found.truth), (pred, found.pred))]
        return Ranked(build, (found.suspicion, -places[0], -places[1]))

    def images(self) -> Ranked:
        size, images = len(self.pairing.images), self.owners("image")
        worst, places = largest_by_group(images, self.found.suspicion, size)
        kinds = np.array([*KINDS, None], object)[take_or(self.found.kind, places, -1)]
        return by_image(
            self.pairing,
            {"suspicion": worst, "kind": kinds, "suspects": tally(images, size)},
            worst,
            worst > 0,
        )

    def _layers(self, chosen: Indices) -> list[Layer]:
        truth, pred, found = self.pairing.first, self.pairing.second, self.found
        parts = (
            ("suspect label", truth, found.truth[chosen]),
            ("suggested box", pred, found.pred[chosen]),
            ("other labels", truth, found.twin[chosen]),
        )
        return [Layer(title, side, rows[rows >= 0]) for title, side, rows in parts]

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

    def examine(self, pairing: Pairing, progress: Progress = None) -> Edges:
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
        return Edges(pairing, rows, cols, near.values[rows, places], same, is_nearest)

    def partial(self, state: Edges) -> tuple[Array, Array]:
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

    def describe(self, state: Edges, shared: tuple[Array, Array, Array]) -> Details:
        pairing, (middles, trust_at, recall) = state.pairing, shared
        bins = self._bins(pairing.second)
        trust = (
            np.interp(bins, middles, trust_at) * (0.98 + 0.02 * bins / _BINS) if len(bins) else bins
        )
        report = _Report(pairing, Evidence(state, trust, recall, self.threads).all())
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
