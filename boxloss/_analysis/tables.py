"""Tables as dicts of columns, ranked and built only when they are asked for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._join.pairing import Pairing, Side
from .._types import Array, Indices

Table = dict[str, Array]
BINS = 40
MOST_NAMED = 5  # classes in a note
MOST_LISTED = 100  # inverted boxes in a summary; the table has them all


class Ranked(NamedTuple):
    """A table whose rows are made on demand. Rows with larger `keys`, the first foremost, lead."""

    build: Callable[[Indices], Table]
    keys: Sequence[Array]

    def order(self, limit: int | None) -> Indices:
        rows = np.arange(len(self.keys[0]))
        if limit:  # narrow down key by key, as most rows may tie on the first
            chosen, tied = [rows[:0]], rows
            for key in self.keys:
                room = limit - sum(map(len, chosen))
                if len(tied) <= room:
                    break
                values = key[tied]
                cut = np.partition(values, -room)[-room]
                chosen, tied = [*chosen, tied[values > cut]], tied[values == cut]
            rows = np.sort(np.concatenate([*chosen, tied]))
        order: Indices = np.lexsort([-key[rows] for key in reversed(self.keys)])
        return rows[order[:limit]]

    def first(self, limit: int | None = None) -> Table:
        return self.build(self.order(limit))


def ranked(table: Table, *keys: Array) -> Ranked:
    return Ranked(lambda rows: {name: column[rows] for name, column in table.items()}, keys)


def only(table: Table, chosen: Array) -> Table:
    return {name: column[chosen] for name, column in table.items()}


def stacked(tables: Sequence[Mapping[Any, Array]]) -> dict[Any, Array]:
    def stack(columns: list[Array]) -> Array:
        masked = any(type(column) is not np.ndarray for column in columns)
        return (np.ma.concatenate if masked else np.concatenate)(columns)

    tables = [table for table in tables if len(next(iter(table.values())))] or tables[:1]
    return {name: stack([table[name] for table in tables]) for name in tables[0]}


def by_image(pairing: Pairing, columns: Table, key: Array, chosen: Array | None = None) -> Ranked:
    """A row for each image, or each chosen one. Ties are in the join's order."""
    table = {"image": pairing.images, **columns}
    keys = key, -(np.arange(len(key)) + pairing.first_image)
    if chosen is None:
        return ranked(table, *keys)
    return ranked(only(table, chosen), *(own[chosen] for own in keys))


def inverted_table(*sides: Side) -> Ranked:
    """In the order of the sources."""
    found = [side.rows_of(side.inverted()) for side in sides]
    owners, rows = np.arange(len(sides)).repeat(list(map(len, found))), np.concatenate(found)

    def build(chosen: Indices) -> Table:
        boxes = zip(owners[chosen].tolist(), rows[chosen].tolist(), strict=True)
        return {"place": np.array([sides[owner].place(row) for owner, row in boxes], object)}

    return Ranked(build, (-owners, -rows))


def tally(codes: Array, size: int, weights: Array | None = None) -> Array:
    sums = np.bincount(codes, weights, size)
    return sums if weights is None else sums.astype(np.float64)


def ratio(part: Any, whole: Any) -> Array:
    """NaN, an empty cell, where there is nothing to divide by."""
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def plain_number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def histogram(values: Array) -> Array:
    """Counts in even bins from 0 to 1, as one row, so that partitions' rows can be added."""
    return tally(np.clip(values * BINS, 0, BINS - 1).astype(np.intp), BINS)[None]
