"""Picture files: their names, the sizes in their headers, and their pixels."""

import math
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from .errors import BadFileError
from .raw import PathLike

# Ultralytics' suffixes, and a few more.
PICTURE_SUFFIXES = frozenset(
    [
        "avif",
        "bmp",
        "dcm",
        "dng",
        "gif",
        "heic",
        "heif",
        "jfif",
        "jp2",
        "jpeg",
        "jpeg2000",
        "jpg",
        "jxl",
        "mpo",
        "pbm",
        "pfm",
        "pgm",
        "png",
        "ppm",
        "tif",
        "tiff",
        "webp",
    ]
)
VIDEO_SUFFIXES = frozenset(["avi", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "webm", "wmv"])
_DECODED = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "PPM", "AVIF")
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def is_picture(name: object) -> bool:
    _, dot, suffix = str(name).rpartition(".")
    return bool(dot) and suffix.lower() in PICTURE_SUFFIXES


def without_suffix(name: str) -> str:
    """Only a picture's or video's suffix goes, as names such as `scan.v2` have points too."""
    stem, dot, suffix = name.rpartition(".")
    suffix = suffix.lower()
    return stem if dot and (suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES) else name


def picture_size(path: str) -> tuple[float, float]:
    """The width and height as a viewer shows the picture, or NaN if its header cannot be read."""
    from PIL import Image

    Image.init()
    try:
        with open(path, "rb") as file:
            start = file.read(16)
            # `Image.open` would refuse an aerial picture for its size, though nothing is decoded.
            opener = next(opener for opener, fits in Image.OPEN.values() if fits and fits(start))
            file.seek(0)
            picture = opener(file, path)
            width, height = picture.size
            turned = (
                "exif" in picture.info and picture.getexif().get(_ORIENTATION) in _QUARTER_TURNS
            )
    except (StopIteration, OSError, SyntaxError, ValueError, IndexError, TypeError, struct.error):
        return math.nan, math.nan
    return (height, width) if turned else (width, height)


def open_picture(source: Any, name: object = None) -> Any:
    """A path, a Pillow image or an array of bytes, in RGB and turned as a viewer shows it."""
    from PIL import Image, ImageOps

    Image.init()
    try:
        if isinstance(source, str | os.PathLike):
            name = source
            with Image.open(source, formats=[own for own in _DECODED if own in Image.OPEN]) as file:
                picture = ImageOps.exif_transpose(file)
        elif isinstance(source, Image.Image):
            picture = ImageOps.exif_transpose(source)
        else:
            picture = Image.fromarray(np.asarray(source).astype(np.uint8, casting="safe"))
        assert picture is not None
        if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return picture.convert("RGB")
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        place = name if isinstance(name, str | os.PathLike) else f"picture {name}"
        raise BadFileError(place, f"it cannot be read as a picture: {error}") from None


def narrowed_folder(given: PathLike, own: str | None) -> PathLike:
    """A source's own folder, if it is inside the given one: other splits have the same names."""
    return own if own and Path(own).is_relative_to(os.path.abspath(given)) else given
