"""Lists of JSON records as columns, through simdjson. A long list is parsed on several threads."""

import codecs
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays.inputs import Array
from ..._machine import check_fits, in_threads
from ..._native import json_records
from ..._native.json_records import PADDING, Kind
from ..catalog import Coded, texts
from ..decoding import decode, read_bytes
from ..errors import BadFileError
from ..raw import Column

Path = tuple[str | int, ...]  # the key of a list, then the steps into its records
_Cells = tuple[Array, Array, list[str]]
_CHUNK = 1 << 20  # bytes; with its index it stays in cache
_BETWEEN_RECORDS = re.compile(rb"\}\s*(,)\s*\{")
# Measured peaks, rounded up.
_MEMORY_PER_BYTE, _MEMORY_PER_BYTE_IN_CHUNKS = 4, 3
_LARGEST_DOCUMENT = 2**32 - 1 - PADDING


class Fields(NamedTuple):
    paths: Sequence[Path]
    integral: Collection[Path]  # ids, which a float could not hold exactly
    bare: str  # what to call a document that is itself a list


class Parsed(NamedTuple):
    counts: dict[str, int]
    cells: dict[Path, _Cells]

    def column(self, *path: str | int) -> Column | None:
        """None if no record has the field."""
        if path not in self.cells:
            return None
        values, kinds, words = self.cells[path]
        if not words:
            if kinds.all():
                return values
            missing = kinds == Kind.MISSING
            return (
                np.where(missing, np.nan, values)
                if values.dtype.kind == "f"
                else np.ma.array(values, mask=missing)
            )
        codes = np.where(kinds == Kind.TEXT, values.view(np.int64), -1)
        if not (numbers := kinds == Kind.NUMBER).any():
            return Coded(codes, texts(words))
        mixed = texts([*words, None])[codes]
        mixed[numbers] = values[numbers].tolist()
        return mixed


def parse(data: bytes | bytearray, fields: Fields) -> Parsed:
    """Raises ValueError if `data` is not a JSON list or object."""
    return Parsed(*json_records.read(data + bytes(PADDING), *fields))


def _cuts(file: int, size: int) -> list[int]:
    """Commas that seem to stand between records. If one does not, its chunks will not parse."""
    found = (
        (at, _BETWEEN_RECORDS.search(os.pread(file, 4096, at)))
        for at in range(_CHUNK, size, _CHUNK)
    )
    return [at + match.start(1) for at, match in found if match]


def _joined(parts: Sequence[Parsed], key: str) -> Parsed:
    counts = [part.counts[key] for part in parts]
    starts = np.cumsum([0, *counts]).tolist()

    def join(path: Path) -> _Cells:
        dtype = next(part.cells[path][0].dtype for part in parts if path in part.cells)
        values, kinds = np.zeros(starts[-1], dtype), np.zeros(starts[-1], np.uint8)
        words: list[str] = []
        for part, start, stop in zip(parts, starts, starts[1:], strict=False):
            if path in part.cells:
                values[start:stop], kinds[start:stop], own = part.cells.pop(path)
                if own:
                    values[start:stop].view(np.int64)[kinds[start:stop] == Kind.TEXT] += len(words)
                    words += own
        return values, kinds, words

    paths = list({path: None for part in parts for path in part.cells})
    return Parsed({key: starts[-1]}, dict(zip(paths, in_threads(join, paths), strict=True)))


def _parse_range(file: int, start: int, stop: int, size: int, fields: Fields) -> Parsed:
    """The commas at the ends of the range become brackets, which makes a list of it."""
    buffer = np.empty(stop - start + PADDING, np.uint8)
    done = 0
    while done < stop - start and (
        count := os.preadv(file, [buffer[done:-PADDING].data], start + done)
    ):
        done += count
    buffer[done:] = ord(" ")
    if start:
        buffer[0] = ord("[")
    if stop < size:
        buffer[-PADDING - 1] = ord("]")
    return Parsed(*json_records.read(buffer.data, *fields))


def parse_file(path: str, encoding: str | None, fields: Fields) -> Parsed:
    size, what = os.path.getsize(path), f"Reading {path}"
    ways_out = "Convert it to Parquet in parts, and use a Dask scheduler."
    with open(path, "rb", buffering=0) as file:
        number, head = file.fileno(), file.read(4096).removeprefix(codecs.BOM_UTF8)
        if not encoding and head.lstrip().startswith(b"[") and size > 2 * _CHUNK:
            check_fits(size * _MEMORY_PER_BYTE_IN_CHUNKS, what, ways_out)
            cuts = _cuts(number, size)
            ranges = zip([0, *cuts], [*(cut + 1 for cut in cuts), size], strict=True)
            try:
                parts = in_threads(
                    lambda ends: _parse_range(number, *ends, size, fields), list(ranges)
                )
                return _joined(parts, fields.bare)
            except ValueError:
                pass  # a cut fell inside a record, or the JSON is bad: the whole will tell
        check_fits(size * _MEMORY_PER_BYTE, what, ways_out)
        if size > _LARGEST_DOCUMENT:
            raise BadFileError(path, f"a JSON document can have at most 4 GB. {ways_out}")
        if encoding:
            return parse(decode(read_bytes(path), encoding, path).encode(), fields)
        return _parse_range(number, 0, size, size, fields)
