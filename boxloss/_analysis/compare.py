"""Compare two sets of boxes, neither of which is the truth. Each box weighs as its score."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .._arrays.groups import number_groups
from .._arrays.matching import Matches, match
from .._arrays.scenes import Progress
from .._files.identity import pair_up
from .._join.pairing import Context, Pairing, Side, take_or
from .._native.sorting import best_first
from .._types import Array, Indices
from .score import ScoreOptions
from .steps import (
    Analysis,
    Conclusion,
    Details,
    Drawings,
    Example,
    Layer,
    check_iou,
    check_min_score,
    unscored_notes,
    with_inverted,
)
from .tables import (
    MOST_NAMED,
    Ranked,
    Table,
    by_image,
    histogram,
    only,
    plain_number,
    ranked,
    ratio,
    tally,
)

_COUNTS = ("matched", "class_flips", "lost", "new")
_MATCHED, _FLIPPED, _LOST, _NEW = range(4)
_STATUSES = np.array(["matched", "class flip", "lost", "new"], object)
_QUANTILES = {"min": 0, "p01": 0.01, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75}
_ENOUGH_TO_JUDGE = 5  # boxes of the top score in one source, or as much in squared scores
_GONE, _MISSED_IF_GONE = 0.01, 0.25  # a class that shrinks so far is judged from this weight on
_TIERS = (1 / 2, 1 / 4, 1 / 16)  # of the top score
_WORTH_DRAWING = 0.25  # of the top score


@dataclass(frozen=True)
class CompareOptions:
    iou: float = 0.5
    min_score: float | None = None

    def __post_init__(self) -> None:
        check_iou(self.iou)
        check_min_score(self.min_score)

    def for_truth(self, protocol: str, max_detections: int | str | None) -> ScoreOptions:
        least = "auto" if self.min_score is None else self.min_score
        return ScoreOptions(protocol, "iou", self.iou, least, max_detections)


def _best_first(side: Side) -> Side:
    """Equal boxes are matched in their order, which must therefore not be the file's."""
    order = None if side.score is None else best_first(side.score)
    return side if order is None else side.take(order)


def _equal_without_area(pairing: Pairing, rows: Indices, cols: Indices) -> tuple[Indices, Indices]:
    """Such boxes have an IoU of 0 with everything, but two that are the same have not changed."""
    sides = []
    for side, chosen in ((pairing.first, rows), (pairing.second, cols)):
        chosen = chosen[
            (side.xyxy[chosen, 2:] <= side.xyxy[chosen, :2]).any(axis=1)
            | (side.box_areas()[chosen] == 0)
        ]
        sides.append(
            (
                chosen,
                [
                    *(own[chosen] for own in pairing.groups(side)),
                    *(side.xyxy[chosen] + 0.0).view(np.int64).T,
                ],
            )
        )
    (rows, own), (cols, other) = sides
    keys = []
    for members in number_groups(a=own, b=other):  # the k-th copy of a box goes with the k-th
        copies = np.empty(len(members.numbers), np.intp)
        order = np.argsort(members.numbers, kind="stable")
        copies[order] = np.arange(len(order)) - np.searchsorted(
            members.numbers[order], members.numbers[order]
        )
        keys.append(members.numbers * (len(rows) + len(cols)) + copies)
    partners = pair_up([(keys[0], keys[1])], len(rows), len(cols)).of_second
    return rows[partners[partners >= 0]], cols[partners >= 0]


