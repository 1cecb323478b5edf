"""Compare two sets of boxes, neither of which is the truth."""

import numpy as np

from .._arrays.inputs import Array, Indices
from .._arrays.matching import match
from .._arrays.scenes import Progress
from .findings import Findings, Layer, Ranked, Table, by_title, inverted_boxes, ranked, ratio, tally
from .pairing import ImageSize, Pairing, Source, as_table, check_iou

_COUNTS = ("matched", "class_flips", "lost", "new")
_STATUSES = np.array(["matched", "class flip", "lost", "new"], object)
_QUANTILES = {"min": 0, "p01": 0.01, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75}


def compare(
    a: Source,
    b: Source,
    *,
    iou: float = 0.5,
    min_score: float | None = None,
    ignore_classes: bool = False,
    image_size: ImageSize = None,
    progress: Progress = None,
) -> Findings:
    """How the boxes of `b` differ from those of `a`: two builds of a model, or two annotators.

    Boxes are matched by best IoU within each class. Those left over are matched across classes,
    as class flips. The rest are lost (only in `a`) or new (only in `b`). `matched_share` is the
    share of all boxes, of both files, that are matched within their class.

    Returns `Findings` with the tables "classes", "images", "boxes" and "inverted". The arguments
    are those of `score`.
    """
    pairing = Pairing(
        as_table(a),
        as_table(b),
        ignore_classes=ignore_classes,
        image_size=image_size,
        min_scores=(min_score, min_score),
    )
    first, second = pairing.first, pairing.second
    same = match(
        first.xyxy,
        second.xyxy,
        threshold=check_iou(iou),
        groups1=pairing.groups(first),
        groups2=pairing.groups(second),
        invalid="empty",
        progress=progress,
    )
    rest1, rest2 = same.unmatched_rows, same.unmatched_cols
    flips = match(
        first.xyxy[rest1],
        second.xyxy[rest2],
        threshold=iou,
        groups1=first.image[rest1],
        groups2=second.image[rest2],
        invalid="empty",
    )
    lost, new = rest1[flips.unmatched_rows], rest2[flips.unmatched_cols]

    # One row for each pair and each lone box, in the order of _COUNTS.
    counts = [len(same.rows), len(flips.rows), len(lost), len(new)]
    status = np.arange(4).repeat(counts)
    in_first = np.concatenate([same.rows, rest1[flips.rows], lost, np.full(len(new), -1)])
    in_second = np.concatenate([same.cols, rest2[flips.cols], np.full(len(lost), -1), new])
    overlap = np.concatenate([same.values, flips.values, np.full(len(lost) + len(new), np.nan)])
    change = np.where(status == 0, 1 - overlap, 1)
    codes = {
        key: np.concatenate([getattr(first, key)[in_first[status < 3]], getattr(second, key)[new]])
        for key in ("image", "label")
    }
    titles = {"image": pairing.images.titles, "label": pairing.labels.titles}
    drift = None
    if first.score is not None and second.score is not None:
        drift = second.score[same.cols] - first.score[same.rows]

    def per(key: str) -> Ranked:
        size = len(titles[key])
        table = {key: titles[key]} | {
            name: tally(codes[key][status == k], size) for k, name in enumerate(_COUNTS)
        }
        table["mean_iou"] = ratio(
            tally(codes[key][: counts[0]], size, same.values), table["matched"]
        )
        if drift is not None:
            table["score_drift"] = ratio(
                tally(codes[key][: counts[0]], size, drift), table["matched"]
            )
        table["change"] = tally(codes[key], size, change)
        if key == "label":
            table = {name: column[tally(codes[key], size) > 0] for name, column in table.items()}
        return ranked(table, table["change"], by_title(table[key]))

    def label_of(labels: Array, rows: Indices) -> Array:
        names = np.append(titles["label"].astype(str).astype(object), np.array([None]))
        return np.asarray(names[np.append(labels, -1)[rows]])

    def boxes(rows: Indices) -> Table:
        return {
            "image": titles["image"][codes["image"][rows]],
            "status": _STATUSES[status[rows]],
            "iou": overlap[rows],
            "a_label": label_of(first.label, in_first[rows]),
            "b_label": label_of(second.label, in_second[rows]),
            **first.columns("a", in_first[rows]),
            **second.columns("b", in_second[rows]),
        }

    total, any_matched = len(first.xyxy) + len(second.xyxy), counts[0] > 0
    inverted, inverted_table = inverted_boxes(first, second)
    summary = {
        "matched_share": 2 * counts[0] / total if total else 1.0,
        **dict(zip(_COUNTS, counts, strict=True)),
        "mean_iou": float(same.values.mean()) if any_matched else None,
        "iou_quantiles": dict(
            zip(
                _QUANTILES,
                np.quantile(same.values, list(_QUANTILES.values())).tolist(),
                strict=True,
            )
        )
        if any_matched
        else None,
        "score_drift": {
            "mean": float(drift.mean()),
            "mean_abs": float(np.abs(drift).mean()),
            "max_abs": float(np.abs(drift).max()),
        }
        if drift is not None and any_matched
        else None,
        "images": len(titles["image"]),
        "iou": iou,
        **inverted,
        "notes": pairing.notes + ["Neither file has any boxes."] * (not total),
    }
    return Findings(
        "compare",
        summary,
        (first.table.source, second.table.source),
        {
            "classes": lambda: per("label"),
            "images": lambda: per("image"),
            "boxes": lambda: Ranked(boxes, (change,)),
            "inverted": inverted_table,
        },
        pairing=pairing,
        distributions={"IoU of matches": lambda: same.values}
        | ({} if drift is None else {"Score in B less score in A": lambda: np.asarray(drift)}),
        layers=lambda: [
            Layer("matched, in A", "green", first, same.rows),
            Layer("matched, in B", "blue", second, same.cols),
            Layer("lost", "orange", first, lost),
            Layer("new", "red", second, new),
            Layer("class flip", "purple", second, rest2[flips.cols]),
        ],
    )
