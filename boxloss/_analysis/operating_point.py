"""A record of matches, as it stands when only the predictions of some least score are kept.

Predictions choose in score order, so leaving out the lower ones changes nothing for the others.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._arrays.losses import box_loss
from .._arrays.matrices import aligned
from .._evaluation.ledger import is_object
from .._evaluation.matching import ERROR_TYPES, SIZES, Record
from .._files.catalog import distinct
from .._formulas.catalog import as_box_loss
from .._formulas.definition import Formula
from .._join.pairing import Pairing, spread, take_or
from .._native.outcomes import Outcome
from .._types import Array, Indices
from .._wording import check_choice
from .steps import Example, Layer
from .tables import Ranked, Table, by_image, histogram, ranked, ratio, tally

METRICS = ("iou", "giou", "diou", "ciou", "eiou")
MEANS = (*METRICS, "focal_eiou")
COUNTS = ("matched", "missed", "false_positives", "ignored")
_STATUSES = np.array(["matched", "missed", "false positive", "ignored"], object)
LossFunction = Callable[[Array, Array, Formula], Array]


def loss_function(device: str, threads: int | None, fmt: str = "xyxy") -> LossFunction:
    if device == "cpu":
        return partial(box_loss, threads=threads, fmt=fmt, invalid="empty")
    from ..onnx import Scorer, build_loss

    check_choice("device", device.partition(":")[0], ("cpu", "cuda"))
    Scorer(build_loss("iou"), device)

    def on_device(pred: Array, target: Array, loss: Formula) -> Array:
        scorer = Scorer(build_loss(loss, dtype="float64", fmt=fmt, invalid="empty"), device)
        return np.asarray(scorer.run(pred=pred, target=target)["loss"])

    return on_device


class OperatingPoint:
    def __init__(
        self,
        pairing: Pairing,
        record: Record,
        min_score: float | None,
        loss: Formula,
        miss_loss: float,
        losses: LossFunction,
    ) -> None:
        self.pairing, self.record, self.miss_loss = pairing, record, miss_loss
        self.truth, self.pred = truth, pred = pairing.first, pairing.second
        is_kept = np.append(pred.reaches(min_score), False)  # the last is for row -1
        kept = np.flatnonzero(is_kept)
        outcomes = record.outcomes[kept]
        self.matched = kept[outcomes == int(Outcome.MATCHED)]
        self.false = kept[outcomes < int(Outcome.MATCHED)]
        self.ignored = kept[outcomes > int(Outcome.MATCHED)]
        self.found = record.partners[self.matched]
        self.missed = np.flatnonzero(is_object(record) & ~is_kept[record.holders])
        # An object with a prediction of the wrong box or class on it is that prediction's error.
        self.unclaimed = self.missed[~is_kept[record.claimants[self.missed]]]

        boxes = pred.boxes.take(self.matched, axis=0), truth.boxes.take(self.found, axis=0)
        self.loss = losses(*boxes, loss)
        self.values = {}
        for name in (
            METRICS[:1] if truth.quads is not None else METRICS[:2] if pairing.normalized else MEANS
        ):
            values = self.loss if as_box_loss(name) == loss else losses(*boxes, as_box_loss(name))
            self.values[name] = 1 - values if name in METRICS else values
        # The boxes of each of COUNTS.
        self._parts = (
            (truth, self.found),
            (truth, self.missed),
            (pred, self.false),
            (pred, self.ignored),
        )

    def _tallies(self, key: str, size: int, values: dict[str, Array]) -> Table:
        codes = [getattr(side, key)[rows] for side, rows in self._parts]
        return {
            **{name: tally(own, size) for name, own in zip(COUNTS, codes, strict=True)},
            **{name: tally(codes[0], size, column) for name, column in values.items()},
        }

    def sums(self) -> Table:
        sums = self._tallies("label", len(self.pairing.labels), {**self.values, "loss": self.loss})
        errors = tally(self.record.outcomes[self.false], len(ERROR_TYPES))
        errors[-1] = len(self.unclaimed)
        areas = np.abs(self.truth.areas())
        found, missed = areas[self.found], areas[self.missed]
        ranges = list(SIZES.values())[1:]
        by_size = [
            [np.count_nonzero((own >= low) & (own <= high)) for own in (found, missed)]
            for low, high in ranges
        ]
        return sums | {"errors": errors, "by_size": np.array(by_size)}

    def iou_histogram(self) -> Array:
        return histogram(self.values["iou"])

    def confusion(self) -> Array:
        """Rows of a true class, a predicted class and a count. -1 is the background."""
        truth, pred, record = self.truth, self.pred, self.record
        is_confused = record.outcomes[self.false] == Outcome.CLASS
        confused, others = self.false[is_confused], self.false[~is_confused]
        unseen = self.missed[tally(record.partners[confused], truth.count)[self.missed] == 0]
        true_labels = [
            truth.label[self.found],
            truth.label[record.partners[confused]],
            np.full(len(others), -1),
            truth.label[unseen],
        ]
        labels = [
            pred.label[self.matched],
            pred.label[confused],
            pred.label[others],
            np.full(len(unseen), -1),
        ]
        size = len(self.pairing.labels) + 1
        codes, cells = distinct(
            (np.concatenate(true_labels) + 1) * size + np.concatenate(labels) + 1
        )
        return np.column_stack([cells // size - 1, cells % size - 1, tally(codes, len(cells))])

    def images(self) -> Ranked:
        table = self._tallies(
            "image", len(self.pairing.images), {"iou": self.values["iou"], "loss": self.loss}
        )
        table["mean_iou"] = ratio(table.pop("iou"), table["matched"])
        table["loss"] = table.pop("loss") + self.miss_loss * (
            table["missed"] + table["false_positives"]
        )
        return by_image(self.pairing, table, table["loss"])

    def _confidences(self, pred_rows: Indices) -> Array:
        """A row with no prediction comes after those with one."""
        scores = np.zeros(self.pred.count) if self.pred.score is None else self.pred.score
        return take_or(scores, pred_rows, -np.inf)

    def boxes(self, *, only_matched: bool = False) -> Ranked:
        parts = self._parts[: 1 if only_matched else None]
        status = np.arange(len(parts)).repeat([len(rows) for _, rows in parts])
        truth_rows, pred_rows = np.full((2, len(status)), -1)
        for number, (side, rows) in enumerate(parts):
            (truth_rows if side is self.truth else pred_rows)[status == number] = rows
        matches = len(self.matched)
        pred_rows[:matches] = self.matched
        loss = np.array([0, self.miss_loss, self.miss_loss, 0], np.float64)[status]
        loss[:matches] = self.loss
        image, label = (
            np.concatenate([getattr(side, key)[rows] for side, rows in parts])
            for key in ("image", "label")
        )

        def build(rows: Indices) -> Table:
            is_match = rows < matches
            return {
                "image": self.pairing.images[image[rows]],
                "label": self.pairing.labels[label[rows]],
                "status": _STATUSES[status[rows]],
                "loss": loss[rows],
                **{
                    name: spread(own[rows[is_match]], is_match) for name, own in self.values.items()
                },
                **self.truth.columns("truth", truth_rows[rows]),
                **self.pred.columns("pred", pred_rows[rows]),
            }

        places = np.concatenate([side.rows_of(rows) for side, rows in parts])
        return Ranked(build, (loss, self._confidences(pred_rows), -status, -places))

    def _errors(self) -> tuple[Array, Indices, Indices, tuple[Array, ...]]:
        """Each error's type, prediction and true box; and keys: the confident, then the large."""
        false, missed = self.false, self.unclaimed
        types = np.concatenate(
            [self.record.outcomes[false], np.full(len(missed), len(ERROR_TYPES) - 1)]
        )
        pred_rows = np.concatenate([false, np.full(len(missed), -1)])
        truth_rows = np.concatenate([self.record.partners[false], missed])
        sizes = np.concatenate([np.zeros(len(false)), self.truth.box_areas()[missed]])
        places = np.concatenate([self.pred.rows_of(false), self.truth.rows_of(missed)])
        return types, pred_rows, truth_rows, (self._confidences(pred_rows), sizes, -places)

    def _owners(self, key: str, pred_rows: Indices, truth_rows: Indices) -> Indices:
        """The image or class of the prediction, or else of the true box."""
        codes = np.empty(len(pred_rows), np.intp)
        codes[pred_rows >= 0] = getattr(self.pred, key)[pred_rows[pred_rows >= 0]]
        codes[pred_rows < 0] = getattr(self.truth, key)[truth_rows[pred_rows < 0]]
        return codes

    def _overlaps(self, pred_rows: Indices, truth_rows: Indices) -> Array:
        both = (pred_rows >= 0) & (truth_rows >= 0)
        return spread(
            aligned(
                self.pred.boxes[pred_rows[both]],
                self.truth.boxes[truth_rows[both]],
                fmt=self.truth.fmt,
                invalid="empty",
            ),
            both,
        )

    def errors(self) -> Ranked:
        types, all_pred_rows, all_truth_rows, keys = self._errors()

        def build(rows: Indices) -> Table:
            pred_rows, truth_rows = all_pred_rows[rows], all_truth_rows[rows]
            pred_columns = self.pred.columns("pred", pred_rows)
            return {
                "image": self.pairing.images[self._owners("image", pred_rows, truth_rows)],
                "type": np.array(ERROR_TYPES, object)[types[rows]],
                "label": self.pairing.labels[self._owners("label", pred_rows, truth_rows)],
                "score": pred_columns.pop("pred_score", np.full(len(rows), np.nan)),
                "truth_label": self.pairing.labels_of(self.truth, truth_rows),
                "iou": self._overlaps(pred_rows, truth_rows),
                **pred_columns,
                **self.truth.columns("truth", truth_rows),
            }

        return Ranked(build, keys)

    def examples(self, count: int) -> dict[str, list[Example]]:
        types, pred_rows, truth_rows, keys = self._errors()
        examples = {}
        for number, name in enumerate(ERROR_TYPES):
            own = np.flatnonzero(types == number)
            chosen = own[ranked({}, *(key[own] for key in keys)).order(count)]
            rows = pred_rows[chosen], truth_rows[chosen]
            cases = zip(
                *rows,
                self._owners("image", *rows).tolist(),
                self._overlaps(*rows).tolist(),
                strict=True,
            )
            examples[name] = [self._example(*case) for case in cases]
        return examples

    def _example(self, pred_row: int, truth_row: int, image: int, iou: float) -> Example:
        if pred_row < 0:
            return Example(image, "", [Layer("missed", self.truth, np.array([truth_row]))])
        layers = [Layer("false positive", self.pred, np.array([pred_row]))]
        if truth_row < 0 or self.record.outcomes[pred_row] == Outcome.BACKGROUND:
            return Example(image, "", layers)
        title = (
            "matched truth"
            if truth_row in self.found
            else "missed"
            if truth_row in self.missed
            else "ignored truth"
        )
        return Example(
            image, f"IoU {iou:.2f}", [*layers, Layer(title, self.truth, np.array([truth_row]))]
        )

    def layers(self) -> list[Layer]:
        return [
            Layer("false positive", self.pred, self.false),
            Layer("missed", self.truth, self.missed),
            Layer("matched truth", self.truth, self.found),
            Layer("matched prediction", self.pred, self.matched),
            Layer("ignored truth", self.truth, np.flatnonzero(~is_object(self.record))),
        ]
