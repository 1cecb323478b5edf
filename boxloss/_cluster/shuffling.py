"""Bring all the boxes of an image, from one or two Parquet datasets, into one partition.

Pieces are read by the ordinary reader, travel as data frames, and become `BoxTable`s again in
file order, so that a partition is analysed exactly as a whole file would be.
"""

import math
from collections.abc import Sequence
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from .._analysis.joining import stem
from .._analysis.sides import inverted_rows
from .._arrays.inputs import Array
from .._files.columns import catalog_of
from .._files.parquet import read_parquet
from .._files.table import BoxTable, Catalog, texts
from .survey import TEXT, Dataset, Share, conformed

_CORNERS = ["x1", "y1", "x2", "y2"]
_NO_BOX = -1  # as the row of an image that is listed but has no boxes


def _image_columns(images: Catalog, by_ids: bool, partitions: int) -> dict[str, Any]:
    """One value for each image. Any two that could be joined get the same partition."""
    keys = images.ids if by_ids else texts([stem(str(t)).lstrip("0") for t in images.titles])
    columns = {"partition": pd.util.hash_array(keys) % partitions}
    if images.ids is not None:
        columns["image_id"] = images.ids
    if images.names is not None:
        columns["image_name"] = pd.array(images.names, TEXT)
    return columns


def _box_columns(table: BoxTable, dataset: Dataset, share: Share) -> dict[str, Any]:
    columns: dict[str, Any] = dict(zip(_CORNERS, table.xyxy.T, strict=True))
    columns |= {
        "row": np.arange(share.first_box, share.first_box + table.count),
        "label": share.labels[table.labels.codes],
        "crowd": table.crowd,
    }
    columns |= {name: table.own_ids for name in ("id", "id_name") if name in dataset.fields}
    if "score" in dataset.fields:
        columns["score"] = table.score
    if "width" in dataset.fields:
        sizes = np.full((table.images.size, 2), np.nan) if table.sizes is None else table.sizes
        columns["width"], columns["height"] = sizes[table.images.codes].T
    if "place" in dataset.fields:  # only inverted boxes are ever reported by their place
        columns["place"] = places = np.full(table.count, "", object)
        inverted = inverted_rows(table.xyxy)
        places[inverted] = [table.place(row) for row in inverted.tolist()]
    return columns


def _frame(task: tuple[int, Dataset, Share], meta: Any, by_ids: bool, partitions: int) -> Any:
    side, dataset, share = task
    table = read_parquet(dataset.whole.source, [share.piece], dataset.layout)
    images = conformed(table.images, "image_id" in dataset.fields, "image_name" in dataset.fields)
    of_images = _image_columns(images, by_ids, partitions)

    def rows(codes: Array, columns: dict[str, Any]) -> Any:
        columns |= {name: values.take(codes) for name, values in of_images.items()}
        blank = {name: "" if dtype == TEXT else 0 for name, dtype in meta.dtypes.items()}
        return pd.DataFrame(blank | columns | {"side": side}, copy=False).astype(meta.dtypes)

    frames = [rows(images.codes, _box_columns(table, dataset, share))] if table.count else []
    bare = np.flatnonzero(np.bincount(images.codes, minlength=images.size) == 0)
    if len(bare) and images.known:
        frames.append(rows(bare, {"row": _NO_BOX}))
    return frames[0] if len(frames) == 1 else pd.concat([meta, *frames], ignore_index=True)


def shuffled(plans: Sequence[tuple[Dataset, list[Share]]], rows_each: int) -> list[Any]:
    """One delayed data frame for each partition."""
    dtypes: dict[str, Any] = dict.fromkeys(_CORNERS, "float64")
    dtypes |= {"partition": "int32", "side": "int8", "row": "int64"}
    dtypes |= {"label": "int32", "crowd": "bool"}
    for dataset, _ in plans:
        dtypes |= dataset.fields
    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    images = [dataset.whole.images for dataset, _ in plans]
    by_ids = all(c.ids is not None for c in images) and any(c.names is None for c in images)
    tasks = [(side, plan[0], share) for side, plan in enumerate(plans) for share in plan[1]]
    partitions = math.ceil(sum(share.piece.rows for *_, share in tasks) / rows_each)
    if all(catalog.size <= 1 for catalog in images):  # an unnamed image joins any other
        partitions = 1
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(
            _frame, tasks, args=(meta, by_ids, partitions), meta=meta, enforce_metadata=False
        )
        return list(
            frame.shuffle("partition", npartitions=partitions, ignore_index=True).to_delayed()
        )


def _images(rows: Any, dataset: Dataset) -> Catalog:
    coded = [
        rows[name].factorize() for name in ("image_id", "image_name") if name in dataset.fields
    ]
    return catalog_of(len(rows), *((codes, values.to_numpy()) for codes, values in coded))


def table_of(frame: Any, side: int, dataset: Dataset) -> BoxTable:
    chosen = np.flatnonzero(frame["side"].to_numpy() == side)
    rows = frame.take(chosen[np.argsort(frame["row"].to_numpy()[chosen])])
    images, bare = _images(rows, dataset), np.count_nonzero(rows["row"].to_numpy() == _NO_BOX)
    images, rows = images._replace(codes=images.codes[bare:]), rows.iloc[bare:]
    optional = {
        name: rows[name].to_numpy() for name in ("id", "id_name", "score") if name in dataset.fields
    }
    sizes = None
    if "width" in dataset.fields:
        sizes = np.full((images.size, 2), np.nan)
        sizes[images.codes] = rows[["width", "height"]].to_numpy()
    places = rows["place"].array if "place" in dataset.fields else []
    return BoxTable(
        dataset.whole.source,
        np.ascontiguousarray(rows[_CORNERS].to_numpy()),
        images,
        dataset.whole.labels._replace(codes=rows["label"].to_numpy()),
        crowd=rows["crowd"].to_numpy(),
        place=places.__getitem__,
        score=optional.get("score"),
        own_ids=optional.get("id", optional.get("id_name")),
        sizes=sizes,
        normalized=dataset.whole.normalized,
        row_numbers=rows["row"].to_numpy(),
    )
