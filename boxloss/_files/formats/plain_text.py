"""Rows whose columns a layout names. A class may be several words, and a last flag absent."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..._types import Indices
from ..arrow import compute, from_numpy
from ..errors import BadFileError
from ..layouts import Layout, layout_names
from ..raw import Columns, Facts, RawTable
from ..roles import find_roles
from .grid import Grid


def _label_widths(grid: Grid, at: int, most: Indices) -> Indices:
    """A class's name runs on until the first number."""
    numbers = np.append(np.flatnonzero(grid.are_numbers()), len(grid.words))
    second_words = np.minimum(grid.starts + at + 1, len(grid.words))
    run = numbers[np.searchsorted(numbers, second_words)] - second_words + 1
    return np.asarray(np.maximum(np.minimum(run, most), 1))


def _phrases(grid: Grid, starts: Indices, widths: Indices) -> Any:
    ends = widths.cumsum()
    words = grid.take(np.arange(ends[-1]) + (starts - (ends - widths)).repeat(widths))
    lists = pa.LargeListArray.from_arrays(from_numpy(np.append(0, ends)), words)
    return compute().binary_join(lists, pa.scalar(" ", words.type))


def _ragged_columns(grid: Grid, names: list[str], label: int | None, optional: bool) -> list[Any]:
    required = len(names) - optional
    extra = np.zeros(len(grid.widths), np.intp)
    if label is not None:
        extra = _label_widths(grid, label, grid.widths - required + 1) - 1
    widths = grid.widths - extra
    if (odd := (widths < required) | (widths > len(names))).any():
        row = int(odd.argmax())
        raise BadFileError(
            grid.place(row), f"it has {grid.widths[row]} columns, but the layout names {len(names)}"
        )
    columns = []
    for k in range(len(names)):
        starts = grid.starts + k + (extra if label is not None and k > label else 0)
        if k == label:
            columns.append(_phrases(grid, starts, extra + 1))
        else:
            columns.append(
                grid.take(starts)
                if k < required
                else grid.words.take(pa.array(starts, mask=widths <= k))
            )
    return columns


def read(source: str, grid: Grid, layout: Layout) -> RawTable:
    at = find_roles(layout.columns, source).others
    label = next((at[role] for role in ("label_name", "label", "name") if role in at), None)
    optional = len(layout.columns) - 1 in (at.get("ignore"), at.get("crowd"))
    regular = (grid.widths == len(layout.columns)).all() and not optional
    if regular or not layout.columns or grid.separator != " ":
        width = grid.width()
        lacks_flag = optional and width == len(layout.columns) - 1
        names = list(layout.columns[:-1]) if lacks_flag else layout_names(layout, width, source)
        columns = [grid.column(k) for k in range(width)]
    else:
        names = list(layout.columns)
        columns = _ragged_columns(grid, names, label, optional)
    facts = Facts("text", numbered_classes=True)
    return RawTable(
        source,
        Columns(names, columns, grid.place),
        untyped=True,
        separator=grid.separator,
        laid_out=True,
        facts=facts,
    )
