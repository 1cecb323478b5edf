"""What a partition sends back, and how those parts make one result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._analysis.checks import Contact
from .._analysis.findings import Findings, Ranked, Table, ranked, tally
from .._analysis.pairing import Pairing
from .._arrays.inputs import Array
from .._files.table import distinct


class Head(NamedTuple):
    """The first rows of a table, with their sort keys."""

    table: Table
    keys: dict[int, Array]
    total: int  # rows in the whole table


class Part(NamedTuple):
    summary: dict[str, Any]
    class_sums: Table
    heads: dict[str, Head]
    contact: Contact
    normalized: bool


def part_of(findings: Findings, pairing: Pairing, limits: Mapping[str, int]) -> Part:
    heads = {}
    for name, limit in limits.items():
        rows = findings.tables[name]()
        order = rows.order(limit)
        keys = dict(enumerate(key[order] for key in rows.keys))
        heads[name] = Head(rows.build(order), keys, len(rows.keys[0]))
    return Part(findings.summary, findings.class_sums, heads, pairing.contact, pairing.normalized)


def _stacked(tables: Sequence[Mapping[Any, Array]]) -> dict[Any, Array]:
    def stack(columns: list[Array]) -> Array:
        masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
        return (np.ma.concatenate if masked else np.concatenate)(columns)

    tables = [table for table in tables if len(next(iter(table.values())))] or tables[:1]
    return {name: stack([table[name] for table in tables]) for name in tables[0]}


def class_sums(parts: Sequence[Part]) -> Table:
    stacked = _stacked([part.class_sums for part in parts])
    codes, labels = distinct(stacked.pop("label"))
    return {"label": labels} | {
        name: tally(codes, len(labels), column).astype(column.dtype)
        for name, column in stacked.items()
    }


def first_rows(heads: Sequence[Head], limit: int) -> Callable[[], Ranked]:
    table, keys = _stacked([head.table for head in heads]), _stacked([head.keys for head in heads])
    order = ranked(table, *keys.values()).order(limit)
    kept = {name: column[order] for name, column in table.items()}
    return lambda: ranked(kept, *(key[order] for key in keys.values()))
