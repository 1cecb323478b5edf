"""`read_boxes`: choose the reader for a source, and hand its columns to the builder."""

import codecs
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._arrays.scenes import Progress
from .._types import Array
from .._wording import check_choice
from . import formats
from .builder import build
from .catalog import Catalog
from .class_names import read_names, with_class_names
from .folders import list_folder
from .identity import find_pictures
from .layouts import parse_layout
from .pictures import picture_size
from .raw import Facts, PathLike, Request
from .table import BoxTable

Source: TypeAlias = Any  # whatever `read_boxes` takes
Names: TypeAlias = PathLike | Sequence[str] | dict[int, str] | None


def as_request(
    layout: str | None = None,
    names: Names = None,
    split: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    progress: Progress = None,
) -> Request:
    if encoding is not None:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ValueError(f"there is no encoding called {encoding!r}") from None
    if decimal is not None:
        check_choice("the decimal mark", decimal, (".", ","))
    if images is not None and not os.path.isdir(images):
        raise ValueError(f"{images}: the pictures must be in a folder, and this is none")
    if isinstance(names, str | os.PathLike):
        names = read_names(Path(names), encoding)
    elif isinstance(names, dict):  # as an Ultralytics model has them
        names = [names.get(number, str(number)) for number in range(max(names, default=-1) + 1)]
    return Request(parse_layout(layout), names, split, images, encoding, decimal, progress)


def with_options(facts: Facts, options: Mapping[str, Any]) -> Facts:
    """A file of class names is an input too."""
    names = options.get("names")
    inputs = (os.path.abspath(names),) if isinstance(names, str | os.PathLike) else ()
    given = tuple((name, str(own)) for name, own in options.items() if own is not None)
    return dataclasses.replace(facts, inputs=facts.inputs + inputs, options=facts.options + given)


def sizes_from_pictures(images: Catalog, known: Array | None, folder: PathLike) -> Array:
    listing = list_folder(os.fspath(folder))
    paths, found = listing.paths(listing.pictures), find_pictures(images.titles, listing.pictures)
    sizes = np.full((images.size, 2), np.nan) if known is None else known.copy()
    for image in np.flatnonzero((found >= 0) & np.isnan(sizes).any(axis=1)).tolist():
        sizes[image] = picture_size(paths[found[image]])
    return sizes


def read_boxes(
    source: Source,
    *,
    layout: str | None = None,
    names: Names = None,
    split: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    progress: Progress = None,
) -> BoxTable:
    """Read annotations or detections. docs/files.md lists the formats.

    Parameters
    ----------
    source : path, table or records
        A file or folder; a pandas, polars or Arrow table, or a dict of columns; a COCO document
        or list of results; or a list or dict of each image's boxes, as torchvision and
        supervision give them.
    layout : str, optional
        The columns of a source that does not name them, such as "label score xywh". Add the word
        "normalized" for coordinates from 0 to 1.
    names : path, list or dict, optional
        The name of each class number. A file has one name a line, or is a YOLO `data.yaml`.
    split : str, optional
        The part of a dataset to read, or "all". A `data.yaml` gives "val" by default.
    images : path, optional
        The folder of the pictures, whose headers give the sizes for normalised boxes.
    encoding : str, optional
        Of text that is not UTF-8.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers, such as 1.200, leave it open.

    Raises
    ------
    BadFileError
        With the source, the place in it and the cause.

    Examples
    --------
    >>> read_boxes({"image": ["a.jpg"], "x": [1], "y": [2], "w": [3], "h": [4]}).xyxy
    array([[1., 2., 4., 6.]])
    """
    request = as_request(layout, names, split, images, encoding, decimal, progress)
    if isinstance(source, BoxTable):
        table = with_class_names(source, request.names)
        if request.layout.normalized:
            table = dataclasses.replace(table, normalized=True)
    elif isinstance(source, str | os.PathLike):
        table = build(formats.read_path(Path(source), request), request)
    else:
        table = build(formats.read_object(source, request), request)
    given = {"layout": layout, "names": names, "split": split, "images": images}
    table = dataclasses.replace(
        table, facts=with_options(table.facts, given | {"encoding": encoding, "decimal": decimal})
    )
    if images and table.normalized:
        table = dataclasses.replace(
            table, sizes=sizes_from_pictures(table.images, table.sizes, images)
        )
    return table
