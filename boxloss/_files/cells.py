"""Read columns of any kind as numbers, names or flags, and point to the cell that is none."""

import math
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._types import Array, Indices
from .catalog import Coded, as_integers, as_texts, distinct, texts
from .errors import BadFileError
from .raw import Column, Columns, Evidence, RawTable

_FLAGS = {"0": False, "0.0": False, "false": False, "no": False, "unspecified": False}
_FLAGS |= {"1": True, "1.0": True, "true": True, "yes": True, "difficult": True}
# In a CSV file of ours, an apostrophe keeps a spreadsheet from running such a name as a formula.
FORMULA_START = r"'*(?:\s*[=+\-@]|[\t\r])"
_GUARDED = re.compile("'" + FORMULA_START)


def _is_arrow(column: Column) -> bool:
    return not isinstance(column, np.ndarray | Coded)


def _plain_value(value: Any) -> int | str | float | None:
    """An integer, a stripped name or None for a blank. Anything else gives NaN."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return None if math.isnan(value) else int(float(value)) if _is_whole(value) else math.nan
    return None if value is None else math.nan if isinstance(value, list | dict) else str(value)


def _plain_values(values: list[Any]) -> list[Any]:
    try:
        names: list[Any] = list(map(str.strip, values))
    except TypeError:
        return list(map(_plain_value, values))
    return names if all(names) else [name or None for name in names]


def _is_whole(values: Any) -> Any:
    return (np.abs(values) <= 2.0**53) & (values == np.floor(values))


def _float_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


class Cells:
    def __init__(
        self, columns: Columns, raw: RawTable, decimal: str | None, evidence: Evidence
    ) -> None:
        self.header, self.place, self.evidence = columns.header, columns.place, evidence
        self._columns, self._raw, self._decimal = list(columns.values), raw, decimal
        self._rows: Indices | None = None
        self._coded: dict[int, Coded] = {}

    def keep_only(self, rows: Indices) -> None:
        """From here on, leave the other rows out."""
        place = self.place
        self._rows, self.place = rows, lambda row: place(int(rows[row]))

    @property
    def count(self) -> int:
        if self._rows is not None:
            return len(self._rows)
        column = self._column(0)
        return len(column.codes if isinstance(column, Coded) else column)

    def _kept(self, values: Array) -> Array:
        return values if self._rows is None else values[self._rows]

    def _column(self, at: int) -> Any:
        """A NumPy array, a `Coded`, or Arrow text, with all its rows."""
        column = self._columns[at]
        column = column() if callable(column) else column
        if _is_arrow(column):
            from .arrow import simplified

            column = simplified(column)
        self._columns[at] = column
        return column

    def cell(self, at: int, row: int) -> Any:
        """In the whole column."""
        column = self._column(at)
        if isinstance(column, Coded):
            return None if column.codes[row] < 0 else column.values[column.codes[row]]
        return column[row].as_py() if _is_arrow(column) else column[row : row + 1].tolist()[0]

    def refuse(self, at: int, bad: Array, expected: str = "") -> NoReturn:
        row = int(bad.argmax())
        value = self.cell(at, row if self._rows is None else int(self._rows[row]))
        missing = not expected or _plain_value(value) is None
        value = int(value) if isinstance(value, float) and _is_whole(value) else value
        cause = "is missing" if missing else f"is {value!r:.60}, not {expected}"
        raise BadFileError(self.place(row), f"{self.header[at].strip()} {cause}")

    def numbers(self, positions: Sequence[int]) -> list[Array]:
        """Floats, NaN where blank. Call it before `keep_only`."""
        found, written = {}, {}
        for at in positions:
            column = self._column(at)
            if isinstance(column, Coded):
                column = np.append(column.values.astype(object), texts([None]))[column.codes]
            if _is_arrow(column):
                written[at] = column
            elif type(column) is not np.ndarray:  # masked; naming the class would import numpy.ma
                found[at] = column.astype(np.float64).filled(np.nan)
            elif column.dtype.kind in "iuf":
                found[at] = column
            else:
                try:
                    found[at] = column.astype(np.float64)
                except (TypeError, ValueError, OverflowError):
                    import pyarrow as pa

                    cells = [None if value is None else str(value) for value in column.tolist()]
                    written[at] = pa.array(cells, pa.large_string())
        if written:
            from .numerals import parse_numbers

            found |= parse_numbers(written, self._decimal, self._raw.separator, self.refuse)
        return [found[at] for at in positions]

    def optional_numbers(self, at: int) -> Array:
        """NaN for whatever is no number, such as the "Unspecified" that tools write for a size."""
        rows, self._rows = self._rows, None
        try:
            values = self.numbers([at])[0]
        except BadFileError:
            codes, found = self._as_coded(at)
            values = np.array([*map(_float_or_nan, found), math.nan])[codes]
        self._rows = rows
        return self._kept(values).astype(np.float64, copy=not values.flags.owndata)

    def _as_coded(self, at: int) -> Coded:
        column = self._column(at)
        if _is_arrow(column):
            from .arrow import coded

            return coded(column)
        if isinstance(column, Coded):
            return column
        try:
            codes, values = distinct(np.asarray(column))
        except TypeError:  # lists cannot be hashed
            codes, values = np.arange(len(column)), column
        if type(column) is not np.ndarray:
            codes[np.ma.getmaskarray(column)] = -1
        return Coded(codes, values)

    def _tidy(self, at: int) -> Coded:
        """The distinct values that rows use, as int64 or else as Python's."""
        if at not in self._coded:
            column = self._column(at)
            if type(column) is np.ndarray and column.dtype.kind in "bi":
                codes, values = distinct(column)
                self._coded[at] = Coded(codes, values.astype(np.int64))
            else:
                codes, values = self._as_coded(at)
                self._coded[at] = _recoded(codes, texts(_plain_values(values.tolist())))
        codes, values = self._coded[at]
        return Coded(codes, values) if self._rows is None else _recoded(codes[self._rows], values)

    def has_blanks(self, at: int) -> bool:
        blank = self._tidy(at).codes.min(initial=0) < 0
        return self.evidence.any(f"blank {self.header[at]}", blank)

    def groups_rows(self, at: int) -> bool:
        """Whether every row has a name or an integer, and some rows share theirs."""
        codes, values = self._tidy(at)
        named = not any(isinstance(value, float) for value in values.tolist())
        return named and len(values) < len(codes) and bool((codes >= 0).all())

    def is_filled(self, at: int) -> bool:
        """Whether any row has a value."""
        return self.evidence.any(f"filled {self.header[at]}", len(self._tidy(at).values))

    def all_are(self, at: int, test: Callable[[Any], bool]) -> bool:
        """Whether there are values, and all pass."""
        column = self._column(at)
        if _is_arrow(column) and len(column) and (first := column[0].as_py()) and not test(first):
            passed = False  # without coding the column
        else:
            passed = all(map(test, self._tidy(at).values.tolist()))
        failed = self.evidence.any(f"not {test.__name__} {self.header[at]}", not passed)
        return not failed and self.is_filled(at)

    def entries(self, at: int, *, ids: bool | None = None) -> Coded:
        """Integers or names, with no blank.

        Text that is all integers becomes integers if `ids`, which by default means in a text file.
        If `ids` is false, integers become text.
        """
        codes, values = self._tidy(at)
        if codes.min(initial=0) < 0:
            self.refuse(at, codes < 0)
        tidy = values if values.dtype.kind == "O" else None
        integers: Array | None = values
        if values.dtype.kind == "O":
            kinds = set(map(type, values))
            if float in kinds:
                bad = np.array([type(value) is float for value in values])
                self.refuse(at, bad[codes], "an integer or a name")
            values = values if kinds <= {str} else texts([*map(str, values)])
            numeric = str not in kinds or (self._raw.untyped if ids is None else ids)
            integers = as_integers(values) if numeric else None
            if self._raw.untyped and integers is None and "'" in "".join(values):
                values = texts([v[1:] if v[0] == "'" and _GUARDED.match(v) else v for v in values])
        if self.evidence.any(f"text {self.header[at]}", integers is None) or ids is False:
            integers = None
        if integers is values or (integers is None and values is tidy):
            return Coded(codes, values)
        merged, values = distinct(as_texts(values) if integers is None else integers)
        return Coded(codes if len(values) == len(merged) else merged[codes], values)

    def plain_ids(self, at: int) -> Array | None:
        """A value for each row, or None if some row lacks one."""
        column = self._column(at)
        if type(column) is np.ndarray and column.dtype.kind == "i":  # no need to code them
            blank = self.evidence.any(f"blank {self.header[at]}", False)
            return None if blank else self._kept(column).astype(np.int64)
        if self.has_blanks(at):
            return None
        codes, values = self.entries(at)
        return values[codes]

    def flags(self, at: int) -> Array:
        column = self._column(at)
        if type(column) is np.ndarray and column.dtype.kind in "biuf":
            flags = self._kept(column == 1)
            if np.count_nonzero(flags) == np.count_nonzero(column):
                return flags
        codes, values = self._tidy(at)
        known = (
            _FLAGS if self._raw.named_by_format else _FLAGS | {"-1": False}
        )  # Open Images' unknown
        meanings = [known.get(str(value).lower(), 2) for value in values.tolist()]
        flags = np.array([*meanings, False], np.int8)[codes]
        if (flags == 2).any():
            self.refuse(at, flags == 2, "0 or 1")
        return np.asarray(flags == 1)


def _recoded(codes: Indices, values: Array) -> Coded:
    """Without the values that are blank, repeated or unused."""
    used = np.zeros(len(values) + 1, bool)
    used[codes] = True
    used = used[:-1]
    if values.dtype.kind == "O":
        used &= values != None  # noqa: E711  # element by element
    merged, kept = distinct(values[used])
    if len(kept) == len(values):
        return Coded(codes, values)
    renumbered = np.full(len(values) + 1, -1)
    renumbered[:-1][used] = merged
    return Coded(renumbered[codes], kept)
