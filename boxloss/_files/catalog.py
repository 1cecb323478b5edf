"""The images or classes of a source, and which one each box has."""

import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._native.groups import number_fixed_width, number_integers, number_objects
from .._types import Array, Indices
from .pictures import is_picture

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0+)?")


class Coded(NamedTuple):
    """A column as a position in `values` for each row, or -1 for a blank."""

    codes: Indices
    values: Array


def texts(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def as_texts(values: Array) -> Array:
    return values if values.dtype.kind == "O" else texts(list(map(str, values.tolist())))


def distinct(values: Array) -> Coded:
    """The values by first appearance, and each row's position among them."""
    if values.dtype.kind == "O":
        codes, found = number_objects(values.tolist())
        return Coded(codes, texts(found))
    if values.dtype == np.int64 and len(values):
        lowest, highest = int(values.min()), int(values.max())
        if highest - lowest < min(2 * len(values), 2**32 - 1):
            return Coded(
                *number_integers(np.ascontiguousarray(values), lowest, highest - lowest + 1)
            )
    codes, count = number_fixed_width(np.ascontiguousarray(values))
    entries = np.empty(count, values.dtype)
    entries[codes] = values
    return Coded(codes, entries)


def combinations(columns: Sequence[Coded]) -> tuple[Indices, list[Array]]:
    """A code for each row's values together, and each column's value for each code."""
    codes, entries = columns[0].codes, [columns[0].values]
    for more in columns[1:]:
        if len(entries[0]) == len(codes):  # every row is already an entry of its own
            values = np.empty(len(codes), more.values.dtype)
            values[codes] = more.values[more.codes]
            entries.append(values)
            continue
        count = max(len(more.values), 1)
        codes, pairs = distinct(codes * count + more.codes)
        entries = [*(values[pairs // count] for values in entries), more.values[pairs % count]]
    return codes, entries


def as_integers(names: Array) -> Array | None:
    """The integers, if every name is one as a program would print it. "007" is a name."""
    if not all(map(_INTEGER.fullmatch, names)):
        return None
    try:
        return np.array([int(name.partition(".")[0]) for name in names], np.int64)
    except OverflowError:
        return None


def are_distinct(values: Array) -> bool:
    count = len(set(values.tolist())) if values.dtype.kind == "O" else len(distinct(values).values)
    return count == len(values)


class Catalog:
    """The entries of a source, those without boxes too, and in `codes` each box's entry.

    An entry is identified by all the parts that the source has.

    Attributes
    ----------
    ids, names : ndarray or None
    scopes : ndarray or None
        The subset, video or folder of an image, joined by slashes.
    frames : ndarray or None
    aliases : ndarray or None
        A second name, where the name of an annotation file and the name in it differ.
    titles : ndarray
        What to call each entry: its name or id, and whatever else it takes to tell it apart.
    """

    PARTS = ("ids", "names", "scopes", "frames", "aliases")

    def __init__(
        self,
        codes: Indices,
        ids: Array | None = None,
        names: Array | None = None,
        scopes: Array | None = None,
        frames: Array | None = None,
        aliases: Array | None = None,
    ) -> None:
        self.codes, self.ids, self.names = codes, ids, names
        self.scopes, self.frames, self.aliases = scopes, frames, aliases
        self.known = any(part is not None for part in (ids, names, scopes, frames))
        self.titles = self._titles()
        self.size = len(self.titles)

    def _titles(self) -> Array:
        own = self.ids if self.names is None else self.names
        if self.names is None and self.scopes is not None and self.frames is not None:
            by_frame = self.scopes + "#" + as_texts(self.frames)
            if are_distinct(by_frame):
                return np.asarray(by_frame)
        if own is None and self.scopes is None:
            return texts([""]) if self.frames is None else self.frames
        titles: Any = self.scopes if own is None else own
        if self.frames is not None and not (all(map(is_picture, titles)) and are_distinct(titles)):
            titles = as_texts(titles) + "#" + as_texts(self.frames)
        if own is not None and self.scopes is not None and not are_distinct(titles):
            titles = self.scopes + "/" + as_texts(titles)
        return np.asarray(titles)

    @property
    def keys(self) -> Array:
        """The source's own ids, if they tell the entries apart, or else the titles."""
        return self.ids if self.ids is not None and are_distinct(self.ids) else self.titles

    def parts(self) -> dict[str, Array]:
        return {name: part for name in self.PARTS if (part := getattr(self, name)) is not None}

    def with_codes(self, codes: Indices) -> "Catalog":
        other = copy.copy(self)
        other.codes = codes
        return other

    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=self.size)


def unnamed(count: int) -> Catalog:
    return Catalog(np.zeros(count, np.intp))
