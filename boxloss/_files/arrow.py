"""Between Arrow and NumPy. JSON and XML never import this module, as pyarrow is slow to load."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._types import Array
from .catalog import Coded, texts


def compute() -> Any:
    import pyarrow.compute  # slow to import, and a Parquet file of numbers does not need it

    return pyarrow.compute


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_list(column: Any) -> bool:
    return hasattr(column.type, "value_field")


def whole(column: Any) -> Any:
    """As one array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: Any) -> Array:
    """For numbers or booleans with no nulls. Arrow's own method would import pandas."""
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    if pa.types.is_boolean(column.type):
        bits = [
            np.unpackbits(np.frombuffer(chunk.buffers()[1], np.uint8), bitorder="little")[
                chunk.offset : chunk.offset + len(chunk)
            ]
            for chunk in chunks
        ]
        return np.asarray(np.concatenate([np.empty(0, np.uint8), *bits]).view(bool))
    parts = [np.from_dlpack(chunk) for chunk in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0, np.int64)])


def from_numpy(values: Array) -> Any:
    """As int64 or float64. `pyarrow.array` would import pandas."""
    packed = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(packed.dtype), len(packed), [None, pa.py_buffer(packed)]
    )


def from_bytes(data: bytes) -> Any:
    """An array of one string."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), 1, buffers)


def matches(column: Any, pattern: str) -> Array:
    found = compute().match_substring_regex(column, pattern)
    return to_numpy(found.fill_null(False) if found.null_count else found)


def list_lengths(column: Any) -> Array:
    lengths = compute().list_value_length(column)
    return to_numpy(lengths.fill_null(0) if lengths.null_count else lengths).astype(np.intp)


def coded(column: Any) -> Coded:
    """Any flat column. Its values are Python's, and may repeat or be unused."""
    if not pa.types.is_dictionary(column.type):
        column = compute().dictionary_encode(column)
    column = whole(column)
    indices = column.indices
    indices = indices.cast(pa.int64()).fill_null(-1) if indices.null_count else indices
    return Coded(to_numpy(indices).astype(np.intp), texts(column.dictionary.to_pylist()))


def simplified(column: Any) -> Any:
    """Numbers as a NumPy array, masked where null. Plain text stays in Arrow; the rest is coded."""
    kind = column.type
    if pa.types.is_decimal(kind):
        column, kind = column.cast(pa.float64()), pa.float64()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        if not column.null_count:
            return to_numpy(column)
        blank = pa.scalar(False).cast(kind) if kind != pa.float16() else np.float16(0)
        return np.ma.array(to_numpy(column.fill_null(blank)), mask=to_numpy(column.is_null()))
    if pa.types.is_null(kind):
        return np.full(len(column), np.nan)
    if is_text(column):
        return column.cast(pa.large_string()) if kind == pa.string_view() else column
    if pa.types.is_nested(kind):
        return texts(column.to_pylist())
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        column = column.cast(pa.dictionary(kind.index_type, pa.large_string()))
    return coded(column)
