"""Lines of text with no header, cut into words. Lines may have different numbers of them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._types import Array, Indices
from ..arrow import compute, from_bytes, from_numpy, list_lengths, matches, whole
from ..errors import BadFileError
from ..raw import Place
from .delimited import SEPARATORS, cells_of, read_rows

NUMBER = r"[-+]?(\d+[.,]?\d*|\.\d+|nan|inf)(e[-+]?\d+)?"
_IS_NUMBER = re.compile(NUMBER, re.IGNORECASE).fullmatch
_FIRST_LINE = re.compile(rf'^(?!#)(?=.*[^{SEPARATORS}"\n]).*', re.MULTILINE)


def count_numbers(words: Iterable[str]) -> int:
    return sum(bool(_IS_NUMBER(word)) for word in words)


class Grid(NamedTuple):
    words: Any  # Arrow text
    starts: Indices  # word k of a row is `words[start + k * step]`
    step: int
    widths: Indices
    lines: Indices  # of each row, from 0
    place: Place  # of a row
    separator: str

    def take(self, positions: Indices) -> Any:
        return self.words.take(from_numpy(positions))

    def column(self, k: int) -> Any:
        """Word `k` of every row."""
        if self.step > 1:
            return self.words[k * self.step : (k + 1) * self.step]
        return self.take(self.starts + k)

    def all_match(self, k: int, pattern: str) -> bool:
        """For telling formats apart, so the first rows usually decide."""
        first = self.take(self.starts[:100] + k * self.step)
        whole_cell = f"^({pattern})$"
        return bool(matches(first, whole_cell).all() and matches(self.column(k), whole_cell).all())

    def are_numbers(self) -> Array:
        return matches(self.words, f"(?i)^({NUMBER})$")

    def width(self) -> int:
        """The one width of all rows."""
        if (odd := self.widths != self.widths[0]).any():
            row = int(odd.argmax())
            raise BadFileError(
                self.place(row),
                f"it has {self.widths[row]} columns, but {self.place(0)} has {self.widths[0]}",
            )
        return int(self.widths[0])


def _separator(line: str) -> str:
    words = [word for word in line.split() if not word.endswith(",")]
    spaced = count_numbers(words) > 3 or "," not in line
    return next((mark for mark in ";\t|" if mark in line), " " if spaced else ",")


def split_lines(text: str, line_place: Place) -> Grid | None:
    """With the separator of the first line. None if there is nothing but blanks and comments."""
    if not (first := _FIRST_LINE.search(text)):
        return None
    pc, line = compute(), first[0].strip(" ")
    separator = _separator(line.strip())
    if "#" in text:
        text = re.sub(r"(?m)^#.*", "", text)
    if separator == " ":
        rows = pc.ascii_trim_whitespace(pc.split_pattern(from_bytes(text.encode()), "\n").flatten())
        lines = np.flatnonzero(matches(rows, f'[^{SEPARATORS}"]'))
        cells = pc.ascii_split_whitespace(rows.take(from_numpy(lines)))
        words, widths, step = cells.flatten(), list_lengths(cells), 1
        words = pc.utf8_trim(words, '"') if '"' in text else words
        starts = widths.cumsum() - widths
    else:
        expected = line_place(text.count("\n", 0, text.index(line)))
        columns, lines = read_rows(
            text, separator, len(cells_of(line, separator)), line_place, expected
        )
        while (
            len(columns) > 1 and not matches(columns[-1], r"\S").any()
        ):  # a separator ends each line
            columns.pop()
        words = pa.concat_arrays([whole(column).cast(pa.large_string()) for column in columns])
        words = pc.ascii_trim(words, '" ') if " " in text else words
        starts, widths, step = np.arange(len(lines)), np.full(len(lines), len(columns)), len(lines)
    return Grid(
        words, starts, step, widths, lines, lambda row: line_place(int(lines[row])), separator
    )
