"""From named Arrow columns to a `BoxTable`. CSV, text, Parquet and NumPy files all end here."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from .._arrays.inputs import Array
from .layouts import LAYOUT_HELP, Layout, find_roles
from .table import BadFileError, BoxTable, Catalog, as_corners, distinct, texts, unnamed

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0+)?")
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
        return np.concatenate([np.empty(0, np.uint8), *bits]).view(bool)
    parts = [np.from_dlpack(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0, np.int64)])


def matches(column: Any, pattern: str) -> Array:
    return to_numpy(compute().match_substring_regex(column, pattern))


class Columns:
    """Reads each column as what its role needs. With `untyped`, text that is all integers is ids."""

    def __init__(
        self,
        header: Sequence[str],
        columns: Sequence[Any],
        place: Callable[[int], str],
        untyped: bool,
    ) -> None:
        self.header, self.columns, self.place, self.untyped = header, columns, place, untyped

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

    def is_blank(self, at: int) -> bool:
        column = self.columns[at]
        if column.null_count == len(column):
            return len(column) > 0
        if (
            not (is_text(column) or is_coded_text(column))
            or not len(column)
            or (column[0].as_py() or "").strip()
        ):
            return False
        return not matches(column.cast(pa.string()).fill_null(""), r"\S").any()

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

    def _as_float(self, at: int, column: Any) -> Array:
        if is_text(column) or pa.types.is_decimal(column.type):
            return to_numpy(column.cast(pa.float64()))
        if len(column) and not (
            pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        ):
            self.fail(at, np.ones(1, bool), "a number")
        return to_numpy(column)

    def entries(self, at: int) -> tuple[Array, Array]:
        """A code for each row, and the distinct integers or strings."""
        column = self.columns[at]
        if not (is_coded_text(column) and not column.null_count):
            column = self.filled(at)
        if not is_text(column) and not is_coded_text(column):
            values = self._as_float(at, column)
            if (
                values.dtype.kind == "f"
                and (bad := ~(np.abs(values) < 2**53) | (values != np.floor(values))).any()
            ):
                self.fail(at, bad, "an integer or a name")
            return distinct(values.astype(np.int64, copy=False))
        encoded = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = encoded if is_coded_text(encoded) else encoded.dictionary_encode()
        codes, used = distinct(to_numpy(encoded.indices).astype(np.intp))
        stripped = texts([name.strip() for name in encoded.dictionary.to_pylist()])
        merged, found = distinct(stripped[used])
        codes, names = codes if len(found) == len(used) else merged[codes], found.tolist()
        if "" in names:
            self.fail(at, codes == names.index(""), "")
        if self.untyped and all(map(_INTEGER.fullmatch, names)):
            merged, ids = distinct(
                np.array([int(name.partition(".")[0]) for name in names], np.int64)
            )
            return merged[codes], ids
        return codes, texts(names)

    def catalog(self, *positions: int | None) -> Catalog:
        """From a column of names, one of ids, or both; either may turn out to hold the other."""
        found = [self.entries(at) for at in positions if at is not None and not self.is_blank(at)]
        if not found:
            return unnamed(len(self.columns[0]))
        found.sort(key=lambda pair: pair[1].dtype.kind == "O")  # ids, if any, tell entries apart
        (codes, first), (other_codes, last) = found[0], found[-1]
        if first.dtype.kind == "O":
            return Catalog(codes, names=first)
        if last.dtype.kind != "O":
            return Catalog(codes, first)
        pairs, both = distinct(codes * len(last) + other_codes)
        return Catalog(pairs, first[both // len(last)], last[both % len(last)])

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
        return flags == 1  # type: ignore[no-any-return]


def table_from_columns(
    source: str,
    header: Sequence[str],
    columns: Sequence[Any],
    place: Callable[[int], str],
    layout: Layout,
    *,
    untyped: bool = False,
) -> BoxTable:
    roles = find_roles(header, source)
    if roles is None:
        raise BadFileError(
            f"{source}: the columns {', '.join(header):.200} do not give a box, as xmin, ymin, xmax "
            f"and ymax would; {LAYOUT_HELP}"
        )
    reader = Columns(header, columns, place, untyped)
    at = {role: k for role, k in roles.others.items() if not reader.is_blank(k)}
    scored = [at["score"]] if "score" in at else []
    values = reader.numbers([*roles.edges, *scored])
    xyxy = as_corners(values[:4], roles.fmt)
    images = reader.catalog(at.get("image_id"), at.get("image"))

    sizes = None
    # Beside four corners, width and height are the image's, unless they are the box's again.
    for sides in (("image_width", "image_height"), ("w", "h")):
        if sizes is None and at.keys() >= set(sides):
            given = np.column_stack(reader.numbers([at[side] for side in sides]))
            if sides[0] == "image_width" or not np.allclose(
                given, xyxy[:, 2:] - xyxy[:, :2], atol=1
            ):
                sizes = np.full((images.size, 2), np.nan)
                sizes[images.codes] = given
    own_ids = None
    if "id" in at and not reader.columns[at["id"]].null_count:
        codes, ids = reader.entries(at["id"])
        own_ids = ids[codes]
    in_unit_square = not xyxy.size or (roles.normalized and xyxy.max() <= 2)
    return BoxTable(
        source,
        xyxy,
        images,
        reader.catalog(at.get("label_id"), at.get("label")),
        crowd=reader.flags(at["crowd"]) if "crowd" in at else np.zeros(len(xyxy), bool),
        place=place,
        score=values[4].astype(np.float64, copy=False)
        if scored and not np.isnan(values[4]).all()
        else None,
        own_ids=own_ids,
        sizes=sizes,
        normalized=layout.normalized or (roles.normalized and in_unit_square),
    )
