"""Decide which images and classes of two files are the same ones."""

import re
from collections import Counter
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from .._arrays.inputs import Array, Indices
from .._files.table import PICTURE_SUFFIX, BadFileError, Catalog, distinct, texts

_LEADING_ZEROS = re.compile(r"(?<![^/\\])0+(?=\d[^/\\]*$)")  # of a file's name


class Joined(NamedTuple):
    """Each side's entries as positions in `titles`, which lists the first side's first."""

    first: Indices
    second: Indices
    titles: Array

    @property
    def shared(self) -> int:
        return int(np.count_nonzero(self.second <= self.first.max(initial=-1)))


def _parts(name: str) -> list[str]:
    composed = normalize("NFC", name)  # macOS stores an accent apart from its letter
    return PICTURE_SUFFIX.sub("", composed).replace("\\", "/").split("/")


def stem(name: str) -> str:
    return _parts(name)[-1]


def _tell_apart(first: list[str], second: list[str], sources: str) -> dict[str, str]:
    """Keys for names of one stem: the fewest trailing folders that leave each file's distinct."""
    for depth in range(2, max(len(_parts(name)) for name in first + second) + 1):
        keys = {name: "/".join(_parts(name)[-depth:]) for name in first + second}
        if all(len({keys[name] for name in side}) == len(side) for side in (first, second)):
            break
    else:  # they differ only in their suffixes
        keys = {name: name for name in first + second}
    for own, other in ((first, second), (second, first)):
        for name in own:
            if len(other) > 1 and len(_parts(name)) == 1 and keys[name] not in map(keys.get, other):
                raise BadFileError(
                    f"{sources}: the image {name!r} could be {other[0]!r} or {other[1]!r}"
                )
    return keys


def _image_keys(first: list[str], second: list[str], sources: str) -> list[str]:
    """Images are named with or without folders and suffixes; use only what tells them apart."""
    names = first + second
    if set(first).issuperset(second):
        return names
    stems = [stem(name) for name in names]
    if all(len(set(side)) == len(side) for side in (stems[: len(first)], stems[len(first) :])):
        return stems
    namesakes: dict[str, tuple[list[str], list[str]]] = {}
    for position, (key, name) in enumerate(zip(stems, names, strict=True)):
        namesakes.setdefault(key, ([], []))[position >= len(first)].append(name)
    keys: dict[str, str] = {}
    for sides in namesakes.values():
        if max(map(len, sides)) > 1:
            keys |= _tell_apart(sides[0], sides[1], sources)
    return [keys.get(name, key) for name, key in zip(names, stems, strict=True)]


def _repeated(catalog: Catalog) -> set[str]:
    if catalog.names is None or len(set(names := catalog.names.tolist())) == len(names):
        return set()
    return {name for name, times in Counter(names).items() if times > 1}


def _with_distinct_names(first: Catalog, second: Catalog, sources: str) -> list[Catalog]:
    """Entries that share a name are told apart by their ids."""
    repeated = _repeated(first) | _repeated(second)

    def renamed(catalog: Catalog) -> Catalog:
        if catalog.names is None or not (
            shared := repeated.intersection(catalog.names if repeated else ())
        ):
            return catalog
        if catalog.ids is None:
            raise BadFileError(
                f"{sources}: one has several entries called {min(shared)!r}, and the other no ids"
            )
        pairs = zip(catalog.names.tolist(), catalog.ids.tolist(), strict=True)
        return catalog._replace(
            names=texts([f"{n}#{own}" if n in repeated else n for n, own in pairs])
        )

    return [renamed(first), renamed(second)]


def _text_ids_beside_names(own: Catalog, other: Catalog) -> bool:
    """Whether `other`, with only names, is really giving `own`'s ids."""
    if own.ids is None or own.ids.dtype.kind != "O" or other.ids is not None or other.names is None:
        return False
    return not set(own.ids).isdisjoint(other.names)


def _as_text(values: Array) -> list[str]:
    return [str(value) for value in values.tolist()]


def join(first: Catalog, second: Catalog, sources: str, *, images: bool) -> Joined:
    """By names if both have them, else by ids. An id also matches a name such as 0042.jpg."""
    a: Any
    b: Any
    first, second = _with_distinct_names(first, second, sources)
    if _text_ids_beside_names(first, second):
        a, b = first.ids, second.names
    elif _text_ids_beside_names(second, first):
        a, b = first.names, second.ids
    elif first.names is not None and second.names is not None:
        a, b = first.names, second.names
    elif first.ids is not None and second.ids is not None and first.ids.dtype == second.ids.dtype:
        a, b = first.ids, second.ids
    else:
        a, b = first.titles, second.titles

    if a.dtype.kind == b.dtype.kind != "O":
        keys = np.concatenate([a, b])
    elif not images:
        keys = texts([normalize("NFC", name.strip()) for name in _as_text(a) + _as_text(b)])
    else:
        a_names, b_names = _as_text(a), _as_text(b)
        if a.dtype != b.dtype:
            a_names, b_names = (
                [_LEADING_ZEROS.sub("", n) for n in side] for side in (a_names, b_names)
            )
        keys = texts(_image_keys(a_names, b_names, sources))
    codes, entries = distinct(keys)
    sides = [first.titles, second.titles]
    if sides[0].dtype != sides[1].dtype:
        sides = [side if side.dtype.kind == "O" else texts(_as_text(side)) for side in sides]
    titles = np.empty(len(entries), sides[0].dtype)
    own, other = codes[: len(a)], codes[len(a) :]
    # Where both have an entry, the first file's title stands, unless only the second has names.
    order = [(other, sides[1]), (own, sides[0])]
    for positions, side in (
        order[::-1] if first.names is None and second.names is not None else order
    ):
        titles[positions] = side
    return Joined(own, other, titles)
