"""Score predictions against the truth."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._arrays.inputs import Array, Indices
from .._arrays.losses import box_loss
from .._arrays.matching import match
from .._arrays.scenes import Progress
from .._formulas.catalog import FormulaLike, as_box_loss
from .._formulas.definition import Formula
from .._wording import check_choice
from .findings import (
    Findings,
    Layer,
    Ranked,
    Table,
    by_title,
    inverted_boxes,
    plain_number,
    ranked,
    ratio,
    tally,
)
from .pairing import ImageSize, Pairing, Source, as_table, check_iou, check_units
from .sides import inverted_rows

METRICS = ("iou", "giou", "diou", "ciou", "eiou")
COUNTS = ("matched", "missed", "false_positives", "ignored")
_STATUSES = np.array(["matched", "missed", "false positive", "ignored"], object)
WITHOUT_SIZES = (
    "The boxes are normalised and image sizes are unknown, so DIoU, CIoU, EIoU and Focal-EIoU are "
    "left out: they depend on the image's shape. Set the image size (--image-size) to get them."
)
LossFunction = Callable[[Array, Array, Formula], Array]


def _loss_function(device: str, threads: int | None) -> LossFunction:
    if device == "cpu":
        return partial(box_loss, threads=threads)
    from ..onnx import Scorer, build_loss

    check_choice("device", device.partition(":")[0], ("cpu", "cuda"))
    Scorer(build_loss("iou"), device)  # fail before the files are read

    def on_device(pred: Array, target: Array, loss: Formula) -> Array:
        scorer = Scorer(build_loss(loss, dtype="float64"), device)
        return np.asarray(scorer.run(pred=pred, target=target)["loss"])

    return on_device


def class_table(sums: Table, miss_loss: float) -> Ranked:
    """From the per-class sums, which add up across partitions."""
    matched, missed, false_positives, _ = counts = [sums[name] for name in COUNTS]
    charged = sums["loss"] + miss_loss * (missed + false_positives)
    table = {
        "label": sums["label"],
        **dict(zip(COUNTS, counts, strict=True)),
        "precision": ratio(matched, matched + false_positives),
        "recall": ratio(matched, matched + missed),
        **{
            f"mean_{name}": ratio(sums[name], matched)
            for name in sums
            if name in (*METRICS, "focal_eiou")
        },
        "mean_loss": ratio(charged, matched + missed + false_positives),
    }
    table = {name: column[sum(counts) > 0] for name, column in table.items()}
    return ranked(table, np.nan_to_num(table["mean_loss"], nan=-1), by_title(table["label"]))


def summarise(sums: Table) -> dict[str, Any]:
    matched, missed, false_positives, _ = counts = [int(sums[name].sum()) for name in COUNTS]
    means = {
        f"mean_{name}": plain_number(ratio(sums[name].sum(), matched)) if name in sums else None
        for name in (*METRICS, "focal_eiou")
    }
    return {
        **dict(zip(COUNTS, counts, strict=True)),
        "precision": plain_number(ratio(matched, matched + false_positives)),
        "recall": plain_number(ratio(matched, matched + missed)),
        **means,
    }


class Scoring:
    """The matches of one pairing, and the tables made from them."""

    def __init__(
        self,
        pairing: Pairing,
        iou: float,
        loss: Formula,
        miss_loss: float,
        losses: LossFunction,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.pairing, self.miss_loss = pairing, miss_loss
        self.truth, self.pred = truth, pred = pairing.first, pairing.second
        check_units(pairing, loss)
        found = match(
            pred.xyxy,
            truth.xyxy,
            threshold=check_iou(iou),
            scores=pred.score,
            crowd=truth.crowd,
            groups1=pairing.groups(pred),
            groups2=pairing.groups(truth),
            invalid="empty",
            threads=threads,
            progress=progress,
        )
        inverted = inverted_rows(pred.xyxy)
        if len(inverted):  # pycocotools ignores them too, for their negative area
            found = found._replace(
                unmatched_rows=np.setdiff1d(found.unmatched_rows, inverted, assume_unique=True),
                ignored_rows=np.union1d(found.ignored_rows, inverted),
            )
        self.found = found
        boxes = pred.xyxy.take(found.rows, axis=0), truth.xyxy.take(found.cols, axis=0)
        self.loss = losses(*boxes, loss)
        self.values = {"iou": found.values}
        for name in ("giou",) if pairing.normalized else (*METRICS[1:], "focal_eiou"):
            values = losses(*boxes, as_box_loss(name))
            self.values[name] = 1 - values if name in METRICS else values
        # The boxes of each of COUNTS.
        self.parts = (
            (truth, found.cols),
            (truth, found.unmatched_cols),
            (pred, found.unmatched_rows),
            (pred, found.ignored_rows),
        )

    def _sums(self, key: str, titles: Array, values: dict[str, Array]) -> Table:
        codes = [getattr(side, key)[rows] for side, rows in self.parts]
        return {
            key: titles,
            **{name: tally(part, len(titles)) for name, part in zip(COUNTS, codes, strict=True)},
            **{name: tally(codes[0], len(titles), column) for name, column in values.items()},
        }

    def class_sums(self) -> Table:
        return self._sums("label", self.pairing.labels.titles, {**self.values, "loss": self.loss})

    def images(self) -> Ranked:
        table = self._sums(
            "image", self.pairing.images.titles, {"iou": self.values["iou"], "loss": self.loss}
        )
        table["mean_iou"] = ratio(table.pop("iou"), table["matched"])
        table["loss"] = table.pop("loss") + self.miss_loss * (
            table["missed"] + table["false_positives"]
        )
        return ranked(table, table["loss"], by_title(table["image"]))

    def boxes(self, *, only_matched: bool = False) -> Ranked:
        found, parts = self.found, self.parts[: 1 if only_matched else 4]
        sizes = [len(rows) for _, rows in parts]
        none = [np.full(size, -1) for size in sizes]
        status = np.arange(len(parts)).repeat(sizes)
        truth_rows = np.concatenate([found.cols, found.unmatched_cols, *none[2:]][: len(parts)])
        pred_rows = np.concatenate(
            [found.rows, *none[1:2], found.unmatched_rows, found.ignored_rows][: len(parts)]
        )
        loss = np.array([0, self.miss_loss, self.miss_loss, 0], np.float64)[status]
        loss[: sizes[0]] = self.loss
        image, label = (
            np.concatenate([getattr(side, key)[rows] for side, rows in parts])
            for key in ("image", "label")
        )
        confidence = np.full(len(status), np.inf)  # among equal losses, misses come first
        if self.pred.score is not None:
            confidence[pred_rows >= 0] = self.pred.score[pred_rows[pred_rows >= 0]]

        def build(rows: Indices) -> Table:
            return {
                "image": self.pairing.images.titles[image[rows]],
                "label": self.pairing.labels.titles[label[rows]],
                "status": _STATUSES[status[rows]],
                "loss": loss[rows],
                **{
                    name: np.append(v, np.nan)[np.minimum(rows, sizes[0])]
                    for name, v in self.values.items()
                },
                **self.truth.columns("truth", truth_rows[rows]),
                **self.pred.columns("pred", pred_rows[rows]),
            }

        places = np.concatenate([side.table.rows_of(side.rows(rows)) for side, rows in parts])
        return Ranked(build, (loss, confidence, -status, -places))

    def layers(self) -> list[Layer]:
        return [
            Layer("matched truth", "green", self.truth, self.found.cols),
            Layer("matched prediction", "blue", self.pred, self.found.rows),
            Layer("missed", "orange", self.truth, self.found.unmatched_cols),
            Layer("false positive", "red", self.pred, self.found.unmatched_rows),
            Layer("crowd region", "grey", self.truth, np.flatnonzero(self.truth.crowd)),
        ]


def check_miss_loss(miss_loss: float) -> float:
    if not 0 <= miss_loss < math.inf:
        raise ValueError(f"the loss for a miss must be finite and at least 0; got {miss_loss}")
    return miss_loss


def score(
    truth: Source,
    pred: Source,
    *,
    iou: float = 0.5,
    loss: FormulaLike = "giou",
    miss_loss: float = 1.0,
    min_score: float | None = None,
    ignore_classes: bool = False,
    image_size: ImageSize = None,
    device: str = "cpu",
    threads: int | None = None,
    progress: Progress = None,
) -> Findings:
    """Match predictions to the truth by COCO's rule, with no cap, and rank the errors.

    Parameters
    ----------
    truth, pred : path or BoxTable
    iou : float
        The least IoU of a match.
    loss : str or Formula
        What the tables rank by.
    miss_loss : float
        What a miss or a false positive is charged.
    min_score : float, optional
        Leave out predictions with a lower score.
    image_size : (width, height), optional
        For normalised boxes on images whose size neither file gives.
    device : {"cpu", "cuda"}
        With "cuda", the losses are computed by the ONNX graphs.

    Returns
    -------
    Findings
        With the tables "classes", "images", "boxes", "matches" (the matched boxes alone) and
        "inverted".
    """
    formula, losses = as_box_loss(loss), _loss_function(device, threads)
    pairing = Pairing(
        as_table(truth),
        as_table(pred),
        ignore_classes=ignore_classes,
        image_size=image_size,
        min_scores=(None, min_score),
    )
    return score_pairing(pairing, iou, formula, miss_loss, threads, losses, progress)


def score_pairing(
    pairing: Pairing,
    iou: float,
    formula: Formula,
    miss_loss: float,
    threads: int | None,
    losses: LossFunction | None = None,
    progress: Progress = None,
) -> Findings:
    losses = losses or _loss_function("cpu", threads)
    scoring = Scoring(pairing, iou, formula, check_miss_loss(miss_loss), losses, threads, progress)
    sums = scoring.class_sums()
    inverted, inverted_table = inverted_boxes(pairing.first, pairing.second)
    summary = {
        **summarise(sums),
        "images": len(pairing.images.titles),
        "iou": iou,
        "loss": formula.name,
        **inverted,
        "notes": pairing.notes + [WITHOUT_SIZES] * pairing.normalized,
    }
    return Findings(
        "score",
        summary,
        (pairing.first.table.source, pairing.second.table.source),
        {
            "classes": lambda: class_table(sums, miss_loss),
            "images": scoring.images,
            "matches": lambda: scoring.boxes(only_matched=True),
            "boxes": scoring.boxes,
            "inverted": inverted_table,
        },
        sums,
        pairing=pairing,
        distributions={
            "IoU of matches": lambda: scoring.values["iou"],
            f"{formula.name} loss of matches": lambda: scoring.loss,
        },
        layers=scoring.layers,
    )
