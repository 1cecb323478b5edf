"""Bring all the boxes of an image, from one or two datasets, into one partition.

A partition holds a run of the joined images with about as many boxes as any other. Boxes travel as
data frames, and become `Side`s again in the order of their files.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from .._join.join import Join
from .._join.pairing import Pairing, Side, in_one_geometry, inverted_rows
from .._types import Array, Indices
from .survey import QUAD_COLUMNS, Dataset, PlacedPiece, Reader

_CORNERS = ["x1", "y1", "x2", "y2"]
_TEXT = pd.StringDtype("pyarrow")
_DTYPES = {
    **dict.fromkeys(_CORNERS, "float64"),
    "partition": "int32",
    "side": "int8",
    "rows": "int64",
    "image": "uint32",
    "label": "int32",
    "crowd": "bool",
    "ignore": "bool",
}


class _Load(NamedTuple):
    """A piece, with what the join made of its own images and classes."""

    side: int
    reader: Reader
    piece: PlacedPiece
    labels: Indices
    images: Indices
    scales: Array | None
    partitions: Indices
    travelling: Mapping[str, str]


def _travelling(dataset: Dataset) -> dict[str, str]:
    """The frame's column for each optional one. Ids may be text in only one dataset."""
    return {name: f"{name}_{dtype.kind}" for name, dtype in dataset.optional_columns.items()}


def _frame(load: _Load, meta: Any) -> Any:
    table = load.reader.read(load.piece.piece)
    if not table.count:
        return meta
    columns = Side.of(table, load.images, load.labels, load.scales).arrays()
    columns |= zip(_CORNERS, columns.pop("xyxy").T, strict=True)
    if "quads" in columns:
        columns |= zip(QUAD_COLUMNS, columns.pop("quads").T, strict=True)
    columns["rows"] = np.arange(table.count) + load.piece.first_box
    columns["partition"] = load.partitions[table.images.codes]
    if "place" in load.travelling:  # only inverted boxes are ever reported by their place
        columns["place"], inverted = np.full(table.count, "", object), inverted_rows(table.xyxy)
        columns["place"][inverted] = [table.place(row) for row in inverted.tolist()]
    blank = {name: "" if dtype == _TEXT else 0 for name, dtype in meta.dtypes.items()}
    given = {load.travelling.get(name, name): column for name, column in columns.items()}
    return pd.DataFrame(blank | given | {"side": load.side}, copy=False).astype(meta.dtypes)


def _side(frame: Any, side: int, travelling: Mapping[str, str], first_image: int) -> Side:
    chosen = np.flatnonzero(frame["side"].to_numpy() == side)
    rows = frame.take(chosen[np.argsort(frame["rows"].to_numpy()[chosen])])
    optional = {name: np.array(rows[column]) for name, column in travelling.items()}
    numbers, places = rows["rows"].to_numpy(), optional.get("place", np.empty(0))
    return Side(
        np.ascontiguousarray(rows[_CORNERS].to_numpy()),
        rows["image"].to_numpy(np.intp) - first_image,
        rows["label"].to_numpy(np.intp),
        np.array(rows["crowd"]),
        np.array(rows["ignore"]),
        rows=numbers,
        quads=np.column_stack([optional[name] for name in QUAD_COLUMNS])
        if QUAD_COLUMNS[0] in optional
        else None,
        place=lambda row: str(places[np.searchsorted(numbers, row)]),
        **{name: optional.get(name) for name in ("score", "area", "width", "height", "ids")},
    )


class Partition(NamedTuple):
    """All of a `Pairing` but its boxes."""

    travelling: Sequence[Mapping[str, str]]
    images: Array
    labels: Array
    sizes: Array
    by_class: bool
    normalized: bool
    first_image: int

    def pairing(self, frame: Any) -> Pairing:
        first, second = (
            _side(frame, k, own, self.first_image) for k, own in enumerate(self.travelling)
        )
        first, second = in_one_geometry(first, second)
        return Pairing(first, second, *self[1:])


def _first_images(datasets: Sequence[Dataset], join: Join, boxes_each: int) -> Indices:
    counts = np.zeros(len(join.images.titles), np.int64)
    for dataset, places in zip(datasets, join.images[:2], strict=False):
        counts[places] += dataset.outline.boxes_by_image
    partitions = max(-(-int(counts.sum()) // boxes_each), 1)
    shares = np.arange(partitions) * (counts.sum() / partitions)
    firsts = np.unique(np.searchsorted(counts.cumsum() - counts, shares))
    return np.asarray(firsts[(firsts < len(counts)) | (firsts == 0)])


def shuffled(
    datasets: Sequence[Dataset], join: Join, boxes_each: int
) -> tuple[list[Any], list[Partition]]:
    """A delayed data frame for each partition, and the rest of its pairing."""
    firsts, units = _first_images(datasets, join, boxes_each), join.units
    travelling = [*map(_travelling, datasets), {}][:2]
    dtypes: dict[str, Any] = dict(_DTYPES)
    loads = []
    for side, dataset in enumerate(datasets):
        dtypes |= {
            travelling[side][name]: _TEXT if own.kind == "O" else own
            for name, own in dataset.optional_columns.items()
        }
        for piece in dataset.pieces:
            images = join.images[side][piece.images]
            scales = units.scales(images, dataset.outline.normalized)
            partitions = np.searchsorted(firsts, images, "right") - 1
            loads.append(
                _Load(
                    side,
                    dataset.reader,
                    piece,
                    join.labels[side][piece.labels],
                    images,
                    scales,
                    partitions,
                    travelling[side],
                )
            )
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    with dask.config.set({"dataframe.convert-string": False}):
        frames = [dask.delayed(_frame)(dask.delayed(load, traverse=False), meta) for load in loads]
        frame = dd.from_delayed(frames, meta, verify_meta=False)
        # By divisions: `shuffle` would hash our numbers again, and fill the partitions unevenly.
        delayed = frame.set_index("partition", divisions=list(range(len(firsts) + 1))).to_delayed()
    stops = [*firsts[1:].tolist(), len(join.images.titles)]
    partitions_ = [
        Partition(
            travelling,
            join.images.titles[first:stop],
            join.labels.titles,
            units.sizes[first:stop],
            join.by_class,
            units.normalized,
            first,
        )
        for first, stop in zip(firsts.tolist(), stops, strict=True)
    ]
    return list(delayed), partitions_
