"""Score and search partitioned Parquet. Each partition holds whole images, so its counts add up."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import pyarrow.parquet

from .._analysis import score as scoring
from .._analysis.checks import Contact, Overview, check_classes, no_shared_image, review
from .._analysis.duplicates import find_duplicates
from .._analysis.findings import MOST_LISTED, Findings, Ranked, Table, by_title, ranked
from .._analysis.joining import Joined, join
from .._analysis.pairing import NOTHING, ImageSize, Pairing, check_iou
from .._arrays.inputs import as_count
from .._files.reading import PathLike
from .._files.writing import TABLE_SUFFIXES, check_output, to_arrow, write_tables
from .._formulas.catalog import FormulaLike, as_box_loss
from .._wording import check_choice
from .parts import Part, class_sums, first_rows, part_of
from .shuffling import shuffled, table_of
from .survey import Dataset, Share, survey

Layouts = str | Sequence[str | None] | None
Plans = Sequence[tuple[Dataset, list[Share]]]


@dataclass
class _Analysis:
    title: str
    tables: Sequence[str]  # the default first
    analyse: Callable[[Pairing], Findings]
    conclude: Callable[[Sequence[Part], Table], tuple[dict[str, Any], Ranked]]
    min_scores: tuple[float | None, float | None]
    ignore_classes: bool = False
    image_size: ImageSize = None


def _wholes(datasets: Sequence[Dataset]) -> list[Overview]:
    return [*(dataset.whole for dataset in datasets), Overview.of(NOTHING)][:2]


def _run_partition(
    frame: Any,
    job: tuple[Sequence[Dataset], _Analysis, Mapping[str, int], str],
    scratch: Path | None,
) -> Part:
    datasets, analysis, limits, table = job
    tables = [*(table_of(frame, side, dataset) for side, dataset in enumerate(datasets)), NOTHING]
    pairing = Pairing(
        *tables[:2],
        ignore_classes=analysis.ignore_classes,
        image_size=analysis.image_size,
        min_scores=analysis.min_scores,
        wholes=_wholes(datasets),
    )
    findings = analysis.analyse(pairing)
    if scratch is not None:
        pyarrow.parquet.write_table(to_arrow(findings.table(table)), scratch)
    return part_of(findings, pairing, limits)


def _part_file(scratch: Path, number: int) -> Path:
    return scratch / f"{number}.parquet"


def _run_partitions(
    plans: Plans,
    size: int,
    settings: tuple[_Analysis, Mapping[str, int], str],
    scratch: Path | None,
) -> Sequence[Part]:
    job = dask.delayed(([dataset for dataset, _ in plans], *settings), traverse=False)
    tasks = [
        dask.delayed(_run_partition)(frame, job, scratch and _part_file(scratch, number))
        for number, frame in enumerate(shuffled(plans, size))
    ]
    return list(dask.compute(*tasks))


def _survey_all(paths: Sequence[PathLike], layout: Layouts, size: int) -> Plans:
    layouts = [layout] * len(paths) if layout is None or isinstance(layout, str) else layout
    if len(layouts) != len(paths):
        raise ValueError(f"layout must be one text, or a list of {len(paths)}; got {layout!r}")
    return [survey(path, own, max(size // 2, 1)) for path, own in zip(paths, layouts, strict=True)]


def _check_early(first: Overview, second: Overview, ignore_classes: bool) -> Joined | None:
    """Refuse before the shuffle what can be. Returns the joined classes, unless ignored."""
    sources, both = f"{first.source} and {second.source}", first.boxes and second.boxes
    a, b = first.images, second.images
    if both and a.known != b.known and max(a.size, b.size) > 1:
        raise no_shared_image(first, second)
    if ignore_classes or not both:
        return None
    classes = join(first.labels, second.labels, sources, images=False)
    check_classes(first, second, classes)
    return classes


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


def _merged(
    analysis: _Analysis,
    parts: Sequence[Part],
    limits: Mapping[str, int],
    sources: Sequence[str],
    notes: list[str],
) -> Findings:
    heads = {name: [part.heads[name] for part in parts] for name in limits}
    totals, classes = analysis.conclude(parts, class_sums(parts))
    tables = {"classes": lambda: classes}
    tables |= {name: first_rows(heads[name], limit) for name, limit in limits.items()}
    summary = parts[0].summary | totals
    summary |= {name: sum(part.summary[name] for part in parts) for name in ("images", "inverted")}
    summary["notes"] = notes + summary["notes"]
    abridged = [name for name in heads if sum(head.total for head in heads[name]) > limits[name]]
    findings = Findings(analysis.title, summary, sources, tables, abridged=abridged)
    summary["inverted_places"] = findings.table("inverted", MOST_LISTED)["place"].tolist()
    return findings


def _run(
    analysis: _Analysis,
    paths: Sequence[PathLike],
    layout: Layouts,
    output: PathLike | None,
    table: str,
    worst: int,
    partition_size: int,
) -> Findings:
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"expected the path of Parquet data, not a {type(path).__name__}")
    table, size = (
        check_choice("table", table, analysis.tables),
        as_count(partition_size, "partition_size"),
    )
    limits = {name: as_count(worst, "worst") for name in analysis.tables if name != "classes"}
    limits["inverted"] = max(worst, MOST_LISTED)
    target = None if output is None else check_output(output, TABLE_SUFFIXES, paths)

    plans = _survey_all(paths, layout, size)
    first, second = wholes = _wholes([dataset for dataset, _ in plans])
    classes = _check_early(first, second, analysis.ignore_classes)
    with _scratch_beside(None if table == "classes" else target) as scratch:
        parts = _run_partitions(plans, size, (analysis, limits, table), scratch)
        if len({part.normalized for part in parts}) > 1:
            # Some image has no size, so no box can be in pixels. Only the join could show that.
            plans = [(dataset.without_sizes(), shares) for dataset, shares in plans]
            parts = _run_partitions(plans, size, (analysis, limits, table), scratch)
        contact = Contact.of_all([part.contact for part in parts])
        notes = review(wholes, contact, classes, analysis.min_scores)
        sources = [dataset.whole.source for dataset, _ in plans]
        findings = _merged(analysis, parts, limits, sources, notes)
        if target is not None and scratch is not None:
            files = [_part_file(scratch, number) for number in range(len(parts))]
            filled = [
                file for file, part in zip(files, parts, strict=True) if part.heads[table].total
            ]
            write_tables(map(pyarrow.parquet.read_table, filled or files[:1]), target)
        elif target is not None:
            findings.write(table, target)
    return findings


def score(
    truth: PathLike,
    pred: PathLike,
    *,
    iou: float = 0.5,
    loss: FormulaLike = "giou",
    miss_loss: float = 1.0,
    min_score: float | None = None,
    ignore_classes: bool = False,
    image_size: ImageSize = None,
    layout: Layouts = None,
    output: PathLike | None = None,
    table: str = "boxes",
    worst: int = 100,
    partition_size: int = 500_000,
) -> Findings:
    """`boxloss.score` over Parquet files or folders that every worker can read.

    The summary and the class table are whole. The other tables hold their `worst` first rows.

    Other Parameters
    ----------------
    layout : str, or a list with one for each dataset, optional
        As in `read_boxes`.
    output, table : optional
        Write the whole of one table to a .parquet or .csv file, in a folder that workers can
        write to. Its rows are ranked within each partition.
    partition_size : int
        Boxes in a partition.
    """
    formula = as_box_loss(loss)
    check_iou(iou)
    scoring.check_miss_loss(miss_loss)
    analysis = _Analysis(
        "score",
        ("boxes", "matches", "images", "classes", "inverted"),
        lambda pairing: scoring.score_pairing(pairing, iou, formula, miss_loss, threads=1),
        lambda _, sums: (scoring.summarise(sums), scoring.class_table(sums, miss_loss)),
        (None, min_score),
        ignore_classes,
        image_size,
    )
    return _run(analysis, (truth, pred), layout, output, table, worst, partition_size)


def duplicates(
    source: PathLike,
    *,
    iou: float = 0.9,
    min_score: float | None = None,
    layout: Layouts = None,
    output: PathLike | None = None,
    table: str = "pairs",
    worst: int = 100,
    partition_size: int = 500_000,
) -> Findings:
    """`boxloss.duplicates` over a Parquet file or folder. The other options are as in `score`."""
    check_iou(iou)

    def conclude(parts: Sequence[Part], sums: Table) -> tuple[dict[str, Any], Ranked]:
        counts = ("pairs", "same_class", "cross_class", "boxes")
        summary = {name: sum(part.summary[name] for part in parts) for name in counts}
        return summary, ranked(sums, sums["pairs"], by_title(sums["label"]))

    analysis = _Analysis(
        "duplicates",
        ("pairs", "same_class", "cross_class", "images", "classes", "inverted"),
        lambda pairing: find_duplicates(pairing, iou, threads=1),
        conclude,
        (min_score, None),
    )
    return _run(analysis, (source,), layout, output, table, worst, partition_size)
