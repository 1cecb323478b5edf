"""Parquet files and folders, whole or a piece at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ..._formulas.column_names import plain
from ..._machine import check_fits
from ..arrow import is_text
from ..catalog import as_integers, texts
from ..errors import BadFileError, refusing_damage
from ..layouts import Layout
from ..raw import RawTable, Request
from ..roles import NESTED, find_roles, is_wanted, names_boxes
from . import Files
from .hugging_face import from_arrow

_BYTES_PER_BOX = 200


class Piece(NamedTuple):
    """Row groups of one Parquet file."""

    path: str
    row_groups: list[int]
    rows: int
    start_in_file: int
    start_in_dataset: int
    folder_columns: dict[str, Any]  # Arrow scalars


@contextmanager
def _uniting(source: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise BadFileError(source, f"its files have different columns: {error}") from None


def _folder_columns(files: Files) -> list[dict[str, Any]]:
    """In a Hive dataset, a folder named key=value holds a column of its files."""
    folders = [name.rpartition("/")[0] for name in files.names]
    keys = {
        part.partition("=")[0]: None for own in folders for part in own.split("/") if "=" in part
    }
    if not keys:
        return [{}] * len(folders)
    import pyarrow.dataset as ds

    hive = ds.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    with refusing_damage(files.source):
        found = [ds.get_partition_keys(hive.parse(f"{folder}/")) for folder in folders]
    columns = {}
    for key in keys:  # Arrow's own guess would turn "09" into 9, and stop at 32 bits
        values = [own.get(key) for own in found]
        if as_integers(texts([value for value in values if value is not None])) is not None:
            values = [value and int(value.partition(".")[0]) for value in values]
        columns[key] = pa.array(values)
    return [{key: column[k] for key, column in columns.items()} for k in range(len(folders))]


def _columns_to_read(schema: Any, layout: Layout, path: str) -> list[str]:
    """Only those that could matter: a dataset may hold the pictures too."""
    if not names_boxes(schema.names, path) or (
        layout.columns and len(layout.columns) == len(schema)
    ):
        return list(schema.names)
    at = find_roles(schema.names, path).others
    # The image or the class may be in a column of another name.
    searching = not at.keys() & {"image", "image_id", "frame"} or not any("label" in r for r in at)
    return [
        "image.path" if field.name == "image" and pa.types.is_struct(field.type) else field.name
        for field in schema
        if is_wanted(field.name)
        or (searching and (is_text(field) or pa.types.is_integer(field.type)))
    ]


def _check_alike(schemas: dict[Any, str], source: str) -> None:
    """A file that lacked another's box columns would pass for a list of images with no boxes."""
    kinds, needed = {}, []
    for schema, path in schemas.items():
        edges = [schema.names[at] for at in find_roles(schema.names, path).edges]
        kinds[frozenset(edges or (name for name in schema.names if plain(name) in NESTED))] = path
        # Text is read the same way, however it was stored.
        types = {
            f.name: f.type.value_type if pa.types.is_dictionary(f.type) else f.type for f in schema
        }
        types = {
            name: pa.string() if kind == pa.string_view() else kind for name, kind in types.items()
        }
        needed.append(pa.schema({name: kind for name, kind in types.items() if is_wanted(name)}))
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise BadFileError(f"{first} and {second}", "they give their boxes in different columns")
    with _uniting(source):
        pa.unify_schemas(needed, promote_options="permissive")


def cut_into_pieces(files: Files, rows_each: float) -> list[Piece]:
    pieces: list[Piece] = []
    schemas: dict[Any, str] = {}
    total = 0
    for path, columns in zip(files.paths, _folder_columns(files), strict=True):
        with refusing_damage(path):
            metadata = pyarrow.parquet.read_metadata(path)
            schemas.setdefault(metadata.schema.to_arrow_schema().remove_metadata(), path)
        pieces.append(Piece(path, [], 0, 0, total, columns))
        for group in range(metadata.num_row_groups):
            if (last := pieces[-1]).rows >= rows_each:
                last = Piece(path, [], 0, last.start_in_file + last.rows, total, columns)
                pieces.append(last)
            rows = metadata.row_group(group).num_rows
            pieces[-1] = last._replace(row_groups=[*last.row_groups, group], rows=last.rows + rows)
            total += rows
    _check_alike(schemas, files.source)
    return pieces


def _read_piece(piece: Piece, layout: Layout) -> Any:
    with refusing_damage(piece.path):
        schema = pyarrow.parquet.read_schema(piece.path)
        text = [field.name for field in schema if is_text(field)]
        with pyarrow.parquet.ParquetFile(piece.path, read_dictionary=text) as file:
            needed = _columns_to_read(schema, layout, piece.path)
            table = file.read_row_groups(
                piece.row_groups, None if needed == schema.names else needed
            )
            table.validate(full=True)
    for key, value in piece.folder_columns.items():
        if key not in table.column_names:
            column = pa.repeat(value, len(table))
            table = table.append_column(
                key, column.dictionary_encode() if is_text(column) else column
            )
    return table


def _without_clashes(tables: list[Any]) -> list[Any]:
    """Columns that were read on the off chance need not be alike in every file."""
    kinds = {(f.name, pa.types.is_integer(f.type)) for table in tables for f in table.schema}
    clashing = {name for name, whole in kinds if (name, not whole) in kinds and not is_wanted(name)}
    return [table.drop_columns(list(clashing.intersection(table.column_names))) for table in tables]


def read_pieces(source: str, pieces: Sequence[Piece], layout: Layout) -> RawTable:
    starts = np.cumsum([0, *(piece.rows for piece in pieces)])
    check_fits(
        int(starts[-1]) * _BYTES_PER_BOX,
        f"The {starts[-1]:,} boxes of {source}",
        "Use a Dask scheduler.",
    )

    def place(row: int) -> str:
        at = min(int(np.searchsorted(starts, row, "right")), len(pieces)) - 1
        return f"{pieces[at].path}, row {row - starts[at] + pieces[at].start_in_file}"

    tables = _without_clashes([_read_piece(piece, layout) for piece in pieces])
    with _uniting(source):
        table = pa.concat_tables(tables, promote_options="permissive") if tables[1:] else tables[0]
    return from_arrow(table, source, place, pieces[0].start_in_dataset)


def read(files: Files, request: Request) -> RawTable:
    return read_pieces(files.source, cut_into_pieces(files, math.inf), request.layout)
