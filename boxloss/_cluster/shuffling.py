"""Bring all the boxes of an image, from one or two Parquet datasets, into one partition.

Pieces are read by the ordinary reader, travel as data frames, and become `BoxTable`s again in
file order, so that a partition is analysed exactly as a whole file would be.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from .._analysis.joining import stem
from .._arrays.inputs import Array
from .._files.binary import Piece, parquet_pieces, read_parquet
from .._files.layouts import Layout, parse_layout
from .._files.reading import PathLike, parquet_files
from .._files.table import BadFileError, BoxTable, Catalog, distinct, texts, unnamed

_CORNERS = ["x1", "y1", "x2", "y2"]
_TEXT = pd.StringDtype("pyarrow")


class Dataset(NamedTuple):
    source: str
    layout: Layout
    pieces: list[Piece]
    fields: dict[str, Any]  # the optional columns that it has, with their dtypes
    normalized: bool

    def place(self, row: int) -> str:
        piece = next(piece for piece in reversed(self.pieces) if piece.start <= row)
        return f"{piece.path}, row {row - piece.start + piece.start_in_file}"


def _optional_columns(table: BoxTable) -> dict[str, Any]:
    def spread(values: Array, codes: Any) -> Any:
        return pd.array(values, _TEXT).take(codes) if values.dtype.kind == "O" else values[codes]

    columns: dict[str, Any] = {}
    for key, catalog in (("image", table.images), ("label", table.labels)):
        for part, values in (("id", catalog.ids), ("name", catalog.names)):
            if values is not None:
                columns[f"{key}_{part}"] = spread(values, catalog.codes)
    if table.own_ids is not None:
        text = table.own_ids.dtype.kind == "O"
        columns["id_name" if text else "id"] = (
            pd.array(table.own_ids, _TEXT) if text else table.own_ids
        )
    if table.score is not None:
        columns["score"] = table.score
    if table.sizes is not None:
        columns["width"], columns["height"] = table.sizes[table.images.codes].T
    return columns


def open_dataset(path: PathLike, layout: str | None, rows_each: int) -> Dataset:
    """Reads the files' footers, and one row group to learn what the columns are."""
    source, parsed = str(Path(path).absolute()), parse_layout(layout)
    Path(source).stat()
    paths = parquet_files(Path(source))
    pieces = parquet_pieces(paths, rows_each)
    first = next((piece for piece in pieces if piece.rows), pieces[0])
    sample = read_parquet(source, [first._replace(row_groups=first.row_groups[:1])], parsed)
    fields = {name: column.dtype for name, column in _optional_columns(sample).items()}
    return Dataset(
        source,
        parsed,
        [piece for piece in pieces if piece.rows] or [first],
        fields,
        sample.normalized,
    )


def _image_hashes(images: Catalog, by_name: bool) -> Array:
    """Equal for any two images that could be joined."""
    titles = images.titles if by_name or images.ids is None else images.ids
    if by_name:
        titles = texts([stem(str(title)).lstrip("0") for title in titles.tolist()])
    return np.asarray(pd.util.hash_array(titles)[images.codes])


def _frame(task: tuple[int, Dataset, Piece], meta: Any, by: str, partitions: int) -> Any:
    side, dataset, piece = task
    table = read_parquet(dataset.source, [piece], dataset.layout)
    columns = _optional_columns(table)
    if table.count and columns.keys() != dataset.fields.keys():
        raise BadFileError(
            f"{piece.path}: its filled columns differ from those of the dataset's first file"
        )
    images = table.images._replace(names=None) if by == "ids" else table.images
    columns |= zip(_CORNERS, table.xyxy.T, strict=True)
    columns |= {
        "partition": _image_hashes(images, by != "ids") % partitions,
        "side": side,
        "row": np.arange(piece.start, piece.start + table.count),
        "crowd": table.crowd,
    }
    for name in meta.columns.difference(list(columns)):
        columns[name] = "" if meta[name].dtype == _TEXT else 0
    return pd.DataFrame(columns, copy=False)[meta.columns].astype(meta.dtypes)


def shuffled(datasets: Sequence[Dataset], rows_each: int) -> list[Any]:
    """One delayed data frame for each partition."""
    dtypes: dict[str, Any] = dict.fromkeys(_CORNERS, "float64")
    dtypes |= {"partition": "int32", "side": "int8", "row": "int64", "crowd": "bool"}
    for dataset in datasets:
        dtypes |= dataset.fields
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    named, numbered = (
        all(f"image_{part}" in d.fields for d in datasets) for part in ("name", "id")
    )
    partitions = max(
        math.ceil(sum(piece.rows for d in datasets for piece in d.pieces) / rows_each), 1
    )
    tasks = [
        (side, d._replace(pieces=[]), piece)
        for side, d in enumerate(datasets)
        for piece in d.pieces
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        by = "ids" if numbered and not named else "names"
        frame = dd.from_map(
            _frame, tasks, args=(meta, by, partitions), meta=meta, enforce_metadata=False
        )
        return list(
            frame.shuffle("partition", npartitions=partitions, ignore_index=True).to_delayed()
        )


def _catalog(rows: Any, key: str, dataset: Dataset) -> Catalog:
    parts = {
        part: pd.factorize(rows[f"{key}_{part}"])
        for part in ("id", "name")
        if f"{key}_{part}" in dataset.fields
    }
    if not parts:
        return unnamed(len(rows))
    combined = np.zeros(len(rows), np.intp)
    for codes, values in parts.values():
        combined = combined * len(values) + codes
    codes, entries = distinct(combined)
    first = np.empty(len(entries), np.intp)
    first[codes] = np.arange(len(codes))
    found = {
        part: np.asarray(values, np.int64 if part == "id" else object)[own[first]]
        for part, (own, values) in parts.items()
    }
    return Catalog(codes, found.get("id"), found.get("name"))


def table_of(frame: Any, side: int, dataset: Dataset) -> BoxTable:
    chosen = np.flatnonzero(frame["side"].to_numpy() == side)
    rows = frame.take(chosen[np.argsort(frame["row"].to_numpy()[chosen])])
    numbers, images = rows["row"].to_numpy(), _catalog(rows, "image", dataset)
    optional = {
        name: rows[name].to_numpy() for name in ("id", "id_name", "score") if name in dataset.fields
    }
    sizes = None
    if "width" in dataset.fields:
        sizes = np.full((images.size, 2), np.nan)
        sizes[images.codes] = rows[["width", "height"]].to_numpy()
    return BoxTable(
        dataset.source,
        np.ascontiguousarray(rows[_CORNERS].to_numpy()),
        images,
        _catalog(rows, "label", dataset),
        crowd=rows["crowd"].to_numpy(),
        place=lambda row: dataset.place(int(numbers[row])),
        score=optional.get("score"),
        own_ids=optional.get("id", optional.get("id_name")),
        sizes=sizes,
        normalized=dataset.normalized,
        row_numbers=numbers,
    )
