"""Text with no header: MOTChallenge, YOLO, and whatever a layout describes."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrays.inputs import Array
from .cells import Cells, compute, matches, to_numpy
from .columns import table_from_columns
from .layouts import Layout, layout_names, parse_layout
from .lines import SEPARATORS, TITLE_LINES, read_lines
from .table import BadFileError, BoxTable, Catalog, texts, unnamed

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+|nan|inf)(e[-+]?\d+)?", re.IGNORECASE)


def _count_numbers(words: Iterable[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(word)) for word in words)


def _split(lines: list[str], place: Callable[[int], str]) -> list[Any]:
    """The columns of lines that have no header, with the separator of the first one."""
    pc, first = compute(), lines[0]
    words = [word for word in first.split() if not word.endswith(",")]
    spaced = _count_numbers(words) > 3 or "," not in first
    separator = next((mark for mark in ";\t|" if mark in first), " " if spaced else ",")
    text = pc.utf8_trim_whitespace(pa.array(lines, pa.large_string()))
    cells = (
        pc.utf8_split_whitespace(text) if separator == " " else pc.split_pattern(text, separator)
    )
    widths = to_numpy(pc.list_value_length(cells))
    if (odd := widths != widths[0]).any():
        row = int(odd.argmax())
        raise BadFileError(
            f"{place(row)}: it has {widths[row]} columns, but {place(0)} has {widths[0]}"
        )
    columns = [pc.utf8_trim(pc.list_element(cells, k), '" ') for k in range(min(widths[0], 1000))]
    while len(columns) > 1 and not matches(columns[-1], ".").any():  # a separator ends each line
        columns.pop()
    return columns


def _content(path: str | Path) -> list[tuple[int, str]]:
    lines = enumerate(read_lines(path), 1)
    return [(n, line) for n, line in lines if line.strip(SEPARATORS + '"\n') and line[0] != "#"]


def _is_mot(columns: list[Any]) -> bool:
    """A frame and an id, a box, and then what only MOTChallenge files end in."""

    def all_are(column: int, pattern: str) -> bool:
        return bool(matches(columns[column], rf"^({pattern})([.,]0*)?$").all())

    if not (7 <= len(columns) <= 10 and all_are(0, r"\d+") and all_are(1, r"-1|\d+")):
        return False
    detections_or_tracks = all_are(1, "-1") or (len(columns) > 8 and all_are(-1, "-1"))
    return detections_or_tracks or (len(columns) > 8 and all_are(6, "0|1"))


def read_bare_file(path: Path, layout: Layout) -> BoxTable:
    content = _content(path)
    if not content:
        raise BadFileError(f"{path}: the file is empty")
    # A title has at most one number in it; a line with more is data, however bad.
    numbers = [_count_numbers(re.split(r'[\s,;|"]+', line)) for _, line in content[:TITLE_LINES]]
    if max(numbers) < 2:
        raise BadFileError(
            f"{path}: found neither a header with four columns for a box, "
            "such as xmin, ymin, xmax and ymax, nor a row of numbers"
        )
    content = content[next(k for k, count in enumerate(numbers) if count > 1) :]

    def place(row: int) -> str:
        return f"{path}, line {content[row][0]}"

    columns = _split([line for _, line in content], place)
    if not layout.columns and _is_mot(columns):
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
    values = np.column_stack(Cells(names, columns, place, True).numbers(range(1, len(columns))))
    with np.errstate(all="ignore"):
        score_could_be_first = len(columns) == 6 and _inside_image(values[:, 1:])
        has_no_score = (np.abs(values[:, 4:] - 0.5) > 0.5).any()  # a track's id, perhaps
        return _inside_image(values[:, :4]) and not (score_could_be_first or has_no_score)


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
        return BoxTable(source, np.empty((0, 4)), images, unnamed(0), np.empty(0, bool))

    def place(row: int) -> str:
        return f"{files[owners[row]]}, line {numbers[row]}"

    table = _by_layout(source, _split(lines, place), place, layout)
    if table.images.known:
        raise BadFileError(
            f"{source}: each file of a folder is one image, so the layout cannot name images"
        )
    return dataclasses.replace(table, images=images, sizes=None)
