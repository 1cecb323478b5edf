"""Rows of delimited text as Arrow columns, with or without a header."""

import csv
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..._types import Indices
from ..arrow import compute, from_numpy, matches, to_numpy
from ..errors import BadFileError
from ..raw import Place

SEPARATORS = ",;\t| "
_LARGEST_BLOCK = 1 << 30  # and so the longest row


class Rows(NamedTuple):
    columns: list[Any]
    lines: Indices  # where each row starts, from 0


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator), [])
    except csv.Error:
        return []


def _without_stray_quotes(text: str, separator: str, width: int) -> str:
    """A quote that opens a cell is only a character if the cell would swallow other rows."""
    mark = re.escape(separator)
    opening, rest = re.compile(f'(?<![^{mark}\n])"'), re.compile('(?:[^"]++|"")*+("?)')
    lines, cell = re.compile(r"([^\n]*)\s*([^\n]*)"), re.compile(f"[^{mark}\n]*")
    pieces, done, at = [], 0, 0
    while quote := opening.search(text, at):
        start, inside = quote.start(), rest.match(text, quote.end())
        assert inside is not None
        at = inside.end()
        if inside[1] and "\n" not in inside[0]:
            continue
        closed = inside[1] and text[at : at + 1] in (separator, "\n", "")
        two_lines = lines.match(text, text.rfind("\n", 0, start) + 1).groups()  # type: ignore[union-attr]
        if closed and any(
            len(cells_of(line.replace('"', ""), separator)) < width for line in two_lines
        ):
            continue  # a cell of several lines
        at = cell.match(text, start).end()  # type: ignore[union-attr]
        pieces += [text[done:start], '"', text[start:at].replace('"', '""'), '"']
        done = at
    return "".join([*pieces, text[done:]])


def _parse(data: bytes, separator: str, width: int) -> tuple[Any, list[int], Any]:
    """The table, the rows that were skipped, and the first of another width or None."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        skipped.append(row.number - 1)
        if row.text.strip(SEPARATORS + '"') and not row.text.startswith("#") and not ragged:
            ragged.append(row)
        return "error" if ragged else "skip"

    keys = [str(k) for k in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, column_names=keys, block_size=min(len(data) + 1, _LARGEST_BLOCK)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        return None, skipped, ragged[0]
    return table, skipped, None


def _spans_lines(table: Any, skipped: list[int], text: str) -> bool:
    """Whether some cell holds a line break. One that is never closed holds the last."""
    last = table.columns[-1][-1].as_py() if len(table) else ""
    return len(table) + len(skipped) < text.count("\n") or "\n" in last


def _line_of_row(text: str, separator: str, row: int) -> int:
    """Cells of several lines put it beyond the row's number."""
    cell = rf'(?:"(?:[^"]++|"")*+")?[^{re.escape(separator)}\n]*+'
    rows = re.finditer(f"{cell}(?:{re.escape(separator)}{cell})*+\n", text)
    return text.count("\n", 0, next(own for k, own in enumerate(rows) if k == row).start())


def read_rows(text: str, separator: str, width: int, line_place: Place, expected: str) -> Rows:
    """Every row that is not blank. `expected` says what has `width` columns."""
    text = text if text.endswith("\n") else text + "\n"
    try:
        table, skipped, ragged = _parse(text.encode(), separator, width)
        several_lines = '"' in text and (ragged is not None or _spans_lines(table, skipped, text))
        if several_lines:
            text = _without_stray_quotes(text, separator, width)
            table, skipped, ragged = _parse(text.encode(), separator, width)
    except pa.ArrowInvalid as error:
        raise BadFileError(line_place(0), str(error)) from None
    if ragged is not None:
        raise BadFileError(
            line_place(_line_of_row(text, separator, ragged.number - 1)),
            f"it has {ragged.actual_columns} columns, but {expected} has {width}",
        )
    lines = np.delete(np.arange(len(table) + len(skipped)), skipped)
    if several_lines:
        breaks = sum(to_numpy(compute().count_substring(column, "\n")) for column in table.columns)
        lines += np.cumsum(breaks) - breaks
    filled = matches(table[0], r"\S")
    for column in table.columns[1:]:
        filled = filled if filled.all() else filled | matches(column, r"\S")
    if not filled.all():
        table, lines = table.take(from_numpy(np.flatnonzero(filled))), lines[filled]
    return Rows(table.columns, lines)
