"""What a source that cannot be read, or joined, raises."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

from .._wording import option


class BadFileError(ValueError):
    """A source cannot be read as boxes, or two cannot be joined.

    Attributes
    ----------
    place : str
        The file, and the line or record in it.
    cause : str
        What is wrong, and the way out if there is one.
    """

    def __init__(self, place: object, cause: str) -> None:
        super().__init__(str(place), cause)
        self.place, self.cause = str(place), cause

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


def rotated(place: object, evidence: str) -> BadFileError:
    return BadFileError(
        place,
        f"{evidence}, so it holds rotated boxes in a form that is not read. Give them as "
        "columns: x1, y1 to x4, y4, or cx, cy, w, h and angle",
    )


def undecodable(place: object, encoding: str | None, detail: object) -> BadFileError:
    return BadFileError(
        place,
        f"its encoding is not {encoding or 'UTF-8'} ({detail}); "
        f"state the encoding, as in {option('encoding', 'cp1252')}, or utf-16 for Unicode text",
    )


@contextmanager
def refusing_damage(path: object) -> Iterator[None]:
    """For the many ways in which Arrow and NumPy report a broken binary file."""
    try:
        yield
    except (BadFileError, FileNotFoundError, PermissionError):
        raise
    except (
        ValueError,
        OSError,
        EOFError,
        LookupError,
        RuntimeError,
        SyntaxError,
        TypeError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadFileError(path, f"damaged or cut off: {error}") from None
