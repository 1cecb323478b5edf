"""Find boxes that were drawn twice."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.pairs import Overlaps, overlaps
from .._arrays.scenes import Progress
from .._join.pairing import Context, Pairing
from .._types import Array, Indices
from .steps import (
    Analysis,
    Conclusion,
    Details,
    Drawings,
    Layer,
    check_iou,
    check_min_score,
    unscored_notes,
    with_inverted,
)
from .tables import Ranked, Table, by_image, only, ranked, tally


@dataclass(frozen=True)
class DuplicateOptions:
    iou: float = 0.9
    min_score: float | None = None

    def __post_init__(self) -> None:
        check_iou(self.iou)
        check_min_score(self.min_score)


class _Pairs(NamedTuple):
    pairing: Pairing
    found: Overlaps
    same: Array

    def table(self, chosen: Array) -> Ranked:
        pairing, side, positions = self.pairing, self.pairing.first, np.flatnonzero(chosen)
        first, second, values = (column[positions] for column in self.found)

        def build(rows: Indices) -> Table:
            return {
                "image": pairing.images[side.image[first[rows]]],
                "same_class": self.same[positions[rows]],
                "iou": values[rows],
                "a_label": pairing.labels_of(side, first[rows]),
                "b_label": pairing.labels_of(side, second[rows]),
                **side.columns("a", first[rows]),
                **side.columns("b", second[rows]),
            }

        return Ranked(
            build,
            (self.same[positions].astype(int), values, -side.rows_of(first), -side.rows_of(second)),
        )

    def counts(self, codes: Indices, size: int, both_ends: bool) -> Table:
        ends = self.found[: 1 + both_ends]
        same = tally(codes[self.found.rows[self.same]], size)
        across = tally(np.concatenate([codes[end[~self.same]] for end in ends]), size)
        return {"same_class": same, "cross_class": across, "pairs": same + across}

    def images(self) -> Ranked:
        counts = self.counts(self.pairing.first.image, len(self.pairing.images), both_ends=False)
        return by_image(self.pairing, counts, counts["pairs"], counts["pairs"] > 0)

    def layers(self) -> list[Layer]:
        side, (first, second, _) = self.pairing.first, self.found
        twice, mixed = (np.union1d(first[kind], second[kind]) for kind in (self.same, ~self.same))
        others = np.setdiff1d(np.arange(side.count), np.union1d(twice, mixed))
        return [
            Layer("same class", side, twice),
            Layer("different classes", side, mixed),
            Layer("other boxes", side, others),
        ]


class Duplicates(Analysis):
    title = "duplicates"
    table_names = ("pairs", "same_class", "cross_class", "images", "classes", "inverted")

    def __init__(self, options: DuplicateOptions, threads: int | None) -> None:
        self.options, self.threads, self.settings = options, threads, asdict(options)

    def examine(self, pairing: Pairing, progress: Progress = None) -> _Pairs:
        side = pairing.first.at_least(self.options.min_score)
        found = overlaps(
            side.boxes,
            threshold=self.options.iou,
            groups1=side.image,
            fmt=side.fmt,
            invalid="empty",
            threads=self.threads,
            progress=progress,
        )
        return _Pairs(
            pairing._replace(first=side), found, side.label[found.rows] == side.label[found.cols]
        )

    def describe(self, state: _Pairs, shared: None) -> Details:
        pairing, side, same = state.pairing, state.pairing.first, state.same
        # A cross-class pair counts for both its classes.
        sums = state.counts(side.label, len(pairing.labels), both_ends=True) | {
            "boxes": np.array(side.count)
        }
        tables = {
            "pairs": lambda: state.table(np.ones(len(same), bool)),
            "same_class": lambda: state.table(same),
            "cross_class": lambda: state.table(~same),
            "images": state.images,
        }
        return with_inverted(Details(sums, tables, drawings=Drawings(pairing, state.layers)), side)

    def finish(self, context: Context, totals: Any, details: Details) -> Conclusion:
        sums = details.sums
        same, across = int(sums["same_class"].sum()), int(sums["cross_class"].sum()) // 2
        table = {"label": context.join.labels.titles} | {
            name: sums[name] for name in ("same_class", "cross_class", "pairs")
        }
        table = only(table, table["pairs"] > 0)
        summary = {
            "pairs": same + across,
            "same_class": same,
            "cross_class": across,
            "boxes": int(sums["boxes"]),
            "iou": self.options.iou,
            "notes": unscored_notes(context, self.options.min_score, [0]),
        }
        return Conclusion(summary, {"classes": lambda: ranked(table, table["pairs"])})
