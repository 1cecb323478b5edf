"""Parquet, .npy and .npz."""

import dataclasses
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from .._arrays.inputs import Array
from .._machine import check_fits
from .cells import compute, is_text, to_numpy
from .columns import table_from_columns
from .layouts import LAYOUT_HELP, Layout, find_roles, layout_names, parse_layout, plain
from .table import BadFileError, BoxTable, Catalog, texts

_PACKED = ("xyxy", "xywh", "cxcywh", "yxyx")  # a column of this name holds whole boxes
_PACKED_BY_LAYOUT = ("bbox", "box", "boxes", "bboxes")
_BYTES_PER_BOX = 100


@contextmanager
def _reading(path: Any) -> Iterator[None]:
    try:
        yield
    except (BadFileError, FileNotFoundError, PermissionError):
        raise
    except (
        pa.ArrowException,
        ValueError,
        OSError,
        EOFError,
        RuntimeError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadFileError(f"{path}: damaged or cut off: {error}") from None


def _box_columns(name: str, layout: Layout, source: str) -> Sequence[str]:
    if plain(name) in _PACKED:
        return parse_layout(plain(name)).columns
    if len(layout.columns) != 4:
        raise BadFileError(
            f"{source}: nothing says what the four numbers of {name!r} are; {LAYOUT_HELP}"
        )
    return layout.columns


def _is_packed(name: str) -> bool:
    return plain(name) in _PACKED + _PACKED_BY_LAYOUT


class Piece(NamedTuple):
    """Row groups of one Parquet file, and where they start in it and in the whole dataset."""

    path: str
    row_groups: list[int]
    rows: int
    start_in_file: int
    start: int


def parquet_pieces(paths: Sequence[str], rows_each: float) -> list[Piece]:
    pieces: list[Piece] = []
    start = 0
    for path in paths:
        with _reading(path):
            metadata = pyarrow.parquet.read_metadata(path)
        pieces.append(Piece(path, [], 0, 0, start))
        for group in range(metadata.num_row_groups):
            if (last := pieces[-1]).rows >= rows_each:
                pieces.append(last := Piece(path, [], 0, last.start_in_file + last.rows, start))
            rows = metadata.row_group(group).num_rows
            pieces[-1] = last._replace(row_groups=[*last.row_groups, group], rows=last.rows + rows)
            start += rows
    return pieces


def _read_piece(piece: Piece, layout: Layout) -> Any:
    with _reading(piece.path):
        schema = pyarrow.parquet.read_schema(piece.path)
        names, text = schema.names, [field.name for field in schema if is_text(field)]
    with (
        _reading(piece.path),
        pyarrow.parquet.ParquetFile(piece.path, read_dictionary=text) as file,
    ):
        if (
            not layout.columns
            and not any(map(_is_packed, names))
            and (roles := find_roles(names, piece.path))
        ):
            table = file.read_row_groups(
                piece.row_groups, [names[k] for k in (*roles.edges, *roles.others.values())]
            )
        else:
            table = file.read_row_groups(piece.row_groups)
        table.validate(full=True)
    return table


def _with_folder_columns(source: str, pieces: Sequence[Piece], tables: list[Any]) -> Iterator[Any]:
    """In a partitioned dataset, a folder named key=value holds a column of its files."""
    folders = [
        [part.partition("=")[::2] for part in Path(piece.path).relative_to(source).parent.parts]
        for piece in pieces
    ]
    text_keys = {
        key
        for pairs in folders
        for key, value in pairs
        if not (value.isdecimal() and str(int(value)) == value)
    }
    for pairs, table in zip(folders, tables, strict=True):
        for key, value in pairs:
            if value and key not in table.column_names:
                cell = unquote(value) if key in text_keys else int(value)
                table = table.append_column(key, pa.repeat(cell, len(table)))
        yield table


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
    tables = list(_with_folder_columns(source, pieces, tables))
    try:
        table = (
            tables[0]
            if len(tables) == 1
            else pa.concat_tables(tables, promote_options="permissive")
        )
    except pa.ArrowException as error:
        raise BadFileError(f"{source}: its files have different columns: {error}") from None
    header, columns = list(table.column_names), list(table.columns)
    packed = next(
        (
            k
            for k, name in enumerate(header)
            if _is_packed(name) and hasattr(columns[k].type, "value_field")
        ),
        None,
    )
    if packed is not None and not find_roles(header, source):
        pc, name, boxes = compute(), header.pop(packed), columns.pop(packed)
        if (odd := to_numpy(pc.list_value_length(boxes).fill_null(0)) != 4).any():
            raise BadFileError(f"{place(int(odd.argmax()))}: {name} does not hold four numbers")
        header += _box_columns(name, layout, source)
        columns += [pc.list_element(boxes, k) for k in range(4)]
    elif layout.columns:
        header = layout_names(layout, len(header), source)
    return table_from_columns(source, header, columns, place, layout)


def _named(catalog: Catalog, names: Array | None, what: str) -> Catalog:
    """Ids that index `names` mean nothing outside the file, so only the names are kept."""
    if names is None or catalog.ids is None:
        return catalog
    if names.ndim != 1 or ((catalog.ids < 0) | (catalog.ids >= len(names))).any():
        raise BadFileError(f"{what} does not have an entry for every index")
    return Catalog(
        catalog.ids[catalog.codes].astype(np.intp), names=texts(names.astype(str).tolist())
    )


def read_numpy(path: Path, layout: Layout) -> BoxTable:
    with _reading(path):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {name: loaded[name] for name in loaded.dtype.names or ()} or {"": loaded}
        else:
            with loaded:
                size = sum(member.file_size for member in loaded.zip.infolist())
                check_fits(
                    size,
                    f"The arrays of {path}",
                    "Convert it to Parquet, and use a Dask scheduler.",
                )
                arrays = {name: np.asarray(array) for name, array in loaded.items()}
    lists = {key: arrays.pop(f"{key}_names", None) for key in ("image", "label")}

    header: list[str] = []
    columns: list[Array] = []
    for name, array in arrays.items():
        if array.ndim == 2 and (_is_packed(name) or len(arrays) == 1):
            whole = array.shape[1] == 4 and _is_packed(name)
            header += (
                _box_columns(name, layout, str(path))
                if whole
                else layout_names(layout, array.shape[1], str(path))
            )
            columns += list(array.T)
        elif array.ndim == 1:
            header.append(name)
            columns.append(array)
    roles = find_roles(header, str(path))
    if roles is None:
        raise BadFileError(
            f"{path}: it holds no array of shape (N, 4) named xyxy, xywh, cxcywh or boxes"
        )
    used = (*roles.edges, *roles.others.values())
    if odd := [k for k in used if len(columns[k]) != len(columns[used[0]])]:
        raise BadFileError(f"{path}: {header[odd[0]]} does not have one value for each box")
    with _reading(path):
        arrow = [
            pa.array(
                columns[k].astype(str)
                if columns[k].dtype.kind == "S"
                else columns[k].astype(columns[k].dtype.newbyteorder("="))
            )
            for k in used
        ]
    table = table_from_columns(
        str(path), [header[k] for k in used], arrow, lambda row: f"{path}, row {row}", layout
    )
    return dataclasses.replace(
        table,
        images=_named(table.images, lists["image"], f"{path}: image_names"),
        labels=_named(table.labels, lists["label"], f"{path}: label_names"),
        sizes=table.sizes if lists["image"] is None else None,
    )
