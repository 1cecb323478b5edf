"""DOTA: labels as a file for each image, and results as a file for each class."""

import os
import re
from collections.abc import Sequence

from ..._formulas.column_names import CORNERS
from ..._types import Indices
from ..catalog import Coded, texts
from ..layouts import Layout
from ..raw import Columns, Facts, RawTable
from . import plain_text
from .grid import Grid

_RESULTS = re.compile(r"task1_(.+)\.txt", re.IGNORECASE)


def fits(grid: Grid) -> bool:
    is_long = ((grid.widths >= 9) & (grid.widths <= 12)).all()
    return bool(is_long) and grid.all_match(8, r"\pL.*") and grid.all_match(0, r"[-+.\d]+")


def read(source: str, grid: Grid) -> RawTable:
    layout = Layout((*CORNERS, "classname", "difficult"))
    return plain_text.read(source, grid, layout).with_facts(format="dota")


def classes_of(paths: Sequence[str]) -> list[str] | None:
    """If all the files are named as results are."""
    found = [_RESULTS.fullmatch(os.path.basename(path)) for path in paths]
    return [own[1] for own in found if own] if found and all(found) else None


def read_results(source: str, grid: Grid, classes: list[str], files: Indices) -> RawTable:
    rows = plain_text.read(source, grid, Layout(("imagename", "score", *CORNERS)))
    header, values, place = rows.boxes
    boxes = Columns([*header, "class_name"], [*values, Coded(files, texts(classes))], place)
    return RawTable(source, boxes, untyped=True, laid_out=True, facts=Facts("dota results"))
