"""Pick the reader for a file or folder. Each is imported only when it is needed."""

import dataclasses
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from .._arrays.scenes import Progress
from .._machine import check_fits
from .layouts import Layout, parse_layout
from .table import BadFileError, BoxTable

PathLike: TypeAlias = str | os.PathLike[str]
_TEXT = (".csv", ".tsv", ".txt")
_PARQUET = (".parquet", ".pq")
# Text files that sit among YOLO labels but, unless an image has such a name, hold none.
_NOT_LABELS = (
    "train",
    "val",
    "valid",
    "test",
    "trainval",
    "classes",
    "labels",
    "labelmap",
    "license",
)
_MEMORY_PER_BYTE = 4


def _has_no_box(path: str) -> bool:
    with open(path, "rb") as file:
        return not re.match(rb"\S+([ \t]+-?[\d.]+){4}", file.readline(200))


def files_in(folder: Path) -> tuple[str, list[str]]:
    """The one kind of annotation file under `folder`, and the paths in order."""
    found: dict[str, list[str]] = {".xml": [], ".parquet": [], ".txt": []}

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for name in names:
            stem, dot, suffix = name.lower().rpartition(".")
            kind = ".parquet" if dot + suffix in _PARQUET else dot + suffix
            no_labels = kind == ".txt" and (stem in _NOT_LABELS or stem.startswith("readme"))
            path = os.path.join(parent, name)
            if kind in found and name[0] != "." and not (no_labels and _has_no_box(path)):
                found[kind].append(path)
    kinds = [kind for kind, paths in found.items() if paths]
    if len(kinds) != 1:
        cause = f"both {' and '.join(kinds)} files" if kinds else "no .xml, .txt or .parquet files"
        raise BadFileError(
            f"{folder}: it holds {cause}; name the one folder, or the JSON or CSV file, to read"
        )
    return kinds[0], sorted(found[kinds[0]])


def parquet_files(path: Path) -> list[str]:
    kind, paths = files_in(path) if path.is_dir() else (path.suffix.lower(), [str(path)])
    if kind not in _PARQUET:
        raise BadFileError(f"{path}: expected a Parquet file, or a folder of them")
    return paths


def _reporting(paths: list[str], progress: Progress) -> Iterator[str]:
    for done, path in enumerate(paths):
        if progress is not None and done % 256 == 0:
            progress(done, len(paths))
        yield path


def _read(path: Path, layout: Layout, progress: Progress) -> BoxTable:
    size, folder = path.stat().st_size, path.is_dir()
    kind, paths = files_in(path) if folder else (path.suffix.lower(), [str(path)])
    if kind in _PARQUET:
        from .parquet import parquet_pieces, read_parquet

        return read_parquet(str(path), parquet_pieces(str(path), paths, layout, math.inf), layout)
    check_fits(
        size * _MEMORY_PER_BYTE,
        f"Reading {path}",
        "Convert it to Parquet, and use a Dask scheduler.",
    )
    if kind in (".json", ".xml") and layout.columns:
        raise BadFileError(f"{path}: it names its own fields, so its layout can only be normalized")
    if kind == ".json":
        from .coco import read_coco

        return read_coco(path)
    if kind == ".xml":
        from .markup import read_xml

        return read_xml(str(path), _reporting(paths, progress))
    if kind in (".npy", ".npz"):
        from .numpy_files import read_numpy

        return read_numpy(path, layout)
    if kind not in _TEXT:
        raise BadFileError(
            f"{path}: expected a folder, or .json, .xml, .csv, .tsv, .txt, .parquet, .npy or .npz"
        )
    from .bare_text import read_text_folder
    from .text import read_text_file

    return (
        read_text_folder(str(path), _reporting(paths, progress), layout)
        if folder
        else read_text_file(path, layout)
    )


def read_boxes(
    path: PathLike,
    *,
    layout: str | None = None,
    names: PathLike | Sequence[str] | None = None,
    progress: Progress = None,
) -> BoxTable:
    """Read annotations or detections. docs/files.md lists the formats.

    Parameters
    ----------
    path : path
        COCO or LVIS JSON, COCO results, VOC or CVAT XML, CSV, MOTChallenge text, Parquet, .npy or
        .npz; or a folder of VOC XML, YOLO or other per-image text, or Parquet.
    layout : str, optional
        The columns of a file that does not name them, such as "label score xywh". Add the word
        "normalized" for coordinates from 0 to 1.
    names : path or list of str, optional
        The name of each class number: a list, a file of one name a line, or a YOLO `data.yaml`.

    Raises
    ------
    BadFileError
        With the file, the place in it and the cause.
    """
    path, parsed = Path(path), parse_layout(layout)
    table = _read(path, parsed, progress)
    if parsed.normalized and not table.normalized:
        table = dataclasses.replace(table, normalized=True)
    numbered = table.labels.positional and table.labels.ids is not None
    if names is None and not (numbered and path.is_dir()):
        return table
    from .class_names import named_labels, names_beside, read_names

    if names is None:
        names = names_beside(path)
    elif isinstance(names, str | os.PathLike):
        names = read_names(Path(names))
    return table if names is None else dataclasses.replace(table, labels=named_labels(table, names))
