"""Read Arrow columns as numbers, names or flags, and name the cell that is none."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from .._arrays.inputs import Array
from .table import BadFileError, as_integers, distinct, texts

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_FLAGS = {"": False, "-1": False, "0": False, "0.0": False, "false": False, "no": False}
_FLAGS |= {"1": True, "1.0": True, "true": True, "yes": True}


def compute() -> Any:
    import pyarrow.compute  # slow to import, and a Parquet file of numbers does not need it

    return pyarrow.compute


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def is_coded_text(column: Any) -> bool:
    return bool(pa.types.is_dictionary(column.type)) and column.type.value_type == pa.string()


def to_numpy(column: Any) -> Array:
    """For numbers or booleans with no nulls. Arrow's own method would import pandas."""
    if pa.types.is_boolean(column.type):
        bits = [
            np.unpackbits(np.frombuffer(chunk.buffers()[1], np.uint8), bitorder="little")[
                chunk.offset :
            ][: len(chunk)]
            for chunk in getattr(column, "chunks", [column])
            if len(chunk)
        ]
        return np.asarray(np.concatenate([np.empty(0, np.uint8), *bits]).view(bool))
    parts = [np.from_dlpack(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0, np.int64)])


def matches(column: Any, pattern: str) -> Array:
    return to_numpy(compute().match_substring_regex(column, pattern))


class Cells:
    """`untyped` columns come from a text file, where everything is text."""

    def __init__(
        self,
        header: Sequence[str],
        columns: Sequence[Any],
        place: Callable[[int], str],
        untyped: bool,
    ) -> None:
        self.header, self.columns, self.place, self.untyped = header, columns, place, untyped
        self.rows = len(columns[0])

    def fail(self, at: int, bad: Array, expected: str) -> NoReturn:
        row = int(bad.argmax())
        value = self.columns[at][row].as_py()
        cause = "is missing" if value in (None, "") else f"is {value!r:.60}, not {expected}"
        raise BadFileError(f"{self.place(row)}: {self.header[at].strip()} {cause}")

    def filled(self, at: int) -> Any:
        column = self.columns[at]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.null_count:
            self.fail(at, to_numpy(column.is_null()), "")
        return compute().utf8_trim_whitespace(column) if is_text(column) else column

    def first_text(self, at: int) -> str:
        column = self.columns[at]
        return (
            (column[0].as_py() or "")
            if len(column) and (is_text(column) or is_coded_text(column))
            else ""
        )

    def blanks(self, at: int) -> Array:
        column = self.columns[at]
        if is_text(column) or is_coded_text(column):
            return ~matches(column.cast(pa.string()).fill_null(""), r"\S")
        return to_numpy(column.is_null()) if column.null_count else np.zeros(len(column), bool)

    def filled_roles(self, roles: Mapping[str, int]) -> dict[str, int]:
        """Those whose columns are not wholly blank."""
        return {
            role: at
            for role, at in roles.items()
            if not self.rows or self.first_text(at).strip() or not self.blanks(at).all()
        }

    def subset(self, chosen: Array) -> "Cells":
        rows, columns = np.flatnonzero(chosen), [column.filter(chosen) for column in self.columns]
        return Cells(self.header, columns, lambda row: self.place(int(rows[row])), self.untyped)

    def numbers(self, positions: Sequence[int]) -> list[Array]:
        """The columns decide together what a comma in a number means."""
        columns = [self.filled(at) for at in positions]
        try:
            return [self._as_float(at, c) for at, c in zip(positions, columns, strict=True)]
        except pa.ArrowInvalid:
            written = {at: c for at, c in zip(positions, columns, strict=True) if is_text(c)}
        has_points = any(matches(column, r"\.").any() for column in written.values())
        commas = {at: matches(column, ",") for at, column in written.items()}
        grouped = {at: matches(column, _THOUSANDS) for at, column in written.items()}
        decimal = not has_points and any((commas[at] & ~grouped[at]).any() for at in written)
        for at, column in written.items():
            if not has_points and not decimal and commas[at].any():
                self.fail(at, commas[at], "clear: its comma could mark decimals or thousands")
            written[at] = compute().replace_substring(column, ",", "." if decimal else "")
            if (
                bad := ~matches(written[at], _NUMBER) | (commas[at] & ~grouped[at] & (not decimal))
            ).any():
                self.fail(at, bad, "a number")
        return [
            self._as_float(at, written.get(at, c)) for at, c in zip(positions, columns, strict=True)
        ]

    def _as_float(self, at: int, column: Any, expected: str = "a number") -> Array:
        if is_text(column) or pa.types.is_decimal(column.type):
            return to_numpy(column.cast(pa.float64()))
        if len(column) and not (
            pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        ):
            self.fail(at, np.ones(1, bool), expected)
        return to_numpy(column)

    def entries(self, at: int, *, ids: bool | None = None) -> tuple[Array, Array]:
        """A code for each row, and the distinct integers or strings.

        Text that is all integers becomes integers if `ids`, which by default means untyped text.
        If `ids` is false, integers become text.
        """
        column = self.columns[at]
        if not (is_coded_text(column) and not column.null_count):
            column = self.filled(at)
        if is_text(column) or is_coded_text(column):
            codes, found = self._names(at, column)
            return (
                as_integers(codes, found)
                if (self.untyped if ids is None else ids)
                else (codes, found)
            )
        values = self._as_float(at, column, "an integer or a name")
        if (
            values.dtype.kind == "f"
            and not (whole := (np.abs(values) < 2**53) & (values == np.floor(values))).all()
        ):
            self.fail(at, ~whole, "an integer or a name")
        codes, found = distinct(values.astype(np.int64, copy=False))
        return codes, texts(list(map(str, found.tolist()))) if ids is False else found

    def _names(self, at: int, column: Any) -> tuple[Array, Array]:
        encoded = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = encoded if is_coded_text(encoded) else encoded.dictionary_encode()
        codes = to_numpy(encoded.indices)
        used = np.zeros(len(encoded.dictionary), bool)
        used[codes] = True
        stripped = texts([name.strip() for name in encoded.dictionary.to_pylist()])
        renumbered = np.zeros(len(used), np.intp)
        renumbered[used], found = distinct(stripped[used])
        if (blank := used & (stripped == "")).any():
            self.fail(at, blank[codes], "")
        return renumbered[codes], found

    def flags(self, at: int) -> Array:
        column = self.columns[at]
        if not column.null_count and pa.types.is_boolean(column.type):
            return to_numpy(column)
        encoded = column.cast(pa.string()).fill_null("")
        values = encoded.unique()
        meanings = [_FLAGS.get(value.strip().lower(), 2) for value in values.to_pylist()]
        flags = np.array(meanings, np.int8)[to_numpy(compute().index_in(encoded, values))]
        if (flags == 2).any():
            self.fail(at, flags == 2, "0 or 1")
        return np.asarray(flags == 1)
