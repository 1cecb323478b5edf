"""MOTChallenge text: frame, track, box, and then a score, or in the truth a flag and a class."""

import os
from pathlib import Path

from ..arrow import matches
from ..class_names import read_names
from ..layouts import layout_names, parse_layout
from ..raw import Columns, Facts, RawTable, Request
from . import Files
from .grid import Grid

_LAYOUT = parse_layout("mot")
_DECIMALS = r"([.,]0*)?"
_ONE, _FLAG, _ABSENT, _COUNT = (
    f"({digits}){_DECIMALS}" for digits in ("1", "0|1", "[-\N{MINUS SIGN}]1", r"\d+")
)


def fits(grid: Grid) -> bool:
    """A frame and a track, a box, and then what only MOTChallenge files end in."""
    width = int(grid.widths[0])
    if not (7 <= width <= 10 and (grid.widths == width).all()):
        return False
    if not (grid.all_match(0, _COUNT) and grid.all_match(1, f"{_ABSENT}|{_COUNT}")):
        return False
    return grid.all_match(1, _ABSENT) or (
        width > 8 and (grid.all_match(width - 1, _ABSENT) or grid.all_match(6, _FLAG))
    )


def read(files: Files, grid: Grid, request: Request) -> RawTable:
    width = grid.width()
    names = layout_names(_LAYOUT, width, files.source)
    columns = {name: grid.column(k) for k, name in enumerate(names) if name}
    has_classes = width in (8, 9) and grid.all_match(
        7, _COUNT
    )  # ten columns end in world coordinates
    is_truth = (
        width > 6 and grid.all_match(6, _FLAG) and (has_classes or not grid.all_match(1, _ABSENT))
    )
    if is_truth:  # the column says whether the box counts
        columns["ignore"] = ~matches(columns.pop("score"), f"^{_ONE}$")
    class_names, inputs = None, list[str]()
    if has_classes:
        columns["class_id"] = grid.column(7)
        if (beside := Path(files.source).with_name("labels.txt")).is_file():  # as CVAT exports it
            class_names, inputs = read_names(beside, request.encoding), [os.path.abspath(beside)]
    facts = Facts(
        "mot" if is_truth else "mot detections",
        tuple(inputs),
        first_frame=1,
        first_class=1,
        numbered_classes=True,
    )
    return RawTable(
        files.source,
        Columns.of(columns, grid.place),
        class_names=class_names,
        untyped=True,
        laid_out=True,
        facts=facts,
    )
