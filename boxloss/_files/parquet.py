"""Parquet files and folders, whole or a piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from .._machine import check_fits
from .binary import is_packed, packed_columns, refusing_damage
from .cells import compute, is_text, to_numpy
from .columns import table_from_columns
from .layouts import Layout, find_roles, layout_names
from .table import BadFileError, BoxTable

_BYTES_PER_BOX = 100


@contextmanager
def _uniting(source: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise BadFileError(f"{source}: its files have different columns: {error}") from None


class Piece(NamedTuple):
    """Row groups of one Parquet file."""

    path: str
    row_groups: list[int]
    rows: int
    start_in_file: int
    folder_columns: dict[str, int | str]


def _folder_columns(source: str, paths: Sequence[str]) -> list[dict[str, int | str]]:
    """In a partitioned dataset, a folder named key=value holds a column of its files."""
    folders = [
        [part.split("=", 1) for part in Path(path).relative_to(source).parent.parts if "=" in part]
        for path in paths
    ]
    text_keys = {
        key
        for pairs in folders
        for key, value in pairs
        if not (value.isdecimal() and str(int(value)) == value)
    }
    return [
        {key: unquote(value) if key in text_keys else int(value) for key, value in pairs if value}
        for pairs in folders
    ]


def _columns_to_read(names: list[str], layout: Layout, path: str) -> tuple[list[str], list[str]]:
    """Those that hold the box, and all that are needed."""
    packed = list(filter(is_packed, names))
    if layout.columns or packed or not (roles := find_roles(names, path)):
        return packed or names, names
    edges = [names[k] for k in roles.edges]
    return edges, edges + [names[k] for k in roles.others.values()]


def _check_alike(schemas: dict[Any, str], source: str, layout: Layout) -> None:
    """A file that lacked another's box columns would pass for a list of images with no boxes."""
    kinds, needed = {}, []
    for schema, path in schemas.items():
        edges, names = _columns_to_read(schema.names, layout, path)
        kinds[frozenset(edges)] = path
        # Text is read the same way, whether or not it was stored as a dictionary.
        types = {field.name: getattr(field.type, "value_type", field.type) for field in schema}
        needed.append(pa.schema({name: types[name] for name in names}))
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise BadFileError(f"{first} and {second} give their boxes in different columns")
    with _uniting(source):
        pa.unify_schemas(needed, promote_options="permissive")


def parquet_pieces(
    source: str, paths: Sequence[str], layout: Layout, rows_each: float
) -> list[Piece]:
    pieces: list[Piece] = []
    schemas: dict[Any, str] = {}
    for path, columns in zip(paths, _folder_columns(source, paths), strict=True):
        with refusing_damage(path):
            metadata = pyarrow.parquet.read_metadata(path)
            schemas.setdefault(metadata.schema.to_arrow_schema().remove_metadata(), path)
        pieces.append(Piece(path, [], 0, 0, columns))
        for group in range(metadata.num_row_groups):
            if (last := pieces[-1]).rows >= rows_each:
                pieces.append(last := Piece(path, [], 0, last.start_in_file + last.rows, columns))
            rows = metadata.row_group(group).num_rows
            pieces[-1] = last._replace(row_groups=[*last.row_groups, group], rows=last.rows + rows)
    _check_alike(schemas, source, layout)
    return pieces


def _read_piece(piece: Piece, layout: Layout) -> Any:
    with refusing_damage(piece.path):
        schema = pyarrow.parquet.read_schema(piece.path)
        names, text = schema.names, [field.name for field in schema if is_text(field)]
    with (
        refusing_damage(piece.path),
        pyarrow.parquet.ParquetFile(piece.path, read_dictionary=text) as file,
    ):
        needed = _columns_to_read(names, layout, piece.path)[1]
        table = file.read_row_groups(piece.row_groups, None if needed == names else needed)
        table.validate(full=True)
    for key, value in piece.folder_columns.items():
        if key not in table.column_names:
            table = table.append_column(key, pa.repeat(value, len(table)))
    return table


def read_parquet(source: str, pieces: Sequence[Piece], layout: Layout) -> BoxTable:
    starts = np.cumsum([0, *(piece.rows for piece in pieces)])
    check_fits(
        int(starts[-1]) * _BYTES_PER_BOX,
        f"The {starts[-1]:,} boxes of {source}",
        "Use a Dask scheduler.",
    )

    def place(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return f"{pieces[at].path}, row {row - starts[at] + pieces[at].start_in_file}"

    tables = [_read_piece(piece, layout) for piece in pieces]
    with _uniting(source):
        table = (
            tables[0]
            if len(tables) == 1
            else pa.concat_tables(tables, promote_options="permissive")
        )
    header, columns = list(table.column_names), list(table.columns)
    packed = next(
        (
            k
            for k, name in enumerate(header)
            if is_packed(name) and hasattr(columns[k].type, "value_field")
        ),
        None,
    )
    if packed is not None and not find_roles(header, source):
        pc, name, boxes = compute(), header.pop(packed), columns.pop(packed)
        if (odd := to_numpy(pc.list_value_length(boxes).fill_null(0)) != 4).any():
            raise BadFileError(f"{place(int(odd.argmax()))}: {name} does not hold four numbers")
        header += packed_columns(name, layout, source)
        columns += [pc.list_element(boxes, k) for k in range(4)]
    elif layout.columns:
        header = layout_names(layout, len(header), source)
    return table_from_columns(source, header, columns, place, layout)
