"""pandas, polars, Arrow, and anything else with the Arrow stream protocol."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..catalog import Coded, texts
from ..raw import Column, Columns, RawTable


def is_frame(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc")


def _from_pandas(series: Any) -> Column:
    import pyarrow as pa

    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    if series.dtype == object and isinstance(next(iter(series), ""), str):
        with suppress(TypeError):  # some cell is a list
            codes, values = series.factorize()
            return Coded(codes, values.to_numpy(object))
    if hasattr(series, "cat"):
        return Coded(series.cat.codes.to_numpy(np.intp), texts(series.cat.categories.tolist()))
    try:
        return pa.array(series, from_pandas=True)
    except (ValueError, TypeError, OverflowError):  # objects of several types
        return series.to_numpy(object, na_value=None)


def read_frame(frame: Any) -> RawTable:
    source = f"a {type(frame).__name__}"

    def place(row: int) -> str:
        return f"{source}, row {row}"

    if hasattr(frame, "iloc"):  # a column at a time, as those that we do not need may hold anything
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        columns = [partial(_from_pandas, frame.iloc[:, k]) for k in range(frame.shape[1])]
        return RawTable(source, Columns(list(map(str, frame.columns)), columns, place))
    import pyarrow as pa

    from .hugging_face import from_arrow

    return from_arrow(pa.table(frame), source, place)
