"""What the terminal and the HTML report both show, as text."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._wording import cell, counted, heading
from .findings import Findings

_TITLES = {
    "classes": "Classes, worst first",
    "images": "Worst images",
    "matches": "Worst matched boxes",
    "boxes": "Worst boxes",
    "same_class": "Pairs of one class",
    "cross_class": "Pairs of different classes",
}
_LEFT_TO_FILES = ("_x1", "_y1", "_x2", "_y2", "_row")
_MOST_PLACES = 10


class Shown(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    is_text: list[bool]


def figures(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    titles = {
        "iou": "IoU threshold",
        "loss": "Ranked by loss",
        "mean_focal_eiou": "Mean Focal-EIoU loss",
    }
    return [
        (titles.get(name, heading(name)), f"{value:g}" if name == "iou" else cell(name, value))
        for name, value in summary.items()
        if not isinstance(value, list) and (name != "inverted" or value)
    ]


def notes(summary: Mapping[str, Any]) -> list[str]:
    lines = list(summary["notes"])
    if count := summary["inverted"]:
        places = summary["inverted_places"][:_MOST_PLACES]
        more = f"; and {count - len(places):,} more" if count > len(places) else ""
        boxes = counted(count, "inverted box", "inverted boxes")
        lines.append(f"{boxes} matched nothing: {'; '.join(places)}{more}.")
    return lines


def tables(findings: Findings, rows: int, class_rows: int) -> Iterator[Shown]:
    for name, title in _TITLES.items():
        if name not in findings or (name == "boxes" and "matches" in findings):
            continue
        table = findings.table(name, class_rows if name == "classes" else rows)
        shown = {
            key: column
            for key, column in table.items()
            if not key.endswith(_LEFT_TO_FILES) and column.dtype != bool
        }
        if name == "matches":
            del shown["status"]
        cells = [[cell(key, value) for value in column.tolist()] for key, column in shown.items()]
        if cells[0]:
            is_text = [column.dtype.kind == "O" for column in shown.values()]
            yield Shown(
                title,
                [heading(key) for key in shown],
                [list(row) for row in zip(*cells, strict=True)],
                is_text,
            )
