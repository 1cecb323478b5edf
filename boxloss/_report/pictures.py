"""Whole images and close-ups: boxes to draw and, if it is at hand, the picture under them."""

import base64
import io
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._analysis.steps import Drawings, Example, Layer
from .._analysis.tables import Table
from .._files.errors import BadFileError
from .._files.folders import list_folder
from .._files.identity import find_pictures
from .._files.pictures import open_picture
from .._files.raw import PathLike
from .._types import Array
from .._wording import cell, heading

COLOURS = {
    **dict.fromkeys(("false positive", "new", "same class", "suspect label"), "red"),
    **dict.fromkeys(("missed", "lost"), "orange"),
    **dict.fromkeys(("matched truth", "in A"), "green"),
    **dict.fromkeys(("matched prediction", "in B", "suggested box"), "blue"),
    **dict.fromkeys(("class flip", "different classes"), "purple"),
    **dict.fromkeys(("ignored truth", "other boxes", "other labels"), "grey"),
}
_UNLABELLED = ("matched truth", "in A", "ignored truth", "other boxes")  # in a whole image
_UNREMARKABLE = ("matched prediction", "in B", "other labels")
_MOST_BOXES, _MOST_NAMES = 300, 15  # of one kind on one image
_WHOLE_SIDE, _CROP_SIDE, _CROP_ASPECT = 900, 360, 4 / 3


class DrawnBox(NamedTuple):
    colour: str
    name: str  # printed on it, if any
    tip: str
    place: tuple[float, ...]  # left, top, width and height, in percent
    edges: list[list[float]]  # of a rotated box, each from one x and y to another


class Picture(NamedTuple):
    name: str
    caption: str
    aspect: float
    jpeg: str | None  # base64
    outlines: list[DrawnBox]


def _open(path: str) -> Any:
    try:
        return open_picture(path)
    except BadFileError:
        return None


def _encoded(picture: Any, longest_side: int) -> str:
    picture, encoded = picture.copy(), io.BytesIO()
    picture.thumbnail((longest_side, longest_side))
    picture.info.clear()  # a report gets shared, and metadata can hold places and names
    picture.save(encoded, "JPEG", quality=80)
    return base64.b64encode(encoded.getvalue()).decode()


def _corners(boxes: list[tuple[Layer, int]]) -> Array:
    return np.sort(
        np.array([layer.side.xyxy[row] for layer, row in boxes]).reshape(-1, 2, 2), axis=1
    )


def _edges(quad: Array, low: Array, high: Array) -> list[list[float]]:
    """With its hull running from `low` to `high`."""
    points = quad.reshape(4, 2) - quad.reshape(4, 2).min(axis=0)
    points = low + points / np.maximum(points.max(axis=0), 1e-300) * (high - low)
    return list(np.hstack([points, np.roll(points, -1, axis=0)]).round(2).tolist())


def _window_around(corners: Array, margin: float, aspect: float | None) -> Array:
    """Its two corners."""
    low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    span = np.maximum(high - low, (high - low).max() / 2 or 1)
    if aspect is not None:
        span = np.maximum(span, span[::-1] * [aspect, 1 / aspect])
    return np.asarray((low + high) / 2 + np.array([[-0.5], [0.5]]) * span * margin)


