"""The worst images, as boxes to draw and, if the files are at hand, the picture under them."""

import base64
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._analysis.findings import Findings, Layer
from .._analysis.joining import stem
from .._analysis.pairing import Pairing
from .._files.reading import PathLike
from .._wording import cell, heading

_MOST_BOXES = 300  # of one kind on one image
_LONGEST_SIDE = 900
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")


class Outline(NamedTuple):
    colour: str
    tip: str
    place: tuple[float, ...]  # left, top, width and height, in percent


class Picture(NamedTuple):
    name: str
    caption: str
    aspect: float
    jpeg: str | None  # base64
    outlines: list[Outline]


def _files_by_stem(folder: PathLike) -> dict[str, list[Path]]:
    """Names from annotations only choose among these, so they cannot reach outside the folder."""
    if not Path(folder).is_dir():
        raise ValueError(f"{folder}: the pictures must be in a folder, and this is none")
    files: dict[str, list[Path]] = {}
    for parent, _, names in os.walk(folder):
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES):
                files.setdefault(stem(name).lstrip("0"), []).append(Path(parent, name))
    return files


def _load(name: str, files: dict[str, list[Path]]) -> tuple[str, tuple[int, int]] | None:
    from PIL import Image, ImageOps

    paths = files.get(stem(name).lstrip("0"), [])
    ending = "/" + os.path.splitext(name.replace("\\", "/"))[0]
    if len(paths) > 1:
        paths = [path for path in paths if f"/{path.with_suffix('').as_posix()}".endswith(ending)]
    if len(paths) != 1:
        return None
    try:
        with Image.open(paths[0], formats=_FORMATS) as file:
            picture = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, Image.DecompressionBombError):
        return None
    size, encoded = picture.size, io.BytesIO()
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.info.clear()  # a report gets shared, and metadata can hold places and names
    picture.save(encoded, "JPEG", quality=80)
    return base64.b64encode(encoded.getvalue()).decode(), size


def _outlines(
    pairing: Pairing, layers: list[Layer], image: int, size: tuple[float, float] | None
) -> tuple[list[Outline], float, int]:
    """The boxes, the frame's width over its height, and how many boxes are not drawn."""
    chosen, hidden = [], 0
    for layer in layers:
        rows = layer.rows[layer.side.image[layer.rows] == image]
        if layer.side.score is not None:
            rows = rows[np.argsort(-layer.side.score[rows], kind="stable")]
        hidden += len(rows[_MOST_BOXES:])
        chosen += [(layer, row) for row in rows[:_MOST_BOXES].tolist()]
    corners = np.sort(
        np.array([layer.side.xyxy[row] for layer, row in chosen]).reshape(-1, 2, 2), axis=1
    )
    origin, extent = (
        np.zeros(2),
        np.ones(2) if pairing.normalized or size is None else np.array(size),
    )
    if size is None and not pairing.normalized and chosen:  # frame the boxes themselves
        span = np.ptp(corners, axis=(0, 1))
        span = np.maximum(span, span.max() / 2 or 1)
        origin, extent = corners.min(axis=(0, 1)) - span / 20, span * 1.1
    corners = (corners - origin) / extent * 100

    outlines = []
    for (layer, row), (low, high) in zip(chosen, corners, strict=True):
        side = layer.side
        [own_id] = side.table.ids_of(side.rows(np.array([row])))
        tip = f"{layer.title}: {pairing.labels.titles[side.label[row]]}, id {own_id}"
        tip += "" if side.score is None else f", score {side.score[row]:.3f}"
        outlines.append(
            Outline(layer.colour, tip, tuple(np.round([*low, *(high - low)], 2).tolist()))
        )
    width, height = size or extent
    return outlines, float(width / height), hidden


def worst_pictures(
    findings: Findings, layers: list[Layer], folder: PathLike | None, count: int
) -> Iterator[Picture]:
    pairing, files = findings.pairing, None if folder is None else _files_by_stem(folder)
    if pairing is None:
        return
    table = findings.table("images", count)
    for row, name in enumerate(table.pop("image").tolist()):
        image = int(np.argmax(pairing.images.titles == name))
        loaded = None if files is None else _load(str(name), files)
        width, height = pairing.sizes[image].tolist()
        size = (width, height) if width > 0 else loaded[1] if loaded else None
        outlines, aspect, hidden = _outlines(pairing, layers, image, size)
        facts = [f"{heading(key)} {cell(key, column[row].item())}" for key, column in table.items()]
        facts += [f"{hidden:,} more boxes are not drawn"] * bool(hidden)
        facts += ["no readable picture of this name"] * (files is not None and loaded is None)
        yield Picture(str(name), " · ".join(facts), aspect, loaded[0] if loaded else None, outlines)
