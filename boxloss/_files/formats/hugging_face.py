"""Arrow tables, with what Hugging Face adds: pictures in a struct, and class names as metadata."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..arrow import whole
from ..raw import Columns, Place, RawTable


def _class_lists(features: Any, inside_objects: bool = False) -> Iterator[list[str]]:
    """The names of each `ClassLabel` under `objects`, however the lists around it are spelled."""
    if isinstance(features, dict):
        if inside_objects and features.get("_type") == "ClassLabel" and "names" in features:
            yield features["names"]
        for key, inner in features.items():
            yield from _class_lists(inner, inside_objects or key == "objects")
    elif isinstance(features, list):
        for inner in features:
            yield from _class_lists(inner, inside_objects)


def class_names(schema: Any) -> list[str] | None:
    try:
        lists = list(_class_lists(json.loads((schema.metadata or {})[b"huggingface"])))
    except (KeyError, ValueError):
        return None
    return lists[0] if len(lists) == 1 else None


def from_arrow(table: Any, source: str, place: Place, first_row: int = 0) -> RawTable:
    header, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name == "image" and pa.types.is_struct(column.type):
            column = (
                whole(column).field("path") if column.type.get_field_index("path") >= 0 else None
            )
            if column is None or column.null_count:
                continue
        header.append(name)
        columns.append(column)
    names = class_names(table.schema)
    return RawTable(source, Columns(header, columns, place), class_names=names, first_row=first_row)
