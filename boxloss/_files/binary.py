"""What the Parquet and NumPy readers share: damage, and columns that hold whole boxes."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any

import pyarrow as pa

from .layouts import LAYOUT_HELP, Layout, parse_layout, plain
from .table import BadFileError

_PACKED = ("xyxy", "xywh", "cxcywh", "yxyx")  # a column of this name holds whole boxes
_PACKED_BY_LAYOUT = ("bbox", "box", "boxes", "bboxes")


@contextmanager
def refusing_damage(path: Any) -> Iterator[None]:
    try:
        yield
    except (BadFileError, FileNotFoundError, PermissionError):
        raise
    except (
        pa.ArrowException,
        ValueError,
        OSError,
        EOFError,
        RuntimeError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadFileError(f"{path}: damaged or cut off: {error}") from None


def packed_columns(name: str, layout: Layout, source: str) -> Sequence[str]:
    if plain(name) in _PACKED:
        return parse_layout(plain(name)).columns
    if len(layout.columns) != 4:
        raise BadFileError(
            f"{source}: nothing says what the four numbers of {name!r} are; {LAYOUT_HELP}"
        )
    return layout.columns


def is_packed(name: str) -> bool:
    return plain(name) in _PACKED + _PACKED_BY_LAYOUT
