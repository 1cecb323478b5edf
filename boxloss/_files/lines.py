"""The lines of a text file."""

from itertools import islice
from pathlib import Path

from .table import BadFileError

SEPARATORS = ",;\t| "
TITLE_LINES = 20  # that may stand above the data


def read_lines(path: str | Path, most: int | None = None) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return list(islice(file, most))
    except UnicodeDecodeError as error:
        raise BadFileError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from None
