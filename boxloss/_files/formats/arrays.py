"""Arrays and tensors in memory: `BoxTable.from_arrays`, and a dict of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays.inputs import as_array, as_box_list
from ..._formulas.column_names import plain
from ..._formulas.encodings import check_placed
from ..._types import Array
from ..builder import as_corners
from ..catalog import texts
from ..errors import BadFileError
from ..layouts import parse_layout
from ..raw import Column, Columns, Facts, RawTable
from ..roles import NESTED, is_wanted


def on_the_host(value: Any, name: str) -> Array:
    """A tensor from any device, an array or a list, as an array. Lists of names stay Python's."""
    if isinstance(value, np.ndarray):
        return value if np.ma.is_masked(value) else np.asarray(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | type(None)):
        return texts(value)
    return as_array(value.detach().cpu() if hasattr(value, "detach") else value, name)


def _rows_of(source: str) -> Any:
    return lambda row: f"{source}, row {row}"


def read_arrays(boxes: Any, fmt: str, given: Mapping[str, Any]) -> RawTable:
    check_placed("fmt", fmt)
    values = as_box_list(boxes.detach().cpu() if hasattr(boxes, "detach") else boxes, "boxes", fmt)
    edges = list(values.T.astype(np.float64))  # a copy, as the table outlives this call
    if fmt == "xyxy_inclusive":
        edges, fmt = list(as_corners(edges, fmt).T), "xyxy"
    columns = dict(zip(parse_layout(fmt).columns, edges, strict=True))
    for name, column in given.items():
        if column is not None:
            column = on_the_host(column, name).copy()
            columns[name] = column.repeat(len(values)) if column.ndim == 0 else column
    _check_lengths(columns, "arrays")
    return RawTable(
        "arrays",
        Columns.of(columns, _rows_of("arrays")),
        named_by_format=True,
        facts=Facts(angles=parse_layout(fmt).angles),
    )


def _check_lengths(columns: Mapping[str, Column], source: str) -> None:
    count = len(next(iter(columns.values()), ()))
    for name, column in columns.items():
        if len(column) != count or getattr(column, "ndim", 1) != 1:
            shape = getattr(column, "shape", (len(column),))
            raise BadFileError(
                source, f"{name} does not have one value for each box: {shape} for {count} boxes"
            )


def _nested(value: Any, name: str, source: str) -> Any:
    import pyarrow as pa

    from ..arrow import from_numpy

    try:
        if isinstance(value, np.ndarray) and value.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(
                from_numpy(np.ma.filled(value.astype(float), np.nan).ravel()), value.shape[1]
            )
        return pa.array([item.tolist() if hasattr(item, "tolist") else item for item in value])
    except (ValueError, TypeError, OverflowError) as error:
        raise BadFileError(source, f"{name} does not hold boxes: {error}") from None


def read_columns(given: Mapping[str, Any], source: str) -> RawTable:
    """One array of shape (N, columns) under the name "" is a table with no header."""
    columns: dict[str, Column] = {}
    for name, value in given.items():
        name = str(name)
        if hasattr(value, "type") and hasattr(value, "null_count"):  # Arrow's
            columns[name] = value
        elif (
            isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple | dict)
        ):
            if is_wanted(name):
                columns[name] = _nested(value, name, source)
        elif (array := on_the_host(value, name)).ndim == 2 and plain(name) in NESTED:
            columns[name] = _nested(array, name, source)
        elif array.ndim == 2 and len(given) == 1:
            columns |= {f"column {k + 1}": column.copy() for k, column in enumerate(array.T)}
        elif array.ndim == 1 and plain(name) in NESTED and not len(array):
            columns[name] = _nested(array.reshape(0, 4), name, source)
        elif array.ndim == 1:
            columns[name] = array.copy()
    boxes_first = sorted(columns, key=lambda name: not is_wanted(name))
    count = len(columns[boxes_first[0]]) if columns else 0
    columns = {k: v for k, v in columns.items() if is_wanted(k) or len(v) == count}
    _check_lengths(columns, source)
    return RawTable(source, Columns.of(columns, _rows_of(source)), facts=Facts())
