"""Decide which images and classes of two files are the same ones."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays.inputs import Array, Indices
from .._files.table import BadFileError, Catalog, distinct, texts

_PICTURE_SUFFIX = re.compile(
    r"\.(jpe?g|png|bmp|gif|tiff?|webp|jp2|avif|heic|p[bgp]m|dcm)$", re.IGNORECASE
)


class Joined(NamedTuple):
    """Each side's entries as positions in `titles`, which lists the first side's first."""

    first: Indices
    second: Indices
    titles: Array
    by: str  # "names" or "ids"

    @property
    def shared(self) -> int:
        return int(np.count_nonzero(self.second <= self.first.max(initial=-1)))


def _path(name: str) -> str:
    return _PICTURE_SUFFIX.sub("", name.replace("\\", "/").removeprefix("./"))


def stem(name: str) -> str:
    return _path(name).rpartition("/")[2]


def _image_keys(first: list[str], second: list[str], sources: str) -> list[str]:
    """Images are named with or without folders and suffixes; use only what tells them apart."""
    names = first + second
    if set(first).issuperset(second) and any(map(_PICTURE_SUFFIX.search, second[:1])):
        return names
    keys = [stem(name) for name in names]
    sides = [slice(len(first)), slice(len(first), None)]
    finer: Callable[[str], str]
    for finer in (_path, str):
        if all(len(set(keys[side])) == len(keys[side]) for side in sides):
            break
        counts = [
            Counter(key for key, _ in set(zip(keys[side], names[side], strict=True)))
            for side in sides
        ]
        clashing = {key for count in counts for key, times in count.items() if times > 1}
        for key, name in zip(keys, names, strict=True):
            if (
                key in clashing
                and finer is _path
                and key == _path(name)
                and all(key in count for count in counts)
            ):
                others = sorted(
                    {n for k, n in zip(keys, names, strict=True) if k == key and _path(n) != key}
                )
                if len(others) > 1 and not (name in first and name in second):
                    raise BadFileError(
                        f"{sources}: the image {name!r} could be {others[0]!r} or {others[1]!r}"
                    )
        keys = [
            finer(name) if key in clashing else key for key, name in zip(keys, names, strict=True)
        ]
    return keys


def _as_text(values: Array) -> list[str]:
    return [str(value) for value in values.tolist()]


def join(first: Catalog, second: Catalog, sources: str, *, images: bool) -> Joined:
    """By names if both have them, else by ids. An id also matches a name such as 0042.jpg."""
    a: Any
    b: Any
    if first.names is not None and second.names is not None:
        a, b, by = first.names, second.names, "names"
    elif first.ids is not None and second.ids is not None and first.ids.dtype == second.ids.dtype:
        a, b, by = first.ids, second.ids, "ids"
    else:
        a, b, by = first.titles, second.titles, "ids"

    if a.dtype.kind == b.dtype.kind != "O":
        keys = np.concatenate([a, b])
    elif not images:
        keys = texts([name.strip() for name in _as_text(a) + _as_text(b)])
    else:
        named = _image_keys(_as_text(a), _as_text(b), sources)
        keys = texts(named if a.dtype == b.dtype else [key.lstrip("0") for key in named])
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
    return Joined(own, other, titles, by)
