"""Score predictions against the truth: AP from every prediction, the rest at one least score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.inputs import as_count
from .._arrays.scenes import Progress
from .._evaluation.figures import FIGURES, FREQUENCIES, ClassFigures, mean_of_known
from .._evaluation.ledger import Ledger, Tradeoff, is_object, ledger_of
from .._evaluation.matching import ERROR_TYPES, THRESHOLDS, Record, match_all
from .._evaluation.protocols import PROTOCOLS, choose_protocol, role_assigner
from .._formulas.catalog import FormulaLike, as_box_loss, as_metric
from .._join.pairing import Context, Pairing
from .._native.outcomes import Outcome
from .._types import Array
from .._wording import check_choice, counted, option
from . import score_tables
from .operating_point import COUNTS, MEANS, OperatingPoint, loss_function
from .steps import (
    Analysis,
    Conclusion,
    Details,
    Drawings,
    check_iou,
    check_min_score,
    check_order,
    unscored_notes,
    with_inverted,
)
from .tables import MOST_NAMED, plain_number, ratio


@dataclass(frozen=True)
class ScoreOptions:
    """`boxloss.score` explains them."""

    protocol: str = "auto"
    metric: FormulaLike = "iou"
    iou: float = 0.5
    min_score: float | str | None = "auto"
    max_detections: int | str | None = "auto"
    loss: FormulaLike = "giou"
    miss_loss: float = 1.0
    device: str = "cpu"

    def __post_init__(self) -> None:
        """Fail before any file is read."""
        check_choice("protocol", self.protocol, ("auto", *PROTOCOLS))
        as_metric(self.metric).parameters, as_box_loss(self.loss).parameters
        check_iou(self.iou)
        check_min_score(self.min_score, "auto")
        if self.max_detections not in ("auto", None, 0):
            as_count(self.max_detections, "the cap on detections")
        if not 0 <= self.miss_loss < math.inf:
            raise ValueError(
                f"the loss for a miss must be finite and at least 0; got {self.miss_loss}"
            )
        loss_function(self.device, None)


class Matched(NamedTuple):
    pairing: Pairing
    record: Record  # at the threshold for counts
    ledger: Ledger | None  # None without scores


class Partial(NamedTuple):
    ledger: Ledger | None
    tradeoff: Tradeoff | None
    objects: Array  # by class


class Totals(NamedTuple):
    figures: ClassFigures | None
    tradeoff: Tradeoff | None
    objects: Array
    min_score: float | None


def _gaps(context: Context, totals: Totals) -> list[str]:
    """Whole parts of the truth that the predictions leave out, to which no error type points."""
    (truth, pred), join = context.outlines, context.join
    if not pred.boxes:
        return [f"{pred.source} has no boxes."]
    notes = [] if pred.scored else [f"{pred.source} has no scores, so there is no AP."]
    if totals.figures and join.by_class:
        ap50 = totals.figures.figures["ap50"]
        if 0 < len(unfound := np.flatnonzero(ap50 == 0)) < (classes := np.count_nonzero(ap50 >= 0)):
            names = ", ".join(map(str, join.labels.titles[unfound[:MOST_NAMED]].tolist()))
            if len(unfound) > MOST_NAMED:
                names += ", ..."
            notes.append(
                f"No object is found of {counted(len(unfound), 'class', 'classes')} "
                f"({names}), which costs "
                f"{len(unfound) / classes:.3f} of AP50."
            )
    labelled = join.images.first[truth.boxes_by_image > 0]
    bare = np.count_nonzero(~np.isin(labelled, join.images.second[pred.boxes_by_image > 0]))
    if bare > 1 and 4 * bare > len(labelled):
        notes.append(f"{bare:,} of the {len(labelled):,} images with labels have no predictions.")
    return notes


class Scoring(Analysis):
    title = "score"
    table_names = (
        "boxes",
        "errors",
        "matches",
        "images",
        "classes",
        "sizes",
        "confusion",
        "curves",
        "inverted",
    )

    def __init__(self, options: ScoreOptions, context: Context, threads: int | None) -> None:
        check_order(context)
        self.options, self.threads = options, threads
        self.metric, self.loss = as_metric(options.metric), as_box_loss(options.loss)
        if context.fmt == "quad" and self.loss.name == "giou":  # the default, which they lack
            self.loss = as_box_loss("iou")
        context.check_units(self.metric)
        context.check_units(self.loss)
        self.protocol = choose_protocol(options.protocol, context)
        if options.max_detections != "auto":
            self.protocol = self.protocol._replace(cap=int(options.max_detections or 0) or None)
        self.assign_roles = role_assigner(self.protocol, options.protocol != "auto", context)
        self.scored = context.outlines[1].scored or not context.outlines[1].boxes
        self.sized = not context.join.units.normalized
        self.settings = {
            "protocol": self.protocol.name,
            "metric": self.metric.label,
            "iou": options.iou,
            "min_score": options.min_score,
            "max_detections": self.protocol.cap,
            "loss": self.loss.label,
            "miss_loss": options.miss_loss,
            "device": options.device,
        }

    def examine(self, pairing: Pairing, progress: Progress = None) -> Matched:
        if (
            self.scored and pairing.second.score is None
        ):  # a model that found nothing has an AP of 0
            pairing = pairing._replace(second=pairing.second.replace(score=np.empty(0)))
        roles = self.assign_roles(pairing)

        def match_at(thresholds: Array) -> Record:
            return match_all(
                pairing, self.protocol, roles, self.metric, thresholds, self.threads, progress
            )

        record = ledger = None
        if self.scored:
            record = match_at(THRESHOLDS)
            ledger = ledger_of(pairing, record)
        if record is None or self.options.iou != THRESHOLDS[0]:
            record = match_at(np.array([min(self.options.iou, 1 - 1e-10)]))
        return Matched(pairing, record, ledger)

    def partial(self, state: Matched) -> Partial:
        truth, pred, record = state.pairing.first, state.pairing.second, state.record
        objects = np.bincount(truth.label[is_object(record)], minlength=len(state.pairing.labels))
        if pred.score is None:
            return Partial(None, None, objects)
        return Partial(state.ledger, Tradeoff.of(pred, truth, record), objects)

    def merge(self, partials: Sequence[Partial]) -> tuple[Totals, float | None]:
        ledgers, tradeoffs, counts = zip(*partials, strict=True)
        objects = np.sum(counts, axis=0)
        if not self.scored:
            return Totals(None, None, objects, None), None
        figures = ClassFigures.of(Ledger.pooled(ledgers), self.protocol, self.sized, self.threads)
        tradeoff, least = Tradeoff.pooled(tradeoffs), self.options.min_score
        if least == "auto":
            least = tradeoff.best_score(objects.sum())
        return Totals(figures, tradeoff, objects, float(least or 0)), float(least or 0)

    def describe(self, state: Matched, shared: float | None) -> Details:
        options, pairing = self.options, state.pairing
        losses = loss_function(options.device, self.threads, pairing.first.fmt)
        point = OperatingPoint(pairing, state.record, shared, self.loss, options.miss_loss, losses)
        over_cap = state.record.outcomes == int(Outcome.OVER_CAP)
        capped_images = np.count_nonzero(np.bincount(pairing.second.image[over_cap]))
        sums = point.sums() | {"over_cap": np.array([np.count_nonzero(over_cap), capped_images])}
        tables = {
            "boxes": point.boxes,
            "errors": point.errors,
            "matches": lambda: point.boxes(only_matched=True),
            "images": point.images,
        }
        pooled = {"confusion": point.confusion, "iou_histogram": point.iou_histogram}
        details = Details(sums, tables, pooled, Drawings(pairing, point.layers, point.examples))
        return with_inverted(details, pairing.first, pairing.second)

    def _average_precisions(self, context: Context, totals: Totals) -> dict[str, Any]:
        if totals.figures is None:
            return dict.fromkeys([*FIGURES, "ap50_lost"])
        figures, lost = totals.figures
        summary: dict[str, Any] = {name: mean_of_known(column) for name, column in figures.items()}
        truth = context.outlines[0]
        if self.protocol.name == "lvis" and truth.facts.federation:
            groups = np.array(
                [truth.facts.federation.frequency.get(own) for own in truth.labels.keys.tolist()],
                object,
            )
            for letter, name in FREQUENCIES.items():
                own = figures["ap"][context.join.labels.first[groups == letter]]
                summary[name] = mean_of_known(own) if context.join.by_class else None
        has_objects = summary["ap"] is not None
        return summary | {
            "ap50_lost": {name: mean_of_known(own) for name, own in lost.items()}
            if has_objects
            else None
        }

    def _notes(self, context: Context, details: Details) -> list[str]:
        notes = unscored_notes(context, self.options.min_score, [1])
        boxes, images = details.sums["over_cap"].tolist()
        if boxes:
            scope = "an image and class" if self.protocol.cap_by_class else "an image"
            notes.append(
                f"The cap of {self.protocol.cap} detections for {scope} left out "
                f"{counted(boxes, 'box', 'boxes')} on "
                f"{counted(images, 'image')}. For crowded scenes, lift it with "
                f"{option('max_detections', 0)}."
            )
        if not self.sized:
            notes.append(
                "The boxes are normalised and image sizes are unknown, so figures by size, "
                "DIoU, CIoU, "
                f"EIoU and Focal-EIoU are left out. Give the pictures ({option('images')}) or the "
                f"image size ({option('image_size')}) to get them."
            )
        return notes

    def finish(self, context: Context, totals: Totals, details: Details) -> Conclusion:
        sums, labels = details.sums, context.join.labels.titles
        counts = {name: sums[name].sum() for name in COUNTS}
        rates = score_tables.rates(counts)
        summary = {
            "protocol": self.protocol.name,
            "metric": self.metric.name,
            **self._average_precisions(context, totals),
            "min_score": totals.min_score,
            **{name: int(count) for name, count in counts.items()},
            **{name: plain_number(rate) for name, rate in rates.items()},
            "errors": dict(zip(ERROR_TYPES, sums["errors"].tolist(), strict=True)),
            **{
                f"mean_{name}": plain_number(ratio(sums[name].sum(), counts["matched"]))
                if name in sums
                else None
                for name in MEANS
            },
            "iou": self.options.iou,
            "loss": self.loss.name,
            "notes": [*self._notes(context, details), *_gaps(context, totals)],
        }
        # Where classes are ignored, all the figures are under the first.
        figures = totals.figures.figures if totals.figures else {}
        if not context.join.by_class:
            alone = np.count_nonzero(totals.objects) == 1 or not context.outlines[1].boxes
            has_own = alone & (totals.objects > 0)
            figures = {
                name: np.where(has_own, own[0], np.nan) for name, own in figures.items() if len(own)
            }
        tables = {
            "classes": lambda: score_tables.classes(labels, sums, figures, self.options.miss_loss),
            "sizes": lambda: score_tables.sizes(summary, sums["by_size"] * self.sized),
            "confusion": lambda: score_tables.confusion(labels, details.pooled["confusion"]()),
            "curves": lambda: score_tables.curves(labels, totals.tradeoff, totals.objects),
        }
        charts: dict[str, Any] = {
            "IoU of matches": lambda: details.pooled["iou_histogram"]().sum(axis=0)
        }
        if (tradeoff := totals.tradeoff) is not None:
            charts["curve"] = lambda: tradeoff.overall(totals.objects.sum(), 200)
        return Conclusion(summary, tables, charts)
