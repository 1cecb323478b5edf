"""What to say of a result, and in which order. The terminal and the page both tell this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._analysis.steps import Result
from .._analysis.suspicion import LIKELY
from .._analysis.tables import Table
from .._evaluation.figures import FREQUENCIES
from .._formulas.column_names import CORNERS
from .._notebook import Shown, shown_columns
from .._wording import cell, counted, heading

MEANINGS = {
    "localization": "right class, but the box is off",
    "class": "right box, wrong class",
    "both": "wrong class, and the box is off",
    "duplicate": "the object was already found",
    "background": "no labelled object is there",
    "missed": "nothing of this score is near the object",
}
AUDIT_MEANINGS = {
    "missing": "an object has no label",
    "class": "the label has the wrong class",
    "loose": "the box does not fit its object",
    "duplicate": "the object is labelled twice",
    "spurious": "no object is in the box",
}
_MOST_PLACES = 3


class Figures(NamedTuple):
    """A line of figures under one title."""

    title: str
    values: list[tuple[str, str]]


class Bar(NamedTuple):
    name: str
    meaning: str
    length: float  # from 0 to 1
    values: list[str]


class Bars(NamedTuple):
    title: str
    header: list[str]
    bars: list[Bar]


class Story(NamedTuple):
    headline: list[Figures]
    bars: Bars | None
    tables: list[Shown]
    notes: list[str]


def _figures(title: str, summary: Mapping[str, Any], names: Sequence[str]) -> list[Figures]:
    values = [
        (heading(name), cell(name, summary[name]))
        for name in names
        if summary.get(name) is not None
    ]
    return [Figures(title, values)] if values else []


def _shown(title: str, table: Table, names: Sequence[str]) -> Shown:
    return shown_columns(title, {name: table[name] for name in names if name in table})


def _bars(
    title: str,
    header: list[str],
    lengths: Mapping[str, float],
    counts: Mapping[str, int],
    values: Mapping[str, list[str]],
    meanings: Mapping[str, str],
) -> Bars:
    longest = max(lengths.values()) or 1
    names = sorted(lengths, key=lambda name: (-round(lengths[name], 3), -counts[name]))
    return Bars(
        title,
        header,
        [
            Bar(name, meanings[name], max(lengths[name], 0) / longest, values[name])
            for name in names
        ],
    )


def threshold_words(result: Result) -> str:
    least = result.summary["min_score"]
    if not least:
        return "all predictions"
    return f"score >= {least:.4g}" + (
        ", the best F1" if result.settings["min_score"] == "auto" else ""
    )


def _score(result: Result, rows: int, class_rows: int) -> Story:
    summary, metric = result.summary, heading(result.summary["metric"])
    rule = f"{summary['protocol'].upper()} rule" + ("" if metric == "IoU" else f" under {metric}")
    first = (
        ["ap50", "ap", "ap75"] if summary["protocol"] in ("voc", "dota") else ["ap", "ap50", "ap75"]
    )
    headline = [
        *_figures(
            f"{rule}, {counted(summary['images'], 'image')}, every prediction",
            summary,
            [*first, "ar", "ap_small", "ap_medium", "ap_large", *FREQUENCIES.values()],
        ),
        *_figures(
            f"At {threshold_words(result)}, {metric} >= {summary['iou']:g}",
            summary,
            [
                "f1",
                "precision",
                "recall",
                "matched",
                "missed",
                "false_positives",
                "ignored",
                "mean_iou",
            ],
        ),
    ]
    lost, errors, least = summary["ap50_lost"], summary["errors"], summary["min_score"]
    values = {
        name: [*([f"{max(lost[name], 0):.3f}"] if lost else []), f"{count:,}"]
        for name, count in errors.items()
    }
    count_heading = f"Errors at {least:.2g}" if least else "Errors"
    bars = _bars(
        "What to fix first",
        ["AP50 lost", count_heading] if lost else [count_heading],
        lost or errors,
        errors,
        values,
        MEANINGS,
    )
    if not rows:
        return Story(headline, bars, [], [])
    confusion = result.table("confusion", rows)
    confused = np.array(
        [
            None not in pair and pair[0] != pair[1]
            for pair in zip(
                confusion["truth_label"].tolist(), confusion["pred_label"].tolist(), strict=True
            )
        ],
        bool,
    )
    precisions = first[:2] if lost else []
    tables = [
        _shown(
            "Weakest classes",
            result.table("classes", class_rows),
            [
                "label",
                *precisions,
                "precision",
                "recall",
                "matched",
                "missed",
                "false_positives",
                "mean_iou",
            ],
        ),
        _shown(
            "Most confused classes",
            {name: own[confused] for name, own in confusion.items()},
            list(confusion),
        ),
        _shown(
            "Most confident errors",
            result.table("errors", rows),
            ["image", "type", "label", "score", "truth_label", "iou", "pred_id", "truth_id"],
        ),
        _shown(
            "Worst images",
            result.table("images", rows),
            ["image", "matched", "missed", "false_positives", "mean_iou", "loss"],
        ),
    ]
    return Story(headline, bars, tables, [])


def _change_in_ap(summary: Mapping[str, Any]) -> list[Figures]:
    if "ap_change" not in summary:
        return []
    least = summary["objects_min_score"]
    objects = _figures(
        f"True objects, at score >= {least:.4g}" if least else "True objects",
        summary,
        ["objects_lost", "objects_gained"],
    )
    if summary["ap_change"] is None:
        return objects
    low, high = summary["ap_change_interval"]
    verdict = "B is better" if low > 0 else "B is worse" if high < 0 else "no clear difference"
    values = [
        ("AP of A", f"{summary['ap_a']:.4f}"),
        ("AP of B", f"{summary['ap_b']:.4f}"),
        ("Change", f"{summary['ap_change']:+.4f}"),
        ("95% interval", f"{low:+.4f} to {high:+.4f}"),
    ]
    return [Figures("Against the truth", [("Verdict", verdict), *values]), *objects]


def _compare(result: Result, rows: int, class_rows: int) -> Story:
    summary = result.summary
    drift = {"mean_score_drift": (summary["score_drift"] or {}).get("mean")}
    kept = f"score >= {summary['min_score']:g}" if summary["min_score"] else "any score"
    headline = [
        *_figures(
            f"Weighted by score, on {counted(summary['images'], 'image')}; 1 is no change",
            summary,
            ["agreement", "worst_class_agreement", "worst_class"],
        ),
        *_change_in_ap(summary),
        *_figures(
            f"Boxes of {kept}",
            summary | drift,
            ["matched", "class_flips", "lost", "new", "mean_iou", *drift],
        ),
    ]
    counts = ["agreement", "matched", "class_flips", "lost", "new", "mean_iou", "score_drift"]
    tables = [
        _shown(
            "Classes that agree least; the worst class is among those with enough boxes to judge",
            result.table("classes", class_rows),
            ["label", "judged", *counts],
        ),
        _shown(
            "Largest changes",
            result.table("boxes", rows),
            ["image", "status", "a_label", "a_score", "b_label", "b_score", "iou", "a_id", "b_id"],
        ),
        _shown(
            "Objects lost or gained",
            result.table("objects", rows),
            ["image", "status", "label", "a_score", "b_score", "truth_id"],
        )
        if "objects" in result.tables
        else _shown("Images that changed most", result.table("images", rows), ["image", *counts]),
    ]
    return Story(headline, None, tables, [])


def _audit(result: Result, rows: int, class_rows: int) -> Story:
    summary, kinds = result.summary, result.summary["kinds"]
    title = f"{counted(summary['boxes'], 'label')} on {counted(summary['images'], 'image')}"
    headline = [
        Figures(
            title,
            [
                ("Likely errors", f"{summary['likely']:,}"),
                ("Labels that the model finds", f"{summary['found']:,}"),
            ],
        )
    ]
    bars = _bars(
        f"Likely errors, of suspicion {LIKELY} or more",
        ["Labels"],
        kinds,
        kinds,
        {name: [f"{count:,}"] for name, count in kinds.items()},
        AUDIT_MEANINGS,
    )
    suspects = result.table("suspects", 3 * rows)
    corners = zip(*(suspects[edge].tolist() for edge in CORNERS if edge in suspects), strict=True)
    suspects["box"] = np.array(
        [
            " ".join(f"{edge:.3g}" if abs(edge) < 2 else f"{edge:.0f}" for edge in box)
            for box in corners
        ],
        object,
    )
    tables = [
        _shown(
            "Check these first",
            suspects,
            ["image", "kind", "suspicion", "label", "box", "fix", "fix_label", "truth_id"],
        ),
        shown_columns("Classes with the most likely errors", result.table("classes", class_rows)),
    ]
    return Story(headline, bars, tables, [])


def _duplicates(result: Result, rows: int, class_rows: int) -> Story:
    summary = result.summary
    title = (
        f"{counted(summary['boxes'], 'box', 'boxes')} on {counted(summary['images'], 'image')}, "
        f"IoU >= {summary['iou']:g}"
    )
    pair = ["image", "iou", "a_label", "b_label", "a_id", "b_id", "a_score", "b_score"]
    tables = [
        shown_columns("Classes with the most pairs", result.table("classes", class_rows)),
        shown_columns("Images with the most pairs", result.table("images", rows)),
        _shown("Pairs of one class", result.table("same_class", rows), pair),
        _shown("Pairs of different classes", result.table("cross_class", rows), pair),
    ]
    return Story(_figures(title, summary, ["pairs", "same_class", "cross_class"]), None, tables, [])


def notes(summary: Mapping[str, Any]) -> list[str]:
    lines = list(summary["notes"])
    if count := summary["inverted"]:
        places = summary["inverted_places"][:_MOST_PLACES]
        more = f"; and {count - len(places):,} more" if count > len(places) else ""
        lines.append(
            f"{counted(count, 'box is', 'boxes are')} inverted: {'; '.join(places)}{more}."
        )
    return lines


def story(result: Result, rows: int, class_rows: int) -> Story:
    tell = {"score": _score, "compare": _compare, "audit": _audit, "duplicates": _duplicates}
    told = tell[result.title](result, rows, class_rows)
    return told._replace(
        tables=[table for table in told.tables if table.rows], notes=notes(result.summary)
    )
