"""Find boxes that were drawn twice."""

import numpy as np

from .._arrays.inputs import Array, Indices
from .._arrays.pairs import overlaps
from .._arrays.scenes import Progress
from .findings import Findings, Layer, Ranked, Table, by_title, inverted_boxes, ranked, tally
from .pairing import Pairing, Source, alone, as_table, check_iou


def duplicates(
    source: Source,
    *,
    iou: float = 0.9,
    min_score: float | None = None,
    threads: int | None = None,
    progress: Progress = None,
) -> Findings:
    """The pairs of boxes on one image whose IoU is at least `iou`, with their ids in the file.

    Returns `Findings` with the tables "same_class", "cross_class", "pairs" (both, with a column
    that tells them apart), "classes", "images" and "inverted".
    """
    return find_duplicates(alone(as_table(source), min_score), iou, threads, progress)


def find_duplicates(
    pairing: Pairing, iou: float, threads: int | None, progress: Progress = None
) -> Findings:
    side = pairing.first
    first, second, values = overlaps(
        side.xyxy,
        threshold=check_iou(iou),
        groups1=side.image,
        invalid="empty",
        threads=threads,
        progress=progress,
    )
    same = side.label[first] == side.label[second]
    titles = {"image": pairing.images.titles, "label": pairing.labels.titles}

    def pairs(chosen: Array) -> Ranked:
        positions = np.flatnonzero(chosen)

        def build(rows: Indices) -> Table:
            at = positions[rows]
            return {
                "image": titles["image"][side.image[first[at]]],
                "same_class": same[at],
                "iou": values[at],
                "a_label": titles["label"][side.label[first[at]]],
                "b_label": titles["label"][side.label[second[at]]],
                **side.columns("a", first[at]),
                **side.columns("b", second[at]),
            }

        return Ranked(
            build,
            (
                same[positions].astype(int),
                values[positions],
                -side.table.rows_of(side.rows(first[positions])),
            ),
        )

    def per(key: str) -> Ranked:
        codes, size = getattr(side, key), len(titles[key])
        across = codes[first[~same]]
        if key == "label":  # a cross-class pair counts for both its classes
            across = np.concatenate([across, codes[second[~same]]])
        table = {
            key: titles[key],
            "same_class": tally(codes[first[same]], size),
            "cross_class": tally(across, size),
        }
        table["pairs"] = table["same_class"] + table["cross_class"]
        table = {name: column[table["pairs"] > 0] for name, column in table.items()}
        return ranked(table, table["pairs"], by_title(table[key]))

    def layers() -> list[Layer]:
        twice, mixed = (np.union1d(first[kind], second[kind]) for kind in (same, ~same))
        others = np.setdiff1d(np.arange(len(side.xyxy)), np.union1d(twice, mixed))
        return [
            Layer("other boxes", "grey", side, others),
            Layer("same class", "red", side, twice),
            Layer("different classes", "purple", side, mixed),
        ]

    inverted, inverted_table = inverted_boxes(side)
    summary = {
        "pairs": len(first),
        "same_class": int(same.sum()),
        "cross_class": int((~same).sum()),
        "boxes": len(side.xyxy),
        "images": len(titles["image"]),
        "iou": iou,
        **inverted,
        "notes": pairing.notes,
    }
    classes = per("label")
    tables = {
        "classes": lambda: classes,
        "images": lambda: per("image"),
        "same_class": lambda: pairs(same),
        "cross_class": lambda: pairs(~same),
        "pairs": lambda: pairs(np.ones(len(same), bool)),
        "inverted": inverted_table,
    }
    return Findings(
        "duplicates",
        summary,
        (side.table.source,),
        tables,
        classes.build(classes.order(None)),
        pairing=pairing,
        distributions={"IoU of pairs": lambda: values},
        layers=layers,
    )
