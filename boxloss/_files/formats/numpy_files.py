""".npy and .npz."""

import dataclasses

import numpy as np

from ..._machine import check_fits
from ..catalog import Coded, texts
from ..errors import BadFileError, refusing_damage
from ..raw import RawTable, Request
from . import READERS, Files
from .arrays import read_columns


def read(files: Files, request: Request) -> RawTable:
    path = files.source
    with refusing_damage(path):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {name: loaded[name] for name in loaded.dtype.names or ()} or {"": loaded}
        else:
            with loaded:
                check_fits(
                    sum(m.file_size for m in loaded.zip.infolist())
                    * READERS[".npz"].memory_per_byte,
                    f"The arrays of {path}",
                    "Convert it to Parquet, and use a Dask scheduler.",
                )
                arrays = dict(loaded.items())
        arrays = {
            name: a.astype(a.dtype.newbyteorder("="), copy=False) for name, a in arrays.items()
        }
    lists = {key: arrays.pop(f"{key}_names", None) for key in ("image", "label")}
    raw = read_columns(arrays, path)
    header, columns = list(raw.boxes.header), list(raw.boxes.values)
    listed = {}
    for key, names in lists.items():
        if (
            names is None
            or key not in header
            or (codes := columns[header.index(key)]).dtype.kind not in "iu"
        ):
            continue
        if names.ndim != 1 or ((codes < 0) | (codes >= len(names))).any():
            raise BadFileError(path, f"{key}_names does not have an entry for every index")
        # Indices into a list mean nothing outside the file, so only the names are kept.
        listed[key] = Coded(codes.astype(np.intp), texts(names.astype(str).tolist()))
        columns[header.index(key)] = listed[key]
    raw = dataclasses.replace(raw, boxes=raw.boxes._replace(values=columns))
    if "image" in listed:
        images = raw.boxes._replace(header=["image"], values=[listed["image"].values])
        raw = dataclasses.replace(raw, images=images, owners=listed["image"].codes)
    return raw
