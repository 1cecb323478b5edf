"""Turn group ids of any kind into small numbers that both sets of boxes share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._lazy import cached_property
from .._native import groups as native
from .._types import Array, Indices
from .faults import check_values
from .inputs import as_array, check_length

_FROM_ZERO = np.zeros(1, np.intp)


class Partition(NamedTuple):
    """Group g holds `counts[g]` rows from position `starts[g]` of `order`, in input order."""

    order: Indices | None  # None if the rows of each group already stand together
    starts: Indices
    counts: Indices

    def rows(self, group: int) -> Indices:
        start, stop = self.starts[group], self.starts[group] + self.counts[group]
        return np.arange(start, stop) if self.order is None else self.order[start:stop].copy()

    def first_rows(self, counts: Indices) -> Indices:
        """The first `counts[g]` rows of each group g, one group after another."""
        shifts = self.starts - (counts.cumsum() - counts)
        places: Indices = np.arange(counts.sum()) + shifts.repeat(counts)
        return places if self.order is None else self.order[places]


def whole(length: int) -> Partition:
    return Partition(None, _FROM_ZERO, np.array([length], np.intp))


class Membership:
    """The group of each row. Real data comes in runs of one id, so runs are what is numbered."""

    def __init__(self, numbers: Indices, groups: int, run_lengths: Indices | None = None) -> None:
        self._numbers, self._run_lengths, self.groups = numbers, run_lengths, groups

    @cached_property
    def numbers(self) -> Indices:
        runs = self._run_lengths
        return self._numbers if runs is None else np.repeat(self._numbers, runs)

    @cached_property
    def partition(self) -> Partition:
        runs = self._run_lengths
        if runs is not None:
            starts, counts = np.zeros((2, self.groups), np.intp)
            starts[self._numbers], counts[self._numbers] = runs.cumsum() - runs, runs
            if np.count_nonzero(counts) == len(runs):  # no id has a second run
                return Partition(None, starts, counts)
        return Partition(*native.sort_by_number(self.numbers, self.groups))

    def subset(self, rows: Any) -> "Membership":
        return Membership(self.numbers[rows], self.groups)

    def among(self, chosen: Array) -> Partition:
        """Of the rows that are marked, by their own numbers."""
        rows = chosen.nonzero()[0]
        order, starts, counts = self.subset(rows).partition
        return Partition(rows[order], starts, counts)


def one_group(length: int) -> Membership:
    runs = np.array([length] if length else [], np.intp)
    return Membership(np.zeros(len(runs), np.intp), 1, runs)


def id_columns(groups: Any, name: str, length: int) -> list[Array]:
    several = isinstance(groups, tuple) and len(groups) > 0 and not np.isscalar(groups[0])
    parts = {f"{name}[{i}]": part for i, part in enumerate(groups)} if several else {name: groups}
    return [_as_ids(part, label, length) for label, part in parts.items()]


def _exact(value: Any) -> Any:
    is_whole = (
        isinstance(value, float | np.floating) and abs(float(value)) <= 2**53 and value % 1 == 0
    )
    return int(value) if is_whole or isinstance(value, np.integer) else value


def _as_ids(part: Any, name: str, length: int) -> Array:
    listed = isinstance(part, list | tuple) and len(part) > 0
    if hasattr(part, "filled") and part.mask.any():
        check_values(np.asarray(part), name, ~part.mask, "given, not masked")
    ids = None if listed and isinstance(part[0], str) else as_array(part, name)
    # NumPy would turn a mixed list into strings, and integers past 2^63 into floats.
    if ids is None or (listed and ids.ndim == 1 and ids.dtype.kind in "Uf"):
        ids = np.fromiter(part if ids is None else map(_exact, part), object, len(part))
    if hasattr(ids.dtype, "na_object"):  # a missing string compares equal to its neighbours
        ids = ids.astype(object)
    if ids.ndim == 2 and len(ids) == length:
        raise ValueError(f"{name} has shape {ids.shape}; pass several ids as a tuple of arrays")
    check_length(ids, name, length)
    if ids.dtype.kind == "f":  # as np.loadtxt gives them
        exact = (np.floor(ids) == ids) & (np.abs(ids) <= np.float64(2.0**53))
        check_values(ids, name, exact, "an integer or a string")
        return ids.astype(np.int64)
    if ids.dtype.kind not in "biuSUTO":
        raise TypeError(f"{name} must hold integers or strings, not {ids.dtype}")
    return ids


def _run_starts(columns: list[Array]) -> Indices | None:
    """Where any id differs from the row before. None if the runs are too short to help."""

    def changes(length: int | None) -> Array:
        first, *rest = (ids[:length] for ids in columns)
        changed = np.ones(len(first), bool)
        np.not_equal(first[1:], first[:-1], out=changed[1:])
        for ids in rest:
            changed[1:] |= ids[1:] != ids[:-1]
        return changed

    try:
        return None if np.count_nonzero(changes(1024)) > 768 else np.flatnonzero(changes(None))
    except (TypeError, ValueError):  # ids that cannot be compared; numbering names them
        return None


def _compact(numbers: Array, count: int) -> tuple[Indices, int]:
    """Renumber if most numbers below `count` are unused."""
    if count <= len(numbers) + 1024:
        return numbers, count
    if count > min(8 * len(numbers), 2**31 - 1):
        return native.number_fixed_width(numbers)
    places = np.zeros(count, np.int32)  # small enough for a table, which beats hashing
    places[numbers] = 1
    places.cumsum(dtype=np.int32, out=places)
    return np.subtract(places[numbers], 1, dtype=np.intp), int(places[-1])


def _number_objects(sides: list[Array], names: Sequence[str]) -> tuple[Indices, int]:
    kinds = (str, bytes, int, np.integer)
    try:
        numbers, distinct = native.number_objects(np.concatenate(sides, dtype=object).tolist())
    except TypeError:  # unhashable
        distinct = [None]
    if not all(isinstance(value, kinds) for value in distinct):
        for ids, name in zip(sides, names, strict=True):
            good = np.array([isinstance(value, kinds) for value in ids], bool)
            check_values(ids, name, good, "an integer or a string")
    return numbers, len(distinct)


def _number_column(sides: list[Array], names: Sequence[str]) -> tuple[Indices, int]:
    """Numbers for the ids of all sides, one after the other."""
    filled = [ids for ids in sides if len(ids)]
    if not filled:
        return np.empty(0, np.intp), 0
    kinds = {
        "str" if isinstance(ids[0], str) else "bytes" if isinstance(ids[0], bytes) else "integer"
        for ids in filled
    }
    dtype = np.result_type(*(object if ids.dtype.kind == "T" else ids.dtype for ids in filled))
    numbered = _number_objects(sides, names) if dtype.kind in "Of" else None
    if len(kinds) > 1:
        raise TypeError(
            f"{' and '.join(names)} hold {' and '.join(sorted(kinds))} ids, which are never equal"
        )
    if numbered is not None:
        return numbered
    if dtype.kind in "SU":
        return native.number_fixed_width(np.concatenate(filled))
    ids = np.concatenate(filled, dtype=np.intp, casting="unsafe")  # uint64 wraps, one to one
    lowest, highest = int(ids.min()), int(ids.max())
    if lowest:
        ids -= lowest
    return _compact(ids, highest - lowest + 1)


def number_groups(**sides: list[Array]) -> list[Membership]:
    """One membership for each side's id columns. Rows with equal ids get equal numbers."""
    names, tables = list(sides), list(sides.values())
    if len({len(columns) for columns in tables}) > 1:
        raise ValueError(f"{' and '.join(names)} must have the same number of id arrays")
    starts = [_run_starts(columns) for columns in tables]
    heads = [
        columns if at is None else [ids[at] for ids in columns]
        for columns, at in zip(tables, starts, strict=True)
    ]
    try:
        numbered = [_number_column(list(column), names) for column in zip(*heads, strict=True)]
    except ValueError:
        for column in zip(*tables, strict=True):  # again on whole columns, to name the right row
            _number_column(list(column), names)
        raise
    numbers, count = numbered[0]
    for more, kinds in numbered[1:]:
        numbers *= kinds
        numbers += more
        numbers, count = _compact(numbers, count * kinds)

    memberships = []
    for columns, at, head in zip(tables, starts, heads, strict=True):
        own, numbers = numbers[: len(head[0])], numbers[len(head[0]) :]
        runs = None if at is None else np.append(at[1:], len(columns[0]))[: len(at)] - at
        memberships.append(Membership(own, count, runs))
    return memberships


def pair_groups(
    groups1: Any, groups2: Any, length1: int, length2: int | None
) -> tuple[Membership, Membership]:
    """The memberships of two sets, or of one set twice if `length2` is None."""
    if length2 is None:
        if groups2 is not None:
            raise ValueError("groups2 was given without boxes2")
        if groups1 is None:
            return (one_group(length1),) * 2
        return (number_groups(groups1=id_columns(groups1, "groups1", length1))[0],) * 2
    if groups1 is None and groups2 is None:
        return one_group(length1), one_group(length2)
    if groups1 is None or groups2 is None:
        raise ValueError("pass both groups1 and groups2, or neither")
    first, second = number_groups(
        groups1=id_columns(groups1, "groups1", length1),
        groups2=id_columns(groups2, "groups2", length2),
    )
    return first, second
