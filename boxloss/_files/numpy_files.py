""".npy and .npz."""

import dataclasses
from pathlib import Path

import numpy as np
import pyarrow as pa

from .._arrays.inputs import Array
from .._machine import check_fits
from .binary import is_packed, packed_columns, refusing_damage
from .columns import table_from_columns
from .layouts import Layout, find_roles, layout_names
from .table import BadFileError, BoxTable, Catalog, texts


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
    with refusing_damage(path):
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
        if array.ndim == 2 and (is_packed(name) or len(arrays) == 1):
            whole = array.shape[1] == 4 and is_packed(name)
            header += (
                packed_columns(name, layout, str(path))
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
    with refusing_damage(path):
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
