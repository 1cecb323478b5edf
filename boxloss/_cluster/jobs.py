"""Run the steps of any analysis on every partition, and put their results together."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np
import pyarrow.parquet

from .._analysis.steps import Analysis, Details, Result, conclude
from .._analysis.tables import MOST_LISTED, Ranked, Table, only, ranked, stacked
from .._files.writing import to_arrow, write_tables
from .._join.join import join
from .._join.outline import NOTHING, JoinOptions, Outline
from .._join.pairing import Context
from .._machine import default_threads
from .._types import Array
from .shuffling import Partition, shuffled
from .survey import Dataset

_TASKS_FOR_A_THREAD = 3


class Output(NamedTuple):
    """What comes back of the tables that have a row for each box or image."""

    worst: int
    table: str | None = None  # the one to write whole
    path: Path | None = None


class _Head(NamedTuple):
    """The first rows of a table, with their sort keys."""

    table: Table
    keys: dict[int, Array]
    total: int  # rows in the whole table


class _Described(NamedTuple):
    sums: Mapping[str, Array]
    pooled: Mapping[str, Array]
    heads: Mapping[str, _Head]


def _cluster_threads() -> int:
    try:
        return max(sum(distributed.get_client().nthreads().values()), 1)
    except ValueError:  # there is no client, so Dask's own threads do the work
        return default_threads()


def _limit(name: str, worst: int) -> int:
    return max(worst, MOST_LISTED) if name == "inverted" else worst


def _partial(frame: Any, task: tuple[Partition, Analysis]) -> Any:
    partition, analysis = task
    return analysis.partial(analysis.examine(partition.pairing(frame)))


def _describe(frame: Any, task: tuple[Partition, Analysis, Any, Output]) -> _Described:
    partition, analysis, shared, output = task
    details = analysis.describe(analysis.examine(partition.pairing(frame)), shared)
    heads = {}
    for name, make in details.tables.items():
        rows = make()
        order = rows.order(_limit(name, output.worst))
        heads[name] = _Head(
            rows.build(order), dict(enumerate(key[order] for key in rows.keys)), len(rows.keys[0])
        )
        if name == output.table and output.path is not None:
            pyarrow.parquet.write_table(to_arrow(rows.first()), output.path)
    return _Described(details.sums, {name: make() for name, make in details.pooled.items()}, heads)


def _first_rows(heads: Sequence[_Head], limit: int) -> Callable[[], Ranked]:
    table, keys = stacked([head.table for head in heads]), stacked([head.keys for head in heads])
    order = ranked(table, *keys.values()).order(limit)
    return partial(ranked, only(table, order), *(key[order] for key in keys.values()))


def _combined(parts: Sequence[_Described], worst: int) -> Details:
    first = parts[0]
    return Details(
        {name: np.sum([part.sums[name] for part in parts], axis=0) for name in first.sums},
        {
            name: _first_rows([part.heads[name] for part in parts], _limit(name, worst))
            for name in first.heads
        },
        {
            name: partial(np.concatenate, [part.pooled[name] for part in parts])
            for name in first.pooled
        },
    )


@contextmanager
def _scratch_beside(output: Path | None) -> Iterator[Path | None]:
    folder = output and Path(
        tempfile.mkdtemp(".part", f".{output.name[:100]}.", output.resolve().parent)
    )
    try:
        yield folder
    finally:
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)


class ClusterJob:
    threads: int | None = 1  # Dask's own settings decide how many cores are busy

    def __init__(
        self, datasets: Sequence[Dataset], options: JoinOptions, boxes_each: int, output: Output
    ) -> None:
        first, second, *_ = *(dataset.outline for dataset in datasets), Outline.of(NOTHING)
        self.context, self._output = (
            Context((first, second), join(first, second, options), options),
            output,
        )
        self._frames, self._partitions = shuffled(datasets, self.context.join, boxes_each)

    def _tasks(self, step: Callable[..., Any], settings: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [
            dask.delayed(step)(frame, dask.delayed((own, *more), traverse=False))
            for frame, own, more in zip(self._frames, self._partitions, settings, strict=True)
        ]

    def _merged(self, analysis: Analysis) -> tuple[Any, Any]:
        """The boxes are kept for a second pass: matching again costs less than storing a record."""
        self._frames = list(dask.persist(*self._frames))
        tasks = self._tasks(_partial, [(analysis,)] * len(self._frames))
        # Partials grow with the boxes, so workers hand them over a few at a time.
        wave = _TASKS_FOR_A_THREAD * _cluster_threads()
        starts = range(0, len(tasks), wave)
        return analysis.merge(
            [own for at in starts for own in dask.compute(*tasks[at : at + wave])]
        )

    def totals(self, analysis: Analysis) -> Any:
        return self._merged(analysis)[0]

    def run(self, analysis: Analysis) -> Result:
        totals = shared = None
        if type(analysis).partial is not Analysis.partial:
            totals, shared = self._merged(analysis)
        output = self._output
        with _scratch_beside(output.path) as scratch:
            files = [
                scratch and scratch / f"{number}.parquet" for number in range(len(self._frames))
            ]
            parts = dask.compute(
                *self._tasks(
                    _describe, [(analysis, shared, output._replace(path=file)) for file in files]
                )
            )
            result = conclude(analysis, self.context, totals, _combined(parts, output.worst))
            result.abridged = [
                name
                for name in parts[0].heads
                if sum(part.heads[name].total for part in parts) > _limit(name, output.worst)
            ]
            if output.path is not None and output.table in result.abridged:
                filled = [
                    file
                    for file, part in zip(files, parts, strict=True)
                    if part.heads[output.table].total
                ]
                write_tables(map(pyarrow.parquet.read_table, filled), output.path)
        return result
