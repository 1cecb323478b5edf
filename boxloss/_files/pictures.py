"""Picture files: their names, and the sizes in their headers."""

import math
import struct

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
