"""What `score`, `compare` and `duplicates` return."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._arrays.inputs import Array, Indices
from .._files.reading import PathLike
from .._files.writing import TABLE_SUFFIXES, check_output, to_arrow, write_tables
from .._wording import check_choice
from .pairing import Pairing
from .sides import Side, inverted_rows

Table = dict[str, Array]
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
                if len(tied) <= room or key.dtype.kind == "O":
                    break
                values = key[tied]
                cut = np.partition(values, -room)[-room]
                chosen, tied = [*chosen, tied[values > cut]], tied[values == cut]
            rows = np.sort(np.concatenate([*chosen, tied]))
        order: Indices = np.lexsort([_descending(key[rows]) for key in reversed(self.keys)])
        return rows[order[:limit]]


def _descending(key: Array) -> Array:
    return key.astype(str) if key.dtype.kind == "O" else -key  # names break ties from A to Z


def ranked(table: Table, *keys: Array) -> Ranked:
    return Ranked(lambda rows: {name: column[rows] for name, column in table.items()}, keys)


def by_title(titles: Array) -> Array:
    """A key that puts names and ids in ascending order."""
    return titles if titles.dtype.kind == "O" else -titles


class Layer(NamedTuple):
    """Boxes to draw in one colour."""

    title: str
    colour: str  # a class of the report's style sheet
    side: Side
    rows: Indices


@dataclass(eq=False, repr=False)
class Findings(Mapping[str, Table]):
    """A summary, and tables by name, worst row first. A table is a dict of NumPy columns.

    Attributes
    ----------
    summary : dict
        Plain numbers and text, as `--json` prints them.
    """

    title: str
    summary: dict[str, Any]
    sources: Sequence[str]
    tables: dict[str, Callable[[], Ranked]]
    class_sums: Table = field(default_factory=dict)  # these add up across partitions
    abridged: Collection[str] = ()  # tables of which a cluster sent only the first rows
    # For reports.
    pairing: Pairing | None = None
    distributions: dict[str, Callable[[], Array]] = field(default_factory=dict)
    layers: Callable[[], list[Layer]] = list

    def table(self, name: str, limit: int | None = None) -> Table:
        """The named table, or its first `limit` rows."""
        rows = self.tables[check_choice("the table", name, self.tables)]()
        return rows.build(rows.order(limit))

    def write(self, name: str, path: PathLike) -> None:
        """Save a table as CSV or Parquet."""
        if name in self.abridged:
            raise ValueError(
                f"only the first rows of {name!r} came back from the cluster: "
                f"to write them all, run again with output=path and table={name!r}"
            )
        check_output(path, TABLE_SUFFIXES, self.sources)
        write_tables([to_arrow(self.table(name))], path)

    def report(self, path: PathLike, images: PathLike | None = None) -> None:
        """Save one self-contained HTML page. `images` is the folder of the pictures."""
        from .._report.page import write_report

        write_report(self, check_output(path, (".html", ".htm"), self.sources), images)

    def __getitem__(self, name: str) -> Table:
        if name not in self.tables:
            raise KeyError(name)
        return self.table(name)

    def __contains__(self, name: object) -> bool:
        return name in self.tables

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"<Findings of {self.title}, with the tables {', '.join(self)}>"


def inverted_boxes(*sides: Side) -> tuple[dict[str, Any], Callable[[], Ranked]]:
    """The summary's entries about them, and their table, in the order of the files."""
    found = [side.rows(inverted_rows(side.xyxy)) for side in sides]
    owners, rows = np.arange(len(sides)).repeat(list(map(len, found))), np.concatenate(found)
    numbers = [side.table.rows_of(own) for side, own in zip(sides, found, strict=True)]

    def build(chosen: Indices) -> Table:
        boxes = zip(owners[chosen].tolist(), rows[chosen].tolist(), strict=True)
        return {"place": np.array([sides[owner].table.place(row) for owner, row in boxes], object)}

    table = Ranked(build, (-owners, -np.concatenate(numbers)))
    places = build(table.order(MOST_LISTED))["place"].tolist()
    return {"inverted": len(rows), "inverted_places": places}, lambda: table


def tally(codes: Array, size: int, weights: Array | None = None) -> Array:
    sums = np.bincount(codes, weights, size)
    return sums if weights is None else sums.astype(np.float64)


def ratio(part: Any, whole: Any) -> Array:
    """NaN, an empty cell, where there is nothing to divide by."""
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def plain_number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
