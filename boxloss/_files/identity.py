"""Which images of two lists are the same ones. The join, picture sizes and reports all ask here.

Images are named with or without folders and suffixes. So names are compared by their coarsest
key first, and finer keys count only among the images that it does not tell apart.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .._types import Array, Indices
from .catalog import as_texts, combinations, distinct, texts
from .pictures import without_suffix

Keys = tuple[Array, Array]  # one for each entry of the first list, and of the second


class Partners(NamedTuple):
    of_second: Indices  # each entry's position in the first list, or -1
    doubtful: tuple[Indices, Indices]  # entries of each list that no key could tell apart

    @property
    def paired(self) -> int:
        return int(np.count_nonzero(self.of_second >= 0))


def pair_up(keys: Iterable[Keys], first_size: int, second_size: int) -> Partners:
    """Pair the entries with equal keys. Each further key splits the groups that are left."""
    partners = np.full(second_size, -1)
    left = np.arange(first_size + second_size)
    groups = coarsest = None
    for first, second in keys:
        if first.dtype != second.dtype:
            first, second = as_texts(first), as_texts(second)
        every = np.concatenate([first, second])
        coded = distinct(every if groups is None else every[left])
        if groups is None and np.array_equal(coded.codes[:first_size], left[:first_size]):
            # As usual, the first list's keys are distinct. Then so are its codes its positions.
            found = coded.codes[first_size:]
            if np.bincount(found, minlength=1)[:first_size].max(initial=0) <= 1:
                return Partners(np.where(found < first_size, found, -1), (left[:0], left[:0]))
        groups = coded.codes if groups is None else combinations([distinct(groups), coded])[0]
        coarsest = groups if coarsest is None else coarsest
        in_first = left < first_size
        count1, count2 = (
            np.bincount(groups[side], None, len(left)) for side in (in_first, ~in_first)
        )
        owner = np.zeros(len(left), np.intp)
        owner[groups[in_first]] = left[in_first]
        paired = ((count1 == 1) & (count2 == 1))[groups]
        partners[left[paired & ~in_first] - first_size] = owner[groups[paired & ~in_first]]
        contested = ((count1 > 0) & (count2 > 0))[groups] & ~paired
        left, groups = left[contested], groups[contested]
        if not len(left):
            break
    assert coarsest is not None, "there must be at least one key"
    return Partners(partners, _doubtful(coarsest, partners, first_size))


def _doubtful(groups: Indices, partners: Indices, first_size: int) -> tuple[Indices, Indices]:
    """The first group that both lists have entries in, and in which nothing was paired."""
    first, second = groups[:first_size], groups[first_size:]
    open_groups = np.zeros(len(groups), bool)
    open_groups[first] = True
    open_groups[second[partners >= 0]] = False
    group = next(iter(second[open_groups[second]]), -1)
    return np.flatnonzero(first == group), np.flatnonzero(second == group)


def split_paths(names: Array) -> tuple[list[str], list[str]]:
    """The folder and the file name of each."""
    # macOS stores an accent apart from its letter.
    parts = [normalize("NFC", name).replace("\\", "/").rpartition("/") for name in names.tolist()]
    return [part[0] for part in parts], [part[2] for part in parts]


def folder_names(folders: Iterable[str]) -> dict[str, list[str]]:
    return {
        folder: [without_suffix(part) for part in folder.split("/") if part not in ("", ".", "..")]
        for folder in set(folders)
    }


def _folder_keys(first: list[str], second: list[str]) -> Keys | None:
    """The folders that both lists use, where they tell images apart. None if there are none."""
    sides = folder_names(first), folder_names(second)
    used = [set().union(*side.values()) for side in sides]
    on_all = [own.intersection(*side.values()) for own, side in zip(used, sides, strict=True)]
    shared = (used[0] & used[1]) - (on_all[0] & on_all[1])
    if not shared:
        return None

    def keys(folders: list[str], side: dict[str, list[str]], everywhere: set[str]) -> Array:
        known = {
            folder: "/".join(
                [part for part in parts if part in shared]
                or [part for part in parts if part not in everywhere]
            )
            for folder, parts in side.items()
        }
        return texts([known[folder] for folder in folders])

    return keys(first, sides[0], on_all[0]), keys(second, sides[1], on_all[1])


def together(*parts: Keys) -> Keys:
    """One key from several."""
    columns = [
        distinct(np.concatenate(part if part[0].dtype == part[1].dtype else [*map(as_texts, part)]))
        for part in parts
    ]
    codes, size = combinations(columns)[0], len(parts[0][0])
    return codes[:size], codes[size:]


def name_keys(
    first: Array,
    second: Array,
    *,
    numbered: bool = False,
    by_folder: bool = True,
    also: Sequence[Keys] = (),
) -> Iterator[Keys]:
    """The keys for two lists of paths, coarsest first.

    If one list is `numbered`, 42 is the same as 0042.jpg. The keys in `also` always count.
    """
    if not also and set(first.tolist()).issuperset(second.tolist()):
        yield first, second
        return
    (folders1, files1), (folders2, files2) = split_paths(first), split_paths(second)
    stems = [list(map(without_suffix, files)) for files in (files1, files2)]
    coarse = [[stem.lstrip("0") for stem in side] for side in stems] if numbered else stems
    folders = _folder_keys(folders1, folders2) if by_folder else None
    yield together((texts(coarse[0]), texts(coarse[1])), *filter(None, [folders]), *also)
    yield texts(stems[0]), texts(stems[1])
    yield texts(files1), texts(files2)
    yield first, second


def find_pictures(names: Array, pictures: Sequence[str]) -> Indices:
    """For each image name or id, the position of its file in `pictures`, or -1."""
    keys = name_keys(texts(pictures), as_texts(names), numbered=names.dtype.kind != "O")
    return pair_up(keys, len(pictures), len(names)).of_second
