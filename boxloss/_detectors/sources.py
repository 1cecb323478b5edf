"""A model in the place of a file of predictions."""

import os
from typing import Any

import numpy as np

from .._arrays.scenes import Progress
from .._files.errors import BadFileError
from .._files.folders import list_folder
from .._files.identity import find_pictures
from .._files.pictures import narrowed_folder
from .._files.raw import PathLike
from .._files.table import BoxTable
from .._wording import option


class Model:
    """The base of `Detector`, by which one is known without importing ONNX."""


def is_model(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(".onnx")
    return isinstance(source, Model)


def _pictures_of(table: BoxTable, folder: str) -> dict[str, str]:
    listing = list_folder(folder)
    paths, found = (
        listing.paths(listing.pictures),
        find_pictures(table.images.titles, listing.pictures),
    )
    if len(lacking := np.flatnonzero(found < 0)):
        raise BadFileError(
            folder,
            f"it lacks the pictures of {len(lacking):,} of the {len(found):,} images of "
            f"{table.source}, such as {table.images.titles.tolist()[lacking[0]]!r}, and the model "
            "would seem to miss their objects",
        )
    return {listing.pictures[at]: paths[at] for at in found.tolist()}


def predictions(
    model: Any,
    folder: PathLike | None,
    beside: BoxTable | None,
    progress: Progress = None,
    **options: Any,
) -> BoxTable:
    """On the images that `beside` lists, if it is given, or else on all the folder's."""
    own = beside.facts.pictures if beside else None
    folder = own if folder is None else narrowed_folder(folder, own)
    if folder is None:
        raise ValueError(
            f"a model needs pictures to run on: give their folder ({option('images')})"
        )
    pictures = _pictures_of(beside, os.fspath(folder)) if beside and beside.images.known else folder
    if isinstance(model, str | os.PathLike):
        from .detector import Detector

        model = Detector(model, **options)
    return model.predict(pictures, progress=progress)  # type: ignore[no-any-return]