class Painter:
    def __init__(self, drawings: Drawings, folder: PathLike | None) -> None:
        self._pairing, self.layers = drawings.pairing, drawings.layers()
        self._paths: list[str] | None = None
        self._open = lru_cache(2)(_open)
        if folder is not None:
            if not os.path.isdir(folder):
                raise ValueError(f"{folder}: the pictures must be in a folder, and this is none")
            # Names from annotations only choose among these, so they cannot reach outside the
            # folder.
            listing = list_folder(os.fspath(folder))
            self._paths = listing.paths(listing.pictures)
            self._files = find_pictures(self._pairing.images, listing.pictures)

    @property
    def found(self) -> tuple[int, int]:
        """How many of how many images have a picture."""
        count = 0 if self._paths is None else int(np.count_nonzero(self._files >= 0))
        return count, len(self._pairing.images)

    def _load(self, image: int) -> tuple[Any, Array | None]:
        """The picture or None, and the image's size in pixels or None."""
        picture = (
            self._open(self._paths[self._files[image]])
            if self._paths and self._files[image] >= 0
            else None
        )
        size = self._pairing.sizes[image]
        if size[0] > 0:
            return picture, size
        return picture, None if picture is None else np.array(picture.size, float)

    def _in_pixels(self, boxes: list[tuple[Layer, int]], size: Array | None) -> Array:
        return _corners(boxes) * (size if self._pairing.normalized and size is not None else 1)

    def _outlines(
        self, boxes: list[tuple[Layer, int]], corners: Array, window: Array, named: list[bool]
    ) -> list[DrawnBox]:
        outlines = []
        for (layer, row), (low, high), has_name in zip(
            boxes, (corners - window[0]) / (window[1] - window[0]) * 100, named, strict=True
        ):
            side = layer.side
            name = f"{self._pairing.labels[side.label[row]]}" + (
                "" if side.score is None else f" {side.score[row]:.2f}"
            )
            tip = f"{layer.title}: {name}, id {side.ids_of(np.array([row]))[0]}"
            place = tuple(np.round([*low, *(high - low)], 2).tolist())
            edges = [] if side.quads is None else _edges(side.quads[row], low, high)
            outlines.append(DrawnBox(COLOURS[layer.title], name * has_name, tip, place, edges))
        return outlines

    def whole(self, image: int, facts: list[str]) -> Picture:
        boxes, named, hidden = [], [], 0
        for layer in self.layers:
            rows = layer.rows[layer.side.image[layer.rows] == image]
            if layer.side.score is not None:
                rows = rows[np.argsort(-layer.side.score[rows], kind="stable")]
            hidden += len(rows[_MOST_BOXES:])
            boxes += [(layer, row) for row in rows[:_MOST_BOXES].tolist()]
            # In a dense scene, the names of what is right would hide what is wrong.
            is_crowded = layer.title in _UNREMARKABLE and len(rows) > _MOST_NAMES // 2
            named += [
                k < _MOST_NAMES and layer.title not in _UNLABELLED and not is_crowded
                for k in range(len(rows[:_MOST_BOXES]))
            ]
        picture, size = self._load(image)
        corners = self._in_pixels(boxes, size)
        window = np.array([[0, 0], [1, 1] if size is None else size], float)
        if size is None and not self._pairing.normalized and boxes:
            window = _window_around(corners, 1.1, None)
        if hidden:
            facts = [*facts, f"{hidden:,} more boxes are not drawn"]
        if self._paths is not None and picture is None:
            facts = [*facts, "no readable picture of this name"]
        width, height = window[1] - window[0]
        jpeg = picture and _encoded(picture, _WHOLE_SIDE)
        return Picture(
            str(self._pairing.images[image]),
            " · ".join(facts),
            width / height,
            jpeg,
            self._outlines(boxes, corners, window, named),
        )

    def worst(self, table: Table) -> Iterator[Picture]:
        """The images of the first rows of the table "images"."""
        columns = {name: column.tolist() for name, column in table.items()}
        for row, name in enumerate(columns.pop("image")):
            facts = [f"{heading(key)} {cell(key, column[row])}" for key, column in columns.items()]
            yield self.whole(int(np.argmax(self._pairing.images == name)), facts)

    def close_up(self, example: Example) -> Picture:
        boxes = [(layer, row) for layer in example.layers for row in layer.rows.tolist()]
        picture, size = self._load(example.image)
        corners = self._in_pixels(boxes, size)
        window, jpeg = _window_around(corners, 1.4, _CROP_ASPECT), None
        if picture is not None:
            from PIL import Image

            extent = (window * picture.size / size).ravel().tolist()
            shape = _CROP_SIDE, round(_CROP_SIDE / _CROP_ASPECT)
            jpeg = _encoded(
                picture.transform(
                    shape,
                    Image.Transform.EXTENT,
                    extent,
                    Image.Resampling.BICUBIC,
                    fillcolor="grey",
                ),
                _CROP_SIDE,
            )
        outlines = self._outlines(boxes, corners, window, [True] * len(boxes))
        return Picture(
            str(self._pairing.images[example.image]), example.caption, _CROP_ASPECT, jpeg, outlines
        )
