"""Text: CSV with a header, a file of bare rows, or a folder with a file for each image."""

import dataclasses
import io
import re
from itertools import islice

import numpy as np

from ..._formulas.column_names import plain
from ..catalog import texts
from ..decoding import read_text
from ..errors import BadFileError
from ..folders import reporting
from ..layouts import layout_help
from ..raw import Columns, RawTable, Request
from ..roles import KNOWN, NESTED, find_roles, names_boxes
from . import Files, dota, kitti, mot, plain_text, yolo
from .delimited import SEPARATORS, cells_of, read_rows
from .grid import Grid, count_numbers, split_lines

TITLE_LINES = 20  # that may stand above the data
_WORD_BREAK = re.compile(r'[\s,;|"]+')
_STARTS_WITH_A_NUMBER = re.compile(r"\s*[-+.]?\d|\s*$")


def _first_lines(text: str) -> list[str]:
    return [line.rstrip("\n") for line in islice(io.StringIO(text[:1_000_000]), TITLE_LINES)]


def _header(path: str, lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The first line that, split one way, names the columns of a box."""
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            names = cells_of(line, separator)
            # A title such as "My boxes" must not pass for a header.
            is_list = (
                separator != " " and sum(plain(name) in (*KNOWN, *NESTED) for name in names) > 1
            )
            if (is_list and names_boxes(names, path) and not count_numbers(names)) or find_roles(
                names, path
            ).fmt:
                return number, separator, names
    return None


def _after(text: str, lines: int) -> str:
    return "".join(text.split("\n", lines)[lines:])


def _read_csv(path: str, text: str, above: int, separator: str, names: list[str]) -> RawTable:
    def line_place(line: int) -> str:
        return f"{path}, line {line + above + 2}"

    columns, lines = read_rows(
        _after(text, above + 1), separator, len(names), line_place, "the header"
    )
    boxes = Columns(names, columns, lambda row: line_place(int(lines[row])))
    return RawTable(path, boxes, untyped=True, separator=separator)


def _by_format(
    files: Files, grid: Grid, request: Request, keypoints: tuple[int, int] | None
) -> RawTable:
    layout = request.layout
    if layout.preset == "mot" or (not layout.columns and not files.listing and mot.fits(grid)):
        return mot.read(files, grid, request)
    if layout.preset == "kitti" or (not layout.columns and kitti.fits(grid)):
        return kitti.read(files.source, grid)
    is_for_angles = layout.angles and len(layout.columns) == 5  # and so for the other source
    if (is_for_angles or not layout.columns) and dota.fits(grid):
        return dota.read(files.source, grid)
    if layout.preset or not layout.columns:
        raw = yolo.read(files.source, grid, request, keypoints)
        if raw is not None:
            return raw
    return plain_text.read(files.source, grid, layout)


def _read_file(files: Files, request: Request) -> RawTable:
    path = files.source
    text = read_text(path, request.encoding)
    lines = _first_lines(text)
    if header := _header(path, lines):
        return _read_csv(path, text, *header)
    if not text.strip():
        raise BadFileError(path, "the file is empty")
    # A title has at most one number in it; a line with more is data, however bad.
    is_data = (count_numbers(_WORD_BREAK.split(line)) > 1 and line[0] != "#" for line in lines)
    above = next((number for number, data in enumerate(is_data) if data), None)
    if above is None:
        raise BadFileError(
            path,
            "found neither a header with four columns for a box, such as xmin, ymin, xmax and "
            "ymax, nor a row of numbers",
        )
    grid = split_lines(_after(text, above), lambda line: f"{path}, line {line + above + 1}")
    assert grid is not None
    try:
        return _by_format(files, grid, request, None)
    except BadFileError:
        names = (
            cells_of(lines[above - 1], grid.separator) if above and grid.separator != " " else []
        )
        if request.layout.columns or len(names) < 2:
            raise
        raise BadFileError(
            f"{path}, line {above}",
            f"the columns {', '.join(names):.200} do not give a box, as xmin, ymin, xmax and ymax "
            f"would; {layout_help()}",
        ) from None


def _without_title(text: str) -> str:
    """Lines with no number above a file's first row, such as DOTA's, become blank."""
    if _STARTS_WITH_A_NUMBER.match(text):
        return text
    lines = text.split("\n", TITLE_LINES)
    above = next((k for k, line in enumerate(lines) if count_numbers(_WORD_BREAK.split(line))), 0)
    return "\n".join([""] * above + lines[above:])


def read_labels(
    files: Files, request: Request, keypoints: tuple[int, int] | None = None
) -> RawTable:
    """A file for each image."""
    contents = [
        _without_title(read_text(path, request.encoding))
        for path in reporting(files.paths, request.progress)
    ]
    firsts = np.cumsum([0, *(text.count("\n") + 1 for text in contents)])

    def line_place(line: int) -> str:
        file = int(np.searchsorted(firsts, line, "right")) - 1
        return f"{files.paths[file]}, line {line - firsts[file] + 1}"

    grid = split_lines("\n".join(contents), line_place)
    del contents
    if grid is not None and (classes := dota.classes_of(files.paths)):
        owners = np.searchsorted(firsts, grid.lines, "right") - 1
        return dota.read_results(files.source, grid, classes, owners)
    if grid is None:
        raw, owners = yolo.without_boxes(files.source), np.empty(0, np.intp)
    else:
        raw, owners = (
            _by_format(files, grid, request, keypoints),
            np.searchsorted(firsts, grid.lines, "right") - 1,
        )
    if find_roles(raw.boxes.header, raw.source).others.keys() & {"image", "image_id", "frame"}:
        raise BadFileError(
            files.source, "each file of a folder is one image, so the layout cannot name images"
        )
    images = Columns(["image_name"], [texts(files.names)], files.paths.__getitem__)
    return dataclasses.replace(raw, images=images, owners=owners)


def read(files: Files, request: Request) -> RawTable:
    if dota.classes_of(files.paths):
        return read_labels(files, request)
    if files.listing is None:
        return _read_file(files, request)
    from .ultralytics import read_label_folder

    return read_label_folder(files, request)
