"""The readers, one module for each format. Each is imported only when it is needed.

To add a format, write a module whose `read(files, request)` returns a `RawTable`, and list it in
`READERS`; or, if it shares a suffix, in `json_files.py`, `xml_files.py` or `text_files.py`.
"""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..._machine import check_fits
from ..class_names import YAML, lists_in
from ..errors import BadFileError
from ..folders import Listing, annotation_files, choose_split, list_folder
from ..raw import RawTable, Request


class Files(NamedTuple):
    """What a reader is to read: one file, or those of one kind in a folder."""

    source: str
    paths: list[str]
    listing: Listing | None = None  # for a folder

    @property
    def names(self) -> list[str]:
        """Each file's path within the folder, with no suffix."""
        start = len(os.path.join(self.listing.folder, "")) if self.listing else 0
        paths = self.paths if self.listing else map(os.path.basename, self.paths)
        return [path[start:].rpartition(".")[0] for path in paths]


class Reader(NamedTuple):
    module: str
    memory_per_byte: int  # the measured peak, rounded up; 0 if the reader checks for itself


READERS = {
    ".json": Reader("json_files", 0),
    ".jsonl": Reader("json_files", 0),
    ".odgt": Reader("json_files", 0),
    ".xml": Reader("xml_files", 0),
    ".csv": Reader("text_files", 16),
    ".tsv": Reader("text_files", 20),
    ".txt": Reader("text_files", 20),
    ".parquet": Reader("parquet", 0),
    ".pq": Reader("parquet", 0),
    ".npy": Reader("numpy_files", 4),
    ".npz": Reader("numpy_files", 4),
    ".yaml": Reader("ultralytics", 0),
    ".yml": Reader("ultralytics", 0),
}


def check_memory(files: Files, per_byte: float) -> None:
    size = sum(map(os.path.getsize, files.paths))
    check_fits(
        int(size * per_byte),
        f"Reading {files.source}",
        "Convert it to Parquet in parts, and use a Dask scheduler.",
    )


def find_files(path: Path, request: Request) -> tuple[str, Files, list[str]]:
    """The suffix of the files to read, those files, and any notes."""
    if not path.is_dir():
        path.stat()
        return path.suffix.lower(), Files(str(path), [str(path)]), []
    yamls = [found.path for found in lists_in(path, request.encoding) if found.path.suffix in YAML]
    for yaml in yamls:
        if import_module(".ultralytics", __name__).lists_splits(yaml, request):
            return ".yaml", Files(str(path), [str(yaml)]), []
    listing = list_folder(str(path))
    kind, names = annotation_files(listing)
    names, notes = choose_split(listing, names, request.split)
    return kind, Files(str(path), listing.paths(names), listing), notes


def inputs_of(files: Files) -> tuple[str, ...]:
    folders = (
        [files.listing.folder, *files.listing.paths(files.listing.subfolders)]
        if files.listing
        else []
    )
    here = os.getcwd()
    return tuple(os.path.join(here, path) for path in (*folders, *files.paths))


def read_path(path: Path, request: Request) -> RawTable:
    suffix, files, notes = find_files(path, request)
    if suffix not in READERS:
        raise BadFileError(path, f"expected a folder, or a file that ends in {', '.join(READERS)}")
    reader = READERS[suffix]
    if reader.memory_per_byte:
        check_memory(files, reader.memory_per_byte)
    raw: RawTable = import_module(f".{reader.module}", __name__).read(files, request)
    return raw.adding(inputs_of(files), notes)


def read_object(source: Any, request: Request) -> RawTable:
    from . import arrays, frames, json_files, records

    if frames.is_frame(source):
        return frames.read_frame(source)
    if records.are_records(source):
        return records.read_records(source)
    if isinstance(source, list | tuple) or (
        isinstance(source, Mapping) and json_files.is_document(source)
    ):
        return json_files.read_document(source, request)
    if isinstance(source, Mapping):
        return arrays.read_columns(source, "a dict of columns")
    if hasattr(source, "shape"):
        return arrays.read_columns({"": source}, "an array")
    raise TypeError(
        "expected a path, a table, a COCO document or results, or each image's boxes; "
        f"got a {type(source).__name__}"
    )
