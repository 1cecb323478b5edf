"""CSV: a text file whose header names the columns of a box."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .bare_text import read_bare_file
from .cells import matches
from .columns import table_from_columns
from .layouts import Layout, find_roles, layout_names
from .lines import SEPARATORS, TITLE_LINES, read_lines
from .table import BadFileError, BoxTable


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The first line that, split one way, names the columns of a box."""
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            names = next(csv.reader([line[:50_000].replace("\0", "")], delimiter=separator), [])
            if len(names) > 3 and find_roles(names, str(path)):
                return number, separator, names
    return None


def read_text_file(path: Path, layout: Layout) -> BoxTable:
    header = _header(path, read_lines(path, TITLE_LINES))
    if header is None:
        return read_bare_file(path, layout)
    above, separator, names = header
    if layout.columns:
        names = layout_names(layout, len(names), str(path))
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        blank = not row.text.strip(SEPARATORS + '"') or row.text.startswith("#")
        (skipped if blank else ragged).append(row.number if blank else row)
        return "skip" if blank else "error"

    keys = [str(k) for k in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=above + 1, column_names=keys),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise BadFileError(
                f"{path}, line {ragged[0].number}: it has {ragged[0].actual_columns} columns, "
                f"but the header has {len(names)}"
            ) from None
        if len(read_lines(path, above + 2)) > above + 1:
            raise BadFileError(f"{path}: {error}") from None
        table = pa.table({key: pa.nulls(0, pa.string()) for key in keys})  # a header alone

    lines = (
        np.delete(np.arange(len(table) + len(skipped)), np.array(skipped, np.intp) - above - 2)
        + above
        + 2
    )
    filled = matches(table[0], r"\S")
    for column in table.columns[1:]:
        filled = filled if filled.all() else filled | matches(column, r"\S")
    if not filled.all():
        table, lines = table.filter(filled), lines[filled]
    return table_from_columns(
        str(path),
        names,
        table.columns,
        lambda row: f"{path}, line {lines[row]}",
        layout,
        untyped=True,
    )
