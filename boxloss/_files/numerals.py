"""Numbers written as text, with a point or a comma for decimals, and perhaps for thousands."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from .._types import Array
from .._wording import option
from .arrow import compute, matches, to_numpy

Refuse = Callable[[int, Array, str], NoReturn]  # a column, its bad rows, and what was expected
_NUMBER = r"^([-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:nan|inf|infinity)))?$"
_SPACED_THOUSANDS = r"(\d)[ \x{a0}\x{202f}'](\d{3})\b"
_SAMPLE = 1000


def _grouped(mark: str) -> str:
    """A number in which `mark` could stand between thousands."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{'.,'.replace(mark, '')}]\d*)?$"


def _proves_decimal(columns: Mapping[int, Any], mark: str) -> bool:
    """Whether some number has `mark` where it cannot stand between thousands."""
    for rows in (slice(_SAMPLE), slice(None)):  # the first rows nearly always settle it
        for column in columns.values():
            marked = to_numpy(compute().match_substring(column[rows], mark))
            if marked.any() and (marked & ~matches(column[rows], _grouped(mark))).any():
                return True
    return False


def _decimal_mark(columns: Mapping[int, Any], commas: bool, separator: str, refuse: Refuse) -> str:
    if _proves_decimal(columns, "."):
        return "."
    if commas and _proves_decimal(columns, ","):
        return ","
    mark = "," if commas else "."
    marked = {at: to_numpy(compute().match_substring(c, mark)) for at, c in columns.items()}
    doubtful = next((at for at, rows in marked.items() if rows.any()), None)
    if doubtful is None:
        return "."
    if not commas:
        # A program that prints three decimals does so for every number, or else drops zeros.
        if all((marked[at] | matches(c, "^$")).all() for at, c in columns.items()):
            return "."
        if any(matches(column, r"^[-+]?\d{4}").any() for column in columns.values()):
            return "."
        if separator != ";" and not any(matches(c, r"\.\d*0$").any() for c in columns.values()):
            return "."
    refuse(
        doubtful,
        marked[doubtful],
        f"clear: its {'comma' if commas else 'point'} could mark decimals or thousands. "
        f"State the decimal mark: {option('decimal', '.')} or {option('decimal', ',')}",
    )


def _cast(column: Any) -> Array:
    return to_numpy(column.cast(pa.float64()))


def parse_numbers(
    written: Mapping[int, Any], decimal: str | None, separator: str, refuse: Refuse
) -> dict[int, Array]:
    """Arrow text as floats, NaN where blank. The columns decide together what their marks mean."""
    pc = compute()
    columns = {at: c.fill_null("") if c.null_count else c for at, c in written.items()}
    if decimal != ",":
        try:
            numbers = {at: _cast(column) for at, column in columns.items()}
        except pa.ArrowInvalid:
            pass
        else:
            if decimal or _decimal_mark(columns, False, separator, refuse) == ".":
                return numbers
    columns = {at: pc.utf8_trim_whitespace(column) for at, column in columns.items()}
    commas = any(to_numpy(pc.match_substring(column, ",")).any() for column in columns.values())
    decimal = decimal or _decimal_mark(columns, commas, separator, refuse)
    grouping = ".,".replace(decimal, "")
    numbers = {}
    for at, column in columns.items():
        if (grouped := to_numpy(pc.match_substring(column, grouping))).any():
            if (bad := grouped & ~matches(column, _grouped(grouping))).any():
                refuse(at, bad, "a number")
            column = pc.replace_substring(column, grouping, "")
        if decimal == ",":
            column = pc.replace_substring(column, ",", ".")
        if not matches(column, _NUMBER).all():
            column = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
            column = pc.replace_substring_regex(column, _SPACED_THOUSANDS, r"\1\2")
            if (bad := ~matches(column, _NUMBER)).any():
                refuse(at, bad, "a number")
        numbers[at] = np.full(len(column), np.nan)
        filled = pc.match_substring_regex(column, ".")
        numbers[at][to_numpy(filled)] = _cast(column.filter(filled))
    return numbers