def _same_class_pairs(pairing: Pairing, analysis: "Comparison", progress: Progress) -> Matches:
    """Confident boxes pair up first, or a faint near-copy could take the partner of one."""
    sides = pairing.first, pairing.second
    weights = [analysis.weights(side) / analysis.confident for side in sides]
    free = [np.ones(side.count, bool) for side in sides]
    pairs = []
    for least in (*_TIERS, -np.inf):
        rows, cols = (np.flatnonzero(free[k] & (weights[k] >= least)) for k in (0, 1))
        found = match(
            sides[0].boxes.take(rows, 0),
            sides[1].boxes.take(cols, 0),
            groups1=tuple(own[rows] for own in pairing.groups(sides[0])),
            groups2=tuple(own[cols] for own in pairing.groups(sides[1])),
            progress=progress if least < 0 else None,
            **analysis.match_options(pairing),
        )
        pairs.append((rows[found.rows], cols[found.cols], found.values))
        free[0][rows[found.rows]] = free[1][cols[found.cols]] = False
    rows, cols, values = map(np.concatenate, zip(*pairs, strict=True))
    return Matches(rows, cols, values, free[0].nonzero()[0], free[1].nonzero()[0], rows[:0])


class _Changes:
    """One row for each pair and each lone box."""

    def __init__(self, pairing: Pairing, analysis: "Comparison", progress: Progress) -> None:
        self.pairing, self.confident = pairing, analysis.confident
        first, second = pairing.first, pairing.second
        same = _same_class_pairs(pairing, analysis, progress)
        equal = _equal_without_area(pairing, same.unmatched_rows, same.unmatched_cols)
        rest1, rest2 = (
            np.setdiff1d(rest, own, assume_unique=True)
            for rest, own in zip(same[3:5], equal, strict=True)
        )
        flips = match(
            first.boxes[rest1],
            second.boxes[rest2],
            groups1=first.image[rest1],
            groups2=second.image[rest2],
            **analysis.match_options(pairing),
        )
        lost, new = rest1[flips.unmatched_rows], rest2[flips.unmatched_cols]

        self.status = np.arange(4).repeat(
            [len(same.rows) + len(equal[0]), len(flips.rows), len(lost), len(new)]
        )
        self.in_a = np.concatenate(
            [same.rows, equal[0], rest1[flips.rows], lost, np.full(len(new), -1)]
        )
        self.in_b = np.concatenate(
            [same.cols, equal[1], rest2[flips.cols], np.full(len(lost), -1), new]
        )
        self.iou = np.concatenate(
            [
                same.values,
                np.ones(len(equal[0])),
                flips.values,
                np.full(len(lost) + len(new), np.nan),
            ]
        )
        self.s, self.t = (
            take_or(analysis.weights(side), rows, 0)
            for side, rows in ((first, self.in_a), (second, self.in_b))
        )
        self.is_match = self.status == _MATCHED
        # What the row takes from the agreement: exactly 0 for a box that has not changed.
        self.change = (
            self.s**2 + self.t**2 - 2 * self.s * self.t * np.where(self.is_match, self.iou, 0)
        )
        self.drift = None
        if first.score is not None and second.score is not None:
            self.drift = (
                second.score[self.in_b[self.is_match]] - first.score[self.in_a[self.is_match]]
            )

    def codes(self, key: str, prefer_b: bool = False) -> Indices:
        of_a, of_b = (
            take_or(getattr(side, key), rows, 0)
            for side, rows in ((self.pairing.first, self.in_a), (self.pairing.second, self.in_b))
        )
        takes_b = (self.in_a < 0) | (prefer_b & (self.status == _FLIPPED))
        return np.asarray(np.where(takes_b, of_b, of_a))

    def sums(self, key: str, size: int) -> Table:
        """Each box of a class flip weighs on its own class."""
        codes, b_codes = self.codes(key), self.codes(key, prefer_b=True)
        sums = {name: tally(codes[self.status == k], size) for k, name in enumerate(_COUNTS)}
        sums["iou"] = tally(codes[self.is_match], size, self.iou[self.is_match])
        if self.drift is not None:
            sums["drift"] = tally(codes[self.is_match], size, self.drift)
        of_b = np.where(self.status == _FLIPPED, self.t**2, 0)
        return sums | {
            "change": tally(codes, size, self.change - of_b) + tally(b_codes, size, of_b),
            "a_weight": tally(codes, size, self.s**2),
            "b_weight": tally(b_codes, size, self.t**2),
        }

    def images(self) -> Ranked:
        table = _columns(self.sums("image", len(self.pairing.images)))
        return by_image(self.pairing, table, table["change"])

    def boxes(self) -> Ranked:
        pairing, images = self.pairing, self.codes("image")
        first, second = pairing.first, pairing.second

        def build(rows: Indices) -> Table:
            return {
                "image": pairing.images[images[rows]],
                "status": _STATUSES[self.status[rows]],
                "change": self.change[rows],
                "iou": self.iou[rows],
                "a_label": pairing.labels_of(first, self.in_a[rows]),
                "b_label": pairing.labels_of(second, self.in_b[rows]),
                **first.columns("a", self.in_a[rows]),
                **second.columns("b", self.in_b[rows]),
            }

        places = [side.places_of(rows) for side, rows in ((first, self.in_a), (second, self.in_b))]
        return Ranked(build, (self.change, -self.status, -places[0], -places[1]))

    def _layers(self, rows: Indices) -> list[Layer]:
        first, second, status = self.pairing.first, self.pairing.second, self.status[rows]
        return [
            Layer("lost", first, self.in_a[rows[status == _LOST]]),
            Layer("new", second, self.in_b[rows[status == _NEW]]),
            Layer("class flip", second, self.in_b[rows[status == _FLIPPED]]),
            Layer("in A", first, self.in_a[rows[status <= _FLIPPED]]),
            Layer("in B", second, self.in_b[rows[status == _MATCHED]]),
        ]

    def layers(self) -> list[Layer]:
        return self._layers(
            np.flatnonzero(np.maximum(self.s, self.t) >= _WORTH_DRAWING * self.confident)
        )

    def examples(self, count: int) -> dict[str, list[Example]]:
        images, examples = self.codes("image"), {}
        for status, name in (
            (_LOST, "lost"),
            (_NEW, "new"),
            (_FLIPPED, "class flip"),
            (_MATCHED, "moved or rescored"),
        ):
            own = np.flatnonzero((self.status == status) & (self.change > 0))
            chosen = own[np.argsort(-self.change[own], kind="stable")[:count]]
            examples[name] = [
                Example(
                    int(images[row]),
                    f"IoU {self.iou[row]:.2f}" if status <= _FLIPPED else "",
                    [own for own in self._layers(np.array([row])) if len(own.rows)],
                )
                for row in chosen.tolist()
            ]
        return examples


