"""Lists of JSON records as columns, through simdjson. A long list is parsed on several threads."""

import codecs
import os
import re
import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..._machine import check_fits, in_threads
from ..._native import json_records
from ..._native.json_records import PADDING, Kind, Parser
from ..._types import Array
from ..catalog import Coded, texts
from ..decoding import decode, read_bytes
from ..errors import BadFileError
from ..raw import Column

Path = tuple[str | int, ...]  # the key of a list, then the steps into its records
_Cells = tuple[Array, Array, list[str]]
_CHUNK = 1 << 20  # bytes; with its index it stays in cache
_WINDOW = 4096  # bytes in which to look for a place to cut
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
    return Parsed(*json_records.read(Parser(), data + bytes(PADDING), *fields))


def _cuts(file: int, size: int) -> list[int]:
    """Commas that seem to stand between records. If one does not, its chunks will not parse."""
    found = (
        (at, _BETWEEN_RECORDS.search(os.pread(file, _WINDOW, at)))
        for at in range(_CHUNK, size, _CHUNK)
    )
    return [at + match.start(1) for at, match in found if match]


class _Assembly:
    """Chunks go into the whole columns as soon as it is their turn, so they never add up."""

    def __init__(self, key: str, chunks: int) -> None:
        self._key, self._chunks = key, chunks
        self._waiting: dict[int, Parsed] = {}
        self._lock = threading.Lock()
        self._done = self._rows = self._room = 0
        self._cells: dict[Path, _Cells] = {}

    def add(self, number: int, chunk: Parsed) -> None:
        with self._lock:
            self._waiting[number] = chunk
            while self._done in self._waiting:
                self._append(self._waiting.pop(self._done))
                self._done += 1

    def _resize(self, rows: int) -> None:
        self._room = rows
        for values, kinds, _ in self._cells.values():
            values.resize(rows, refcheck=False)
            kinds.resize(rows, refcheck=False)

    def _append(self, chunk: Parsed) -> None:
        start = self._rows
        self._rows += chunk.counts[self._key]
        if self._rows > self._room:  # pages that are never touched cost nothing
            self._resize(self._rows * self._chunks // (self._done + 1) * 5 // 4 + 1)
        rows = slice(start, self._rows)
        for path, (own_values, own_kinds, own_words) in chunk.cells.items():
            if path not in self._cells:
                self._cells[path] = (
                    np.empty(self._room, own_values.dtype),
                    np.zeros(self._room, np.uint8),
                    [],
                )
            values, kinds, words = self._cells[path]
            values[rows], kinds[rows] = own_values, own_kinds
            if own_words:
                values[rows].view(np.int64)[own_kinds == Kind.TEXT] += len(words)
                words += own_words

    def whole(self) -> Parsed:
        self._resize(self._rows)
        return Parsed({self._key: self._rows}, self._cells)


class _RangeParser(threading.local):
    """Each thread keeps its memory from one chunk to the next."""

    def __init__(self, file: int, size: int, fields: Fields) -> None:
        self._file, self._size, self._fields = file, size, fields
        self._parser, self._room = Parser(), np.empty(0, np.uint8)

    def parse(self, start: int, stop: int) -> Parsed:
        """The commas at the ends of the range become brackets, which makes a list of it."""
        length, done = stop - start, 0
        if len(self._room) < length + PADDING:
            self._room = np.empty(length + PADDING + _WINDOW, np.uint8)
        buffer = self._room[: length + PADDING]
        while done < length and (
            count := os.preadv(self._file, [buffer[done:length].data], start + done)
        ):
            done += count
        buffer[done:] = ord(" ")
        if start:
            buffer[0] = ord("[")
        if stop < self._size:
            buffer[length - 1] = ord("]")
        return Parsed(*json_records.read(self._parser, buffer.data, *self._fields))


def parse_file(path: str, encoding: str | None, fields: Fields) -> Parsed:
    size, what = os.path.getsize(path), f"Reading {path}"
    ways_out = "Convert it to Parquet in parts, and use a Dask scheduler."
    with open(path, "rb", buffering=0) as file:
        number, head = file.fileno(), file.read(4096).removeprefix(codecs.BOM_UTF8)
        parser = _RangeParser(number, size, fields)
        if not encoding and head.lstrip().startswith(b"[") and size > 4 * _CHUNK:
            check_fits(size * _MEMORY_PER_BYTE_IN_CHUNKS, what, ways_out)
            cuts = _cuts(number, size)
            ranges = list(zip([0, *cuts], [*(cut + 1 for cut in cuts), size], strict=True))
            assembly = _Assembly(fields.bare, len(ranges))
            try:
                in_threads(
                    lambda k: assembly.add(k, parser.parse(*ranges[k])),
                    range(len(ranges)),
                )
                return assembly.whole()
            except ValueError:
                pass  # a cut fell inside a record, or the JSON is bad: the whole will tell
        check_fits(size * _MEMORY_PER_BYTE, what, ways_out)
        if size > _LARGEST_DOCUMENT:
            raise BadFileError(path, f"a JSON document can have at most 4 GB. {ways_out}")
        if encoding:
            return parse(decode(read_bytes(path), encoding, path).encode(), fields)
        return parser.parse(0, size)
