"""Text files: CSV with a header, MOTChallenge, and folders with one file for each image."""

import csv
import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .._arrays.inputs import Array
from .columns import Columns, compute, matches, table_from_columns, to_numpy
from .layouts import Layout, find_roles, layout_names, parse_layout
from .table import BadFileError, BoxTable, Catalog, texts, unnamed

_SEPARATORS = ",;\t| "
_TITLE_LINES = 20  # that may stand above the header
_FOUR_NUMBERS = re.compile(r"(?:(?<![^\s,;|\"])[-+]?\.?\d[\d.eE+-]*(?![^\s,;|\"]).*?){4}")


def read_lines(path: str | Path, most: int | None = None) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return list(islice(file, most))
    except UnicodeDecodeError as error:
        raise BadFileError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from None


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The first line that, split one way, names the columns of a box."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            names = next(csv.reader([line[:50_000].replace("\0", "")], delimiter=separator), [])
            if len(names) > 3 and find_roles(names, str(path)):
                return number, separator, names
    return None


def read_text_file(path: Path, layout: Layout) -> BoxTable:
    header = _header(path, read_lines(path, _TITLE_LINES))
    if header is None:
        return _read_bare(path, layout)
    above, separator, names = header
    if layout.columns:
        names = layout_names(layout, len(names), str(path))
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        blank = not row.text.strip(_SEPARATORS + '"') or row.text.startswith("#")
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


def _split(lines: list[str], place: Callable[[int], str]) -> list[Any]:
    """The columns of lines that have no header, with the separator of the first one."""
    pc, first = compute(), lines[0].replace(", ", ",")
    separator = next(
        (mark for mark in ";\t|" if mark in first), " " if len(first.split()) > 3 else ","
    )
    text = pc.utf8_trim(pa.array(lines, pa.large_string()), separator + " \t\r\n")
    cells = (
        pc.utf8_split_whitespace(text) if separator == " " else pc.split_pattern(text, separator)
    )
    widths = to_numpy(pc.list_value_length(cells))
    if (odd := widths != widths[0]).any():
        row = int(odd.argmax())
        raise BadFileError(
            f"{place(row)}: it has {widths[row]} columns, but {place(0)} has {widths[0]}"
        )
    return [pc.utf8_trim(pc.list_element(cells, k), '"') for k in range(min(widths[0], 1000))]


def _content(path: str | Path) -> list[tuple[int, str]]:
    lines = enumerate(read_lines(path), 1)
    return [(n, line) for n, line in lines if line.strip(_SEPARATORS + '"\n') and line[0] != "#"]


def _no_boxes(source: str, images: Catalog) -> BoxTable:
    return BoxTable(source, np.empty((0, 4)), images, unnamed(0), np.empty(0, bool))


def _read_bare(path: Path, layout: Layout) -> BoxTable:
    content = _content(path)
    if not content:
        return _no_boxes(str(path), unnamed(0))
    first = next(
        (
            k
            for k, (_, line) in enumerate(content[:_TITLE_LINES])
            if _FOUR_NUMBERS.search(line[:300])
        ),
        None,
    )
    if first is None:
        raise BadFileError(
            f"{path}: found neither a header that names a box's columns nor a row of numbers"
        )
    titled, content = first > 0, content[first:]

    def place(row: int) -> str:
        return f"{path}, line {content[row][0]}"

    columns = _split([line for _, line in content], place)
    if (
        not layout.columns
        and len(columns) in (9, 10)
        and all(matches(c, r"^\s*-?\d+(\.0*)?\s*$").all() for c in columns[:2])
    ):
        # Other tables begin with two integers too, but only MOTChallenge's are kept as .txt
        # with no header and end in world coordinates or a visibility.
        last = Columns([f"column {len(columns)}"], columns[-1:], place, True).numbers([0])[0]
        if (path.suffix.lower() == ".txt" and not titled) or (np.abs(last) <= 1).all():
            layout = parse_layout("mot")
    table = _by_layout(str(path), columns, place, layout)
    flags = (
        layout.preset == "mot" and table.score is not None and np.isin(table.score, (0, 1)).all()
    )
    if flags and (table.id != -1).any():  # ground truth: the column says whether the box counts
        return dataclasses.replace(table, score=None, crowd=np.asarray(table.score == 0))
    return table


def _inside_image(boxes: Array) -> bool:
    reach = np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2
    return bool(np.mean((reach < 0.55).all(axis=1) & (boxes > -0.01).all(axis=1)) > 0.9)


def _is_yolo(columns: list[Any], place: Callable[[int], str]) -> bool:
    """Whether the numbers are boxes inside the image as YOLO lays them out, and in no other way."""
    if len(columns) not in (5, 6) or not matches(columns[0], r"^\d+(\.0*)?$").all():
        return False
    names = [f"column {k + 1}" for k in range(len(columns))]
    values = np.column_stack(Columns(names, columns, place, True).numbers(range(1, len(columns))))
    with np.errstate(all="ignore"):
        score_could_be_first = len(columns) == 6 and _inside_image(values[:, 1:])
        return _inside_image(values[:, :4]) and not score_could_be_first


def _by_layout(
    source: str, columns: list[Any], place: Callable[[int], str], layout: Layout
) -> BoxTable:
    if not layout.columns and _is_yolo(columns, place):
        layout = parse_layout("yolo")
    names = layout_names(layout, len(columns), source)
    table = table_from_columns(source, names, columns, place, layout, untyped=True)
    return dataclasses.replace(table, labels=table.labels._replace(positional=True))


def read_text_folder(source: str, paths: Iterable[str], layout: Layout) -> BoxTable:
    files, lines, numbers, counts = [], [], [], []
    for path in paths:
        content = _content(path)
        files.append(path)
        counts.append(len(content))
        numbers += [number for number, _ in content]
        lines += [line for _, line in content]
    owners, start = np.arange(len(files)).repeat(counts), len(os.path.join(source, ""))
    images = Catalog(owners, names=texts([path[start:-4] for path in files]))
    if not lines:
        return _no_boxes(source, images)

    def place(row: int) -> str:
        return f"{files[owners[row]]}, line {numbers[row]}"

    table = _by_layout(source, _split(lines, place), place, layout)
    if table.images.known:
        raise BadFileError(
            f"{source}: each file of a folder is one image, so the layout cannot name images"
        )
    return dataclasses.replace(table, images=images, sizes=None)
