"""`score`, `compare`, `audit` and `duplicates` over Parquet that every worker can read."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._analysis.audit import Audit
from .._analysis.compare import CompareOptions, Comparison
from .._analysis.duplicates import DuplicateOptions, Duplicates
from .._analysis.requests import OpenJob, run_comparison
from .._analysis.score import ScoreOptions, Scoring
from .._analysis.steps import Result
from .._api.findings import Findings
from .._api.sources import split_options
from .._arrays.inputs import as_count
from .._files.raw import PathLike
from .._files.writing import TABLE_SUFFIXES, check_output
from .._join.outline import JoinOptions
from .._wording import check_choice, option
from .jobs import ClusterJob, Output
from .survey import survey

_Options = TypeVar("_Options")


def _take(kind: type[_Options], options: dict[str, Any]) -> _Options:
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: options.pop(name) for name in names if name in options})


def _for_each(paths: Sequence[PathLike], reading: dict[str, Any]) -> list[dict[str, Any]]:
    """An option may be a list with a value for each dataset."""
    each: list[dict[str, Any]] = [{} for _ in paths]
    for name, value in reading.items():
        several = (
            isinstance(value, list | tuple) if name != "names" else isinstance(value, PerDataset)
        )
        if several and len(value) != len(paths):
            raise ValueError(f"{name} must be one value, or a list of {len(paths)}; got {value!r}")
        for at, own in enumerate(each):
            own[name] = value[at] if several else value
    return each


class PerDataset(tuple[Any, ...]):
    """One value of an option for each dataset. A plain list of names would be the names."""


def _run(
    work: Callable[[OpenJob, JoinOptions], Result],
    tables: Sequence[str],
    paths: Sequence[PathLike],
    *,
    output: PathLike | None = None,
    table: str | None = None,
    worst: int = 100,
    partition_size: int = 500_000,
    **options: Any,
) -> Findings:
    table, size = (
        check_choice("table", table or tables[0], tables),
        as_count(partition_size, "partition_size"),
    )
    worst, (reading, joining) = as_count(worst, "worst"), split_options(options)
    datasets = [
        survey(path, own, max(size // 2, 1))
        for path, own in zip(paths, _for_each(paths, reading), strict=True)
    ]
    inputs = [path for dataset in datasets for path in dataset.outline.facts.inputs]
    target = None if output is None else check_output(output, TABLE_SUFFIXES, inputs)

    def open_job(positions: Sequence[int], joining: JoinOptions) -> ClusterJob:
        return ClusterJob(
            [datasets[at] for at in positions], joining, size, Output(worst, table, target)
        )

    result = work(open_job, joining)
    findings = Findings(result)
    if target is not None and table not in result.abridged:
        findings.write(table, target)
    return findings


def score(truth: PathLike, pred: PathLike, **options: Any) -> Findings:
    """`boxloss.score` over Parquet files or folders, with the same options and figures.

    The tables with a row for each box or image hold only their first rows.

    Other Parameters
    ----------------
    layout : str, or a list with one for each dataset, optional
    output, table : optional
        Write the whole of one table to a .parquet or .csv file, in a folder that workers can
        write to. Its rows are ranked within each partition.
    worst : int
        How many rows come back; 100 by default.
    partition_size : int
        Boxes in a partition; 500,000 by default.
    """
    if options.get("device", "cpu") != "cpu":
        raise ValueError(f"{option('device')} does not go with a cluster")
    chosen = _take(ScoreOptions, options)

    def work(open_job: OpenJob, joining: JoinOptions) -> Result:
        job = open_job((0, 1), joining)
        return job.run(Scoring(chosen, job.context, job.threads))

    return _run(work, Scoring.table_names, (truth, pred), **options)


def compare(a: PathLike, b: PathLike, *, truth: PathLike | None = None, **options: Any) -> Findings:
    """`boxloss.compare` over Parquet files or folders. The other options are as in `score`."""
    chosen = _take(CompareOptions, options)
    scoring = chosen.for_truth(
        options.pop("protocol", "auto"), options.pop("max_detections", "auto")
    )

    def work(open_job: OpenJob, joining: JoinOptions) -> Result:
        return run_comparison(open_job, joining, chosen, None if truth is None else scoring)

    if truth is None:
        return _run(work, Comparison.table_names, (a, b), **options)
    return _run(work, (*Comparison.table_names, "objects"), (a, b, truth), **options)


def audit(truth: PathLike, pred: PathLike, **options: Any) -> Findings:
    """`boxloss.audit` over Parquet files or folders. The other options are as in `score`."""

    def work(open_job: OpenJob, joining: JoinOptions) -> Result:
        job = open_job((0, 1), joining)
        return job.run(Audit(job.context, job.threads))

    return _run(work, Audit.table_names, (truth, pred), **options)


def duplicates(source: PathLike, **options: Any) -> Findings:
    """`boxloss.duplicates` over a Parquet file or folder. The other options are as in `score`."""
    analysis = Duplicates(_take(DuplicateOptions, options), threads=1)
    return _run(
        lambda open_job, joining: open_job((0,), joining).run(analysis),
        Duplicates.table_names,
        (source,),
        **options,
    )