def _agreement(sums: Any) -> Array:
    weight = sums["a_weight"] + sums["b_weight"]
    return np.asarray(np.maximum(1 - sums["change"] / np.where(weight > 0, weight, np.nan), 0))


def _columns(sums: Any) -> Table:
    table = {"agreement": _agreement(sums), **{name: sums[name] for name in _COUNTS}}
    table["mean_iou"] = ratio(sums["iou"], sums["matched"])
    if "drift" in sums:
        table["score_drift"] = ratio(sums["drift"], sums["matched"])
    return table | {"change": sums["change"]}


class Comparison(Analysis):
    title = "compare"
    table_names = ("boxes", "images", "classes", "inverted")

    def __init__(
        self, options: CompareOptions, context: Context, threads: int | None, labels: Array
    ) -> None:
        """`labels` are the titles to give the classes."""
        self.labels = labels
        self.options, self.threads, self.settings = options, threads, asdict(options)
        ranges = [own.score_range for own in context.outlines if own.score_range]
        self.has_logits = any(low < 0 for low, _ in ranges)
        highest = max((high for _, high in ranges), default=1)
        self.top_score = highest if highest > 1 and not self.has_logits else 1
        # An under-confident model's best boxes count as confident ones.
        by_own_scores = len(ranges) == 2 and highest > 0 and not self.has_logits
        self.confident = highest if by_own_scores else self.top_score

    def match_options(self, pairing: Pairing) -> dict[str, Any]:
        return {
            "threshold": self.options.iou,
            "fmt": pairing.first.fmt,
            "invalid": "empty",
            "threads": self.threads,
        }

    def weights(self, side: Side) -> Array:
        if side.score is None:
            return np.full(side.count, float(self.top_score))
        return (1 + np.tanh(side.score / 2)) / 2 if self.has_logits else side.score

    def examine(self, pairing: Pairing, progress: Progress = None) -> _Changes:
        first, second = (_best_first(side.at_least(self.options.min_score)) for side in pairing[:2])
        return _Changes(
            pairing._replace(first=first, second=second, labels=self.labels), self, progress
        )

    def describe(self, state: _Changes, shared: None) -> Details:
        pairing = state.pairing
        pooled = {"iou": lambda: state.iou[state.is_match]}
        if state.drift is not None:
            pooled["drift"] = lambda: np.asarray(state.drift)
        tables = {"boxes": state.boxes, "images": state.images}
        details = Details(
            state.sums("label", len(pairing.labels)),
            tables,
            pooled,
            Drawings(pairing, state.layers, state.examples),
        )
        return with_inverted(details, pairing.first, pairing.second)

    def finish(self, context: Context, totals: None, details: Details) -> Conclusion:
        sums, ious = details.sums, details.pooled["iou"]()
        counts = {name: int(sums[name].sum()) for name in _COUNTS}
        boxes = sum(counts.values()) + counts["matched"] + counts["class_flips"]
        drift = details.pooled["drift"]() if "drift" in details.pooled and len(ious) else None

        table = {"label": self.labels, **_columns(sums)}
        less, more = np.sort([sums["a_weight"], sums["b_weight"]], axis=0) / self.confident**2
        is_gone = (less <= _GONE * more) & (more >= _MISSED_IF_GONE)
        table["judged"] = (more >= _ENOUGH_TO_JUDGE) | is_gone
        doubtful = self.labels[
            ~table["judged"] & (more >= _MISSED_IF_GONE) & (table["agreement"] < 0.5)
        ]
        table = only(
            table, (sums["b_weight"] > 0) | (np.sum([sums[name] for name in _COUNTS], axis=0) > 0)
        )
        classes = ranked(
            table, table["judged"].astype(int), np.nan_to_num(-table["agreement"], nan=-2)
        )
        worst = classes.first(1) if table["judged"].any() else None
        notes = unscored_notes(context, self.options.min_score, [0, 1])
        if not boxes:
            notes.append("Neither source has any boxes, so nothing was compared.")
        if self.has_logits:
            notes.append("Some scores are negative, so all are taken for logits.")
        if worst and len(doubtful):
            names = ", ".join(map(str, doubtful[:MOST_NAMED].tolist()))
            notes.append(f"These classes agree under 0.5, on too few boxes to judge: {names}.")
        summary = {
            "agreement": plain_number(
                _agreement({name: sums[name].sum() for name in ("change", "a_weight", "b_weight")})
            ),
            "worst_class_agreement": worst and worst["agreement"].item(),
            "worst_class": worst and worst["label"].item(),
            "matched_share": 2 * counts["matched"] / boxes if boxes else 1.0,
            **counts,
            "mean_iou": float(ious.mean()) if len(ious) else None,
            "iou_quantiles": dict(
                zip(_QUANTILES, np.quantile(ious, list(_QUANTILES.values())).tolist(), strict=True)
            )
            if len(ious)
            else None,
            "score_drift": None
            if drift is None
            else {
                "mean": float(drift.mean()),
                "mean_abs": float(np.abs(drift).mean()),
                "max_abs": float(np.abs(drift).max()),
            },
            "iou": self.options.iou,
            "min_score": self.options.min_score,
            "notes": notes,
        }
        return Conclusion(
            summary, {"classes": lambda: classes}, {"IoU of matches": lambda: histogram(ious)[0]}
        )
