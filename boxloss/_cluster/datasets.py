"""Score and search partitioned Parquet. Each partition holds whole images, so its counts add up."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import pyarrow.parquet

from .._analysis import duplicates as duplicate_search
from .._analysis import score as scoring
from .._analysis.findings import MOST_LISTED, Findings, Ranked, Table, by_title, ranked, tally
from .._analysis.pairing import ImageSize, Pairing, check_iou
from .._arrays.inputs import Array, as_count
from .._files.reading import PathLike
from .._files.table import BadFileError, BoxTable, Catalog, distinct, unnamed
from .._files.writing import TABLE_SUFFIXES, check_output, to_arrow, write_tables
from .._formulas.catalog import FormulaLike, as_box_loss
from .._wording import check_choice
from .shuffling import Dataset, open_dataset, shuffled, table_of


class Part(NamedTuple):
    """What a partition sends back: sums, and the first rows of each table with their sort keys."""

    summary: dict[str, Any]
    class_sums: Table
    heads: dict[str, tuple[Table, list[Array]]]
    samples: list[BoxTable]  # a few boxes, with every class and one image, for the checks
    shared_images: int
    normalized: bool


def _sample(table: BoxTable) -> BoxTable:
    first = np.unique(table.labels.codes, return_index=True)[1]
    return BoxTable(
        table.source,
        table.xyxy[first],
        unnamed(len(first)),
        table.labels._replace(codes=table.labels.codes[first]),
        table.crowd[first],
    )


def _run_partition(
    frame: Any,
    datasets: Sequence[Dataset],
    analyse: Callable[..., Findings],
    worst: int,
    table: str,
    scratch: Path | None,
) -> Part:
    findings = analyse(*(table_of(frame, side, dataset) for side, dataset in enumerate(datasets)))
    if scratch is not None:
        pyarrow.parquet.write_table(to_arrow(findings.table(table)), scratch)
    heads = {}
    for name in findings.keys() - {"classes"}:
        rows = findings.tables[name]()
        order = rows.order(worst)
        heads[name] = rows.build(order), [key[order] for key in rows.keys]
    assert findings.pairing is not None
    pairing = findings.pairing
    samples = [_sample(side.table) for side in (pairing.first, pairing.second)]
    shared = pairing.images.shared if len(pairing.second.xyxy) else 0
    return Part(
        findings.summary,
        findings.class_sums,
        heads,
        samples,
        shared,
        pairing.normalized and any(s.count for s in samples),
    )


def _stacked(tables: Sequence[Table]) -> Table:
    def stack(columns: list[Array]) -> Array:
        masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
        return (np.ma.concatenate if masked else np.concatenate)(columns)

    tables = [table for table in tables if len(next(iter(table.values())))] or tables[:1]
    return {
        name: stack([table[name] for table in tables])
        for name in tables[0]
        if all(name in table for table in tables)
    }


def _added(tables: Sequence[Table]) -> Table:
    stacked = _stacked(tables)
    codes, labels = distinct(stacked.pop("label"))
    return {"label": labels} | {
        name: tally(codes, len(labels), column).astype(column.dtype)
        for name, column in stacked.items()
    }


def _best_of(parts: Sequence[Part], name: str, worst: int) -> Callable[[], Ranked]:
    table = _stacked([part.heads[name][0] for part in parts])
    keys = list(_stacked([dict(enumerate(part.heads[name][1])) for part in parts]).values())  # type: ignore[arg-type]
    order = ranked(table, *keys).order(worst)
    return lambda: ranked(
        {key: column[order] for key, column in table.items()}, *(key[order] for key in keys)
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


def _run(
    title: str,
    paths: Sequence[PathLike],
    analyse: Callable[..., Findings],
    conclude: Callable[[Sequence[Part], Table], tuple[dict[str, Any], Ranked]],
    tables: Sequence[str],
    *,
    layouts: Sequence[str | None] | None = None,
    output: PathLike | None = None,
    table: str | None = None,
    worst: int = 100,
    partition_size: int = 500_000,
) -> Findings:
    table, worst = check_choice("table", table or tables[0], tables), as_count(worst, "worst")
    target = None if output is None else check_output(output, TABLE_SUFFIXES, paths)
    size = as_count(partition_size, "partition_size")
    datasets = [
        open_dataset(path, layout, max(size // 2, 1))
        for path, layout in zip(paths, layouts or [None] * len(paths), strict=True)
    ]
    frames, shared = shuffled(datasets, size), dask.delayed(datasets, traverse=False)
    with _scratch_beside(None if table == "classes" else target) as scratch:
        files = [scratch and scratch / f"{number}.parquet" for number in range(len(frames))]
        task = dask.delayed(_run_partition)
        parts = dask.compute(
            *(
                task(frame, shared, analyse, worst, table, file)
                for frame, file in zip(frames, files, strict=True)
            )
        )
        summary, classes = conclude(parts, _added([part.class_sums for part in parts]))
        summary["images"] = sum(part.summary["images"] for part in parts)
        summary["inverted"] = sum(part.summary["inverted"] for part in parts)
        summary["inverted_places"] = [
            place for part in parts for place in part.summary["inverted_places"]
        ][:MOST_LISTED]
        merged = {"classes": lambda: classes} | {
            name: _best_of(parts, name, worst) for name in tables if name != "classes"
        }
        findings = Findings(
            title, {**parts[0].summary, **summary}, [d.source for d in datasets], merged
        )
        if target is not None and scratch is not None:
            filled = [
                file for file in files if pyarrow.parquet.read_metadata(file).num_rows
            ] or files[:1]
            write_tables(map(pyarrow.parquet.read_table, filled), target)
        elif target is not None:
            findings.write(table, target)
    return findings


def _all_classes(parts: Sequence[Part], side: int) -> BoxTable:
    """One box of every class of a dataset, so that the ordinary checks can run on it."""
    samples = [part.samples[side] for part in parts]
    first, xyxy = samples[0].labels, np.concatenate([sample.xyxy for sample in samples])
    per_box = {
        part: np.concatenate(
            [getattr(sample.labels, part)[sample.labels.codes] for sample in samples]
        )
        for part in ("ids", "names")
        if getattr(first, part) is not None
    }
    labels = unnamed(len(xyxy))
    if per_box:
        codes, _ = distinct(next(iter(per_box.values())))
        at = np.unique(codes, return_index=True)[1]
        entries = {part: values[at] for part, values in per_box.items()}
        labels = Catalog(codes, entries.get("ids"), entries.get("names"))
    one_image = Catalog(np.zeros(len(xyxy), np.intp), ids=np.zeros(1, np.int64))
    return BoxTable(samples[0].source, xyxy, one_image, labels, np.zeros(len(xyxy), bool))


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
    **options: Any,
) -> Findings:
    """`boxloss.score` over Parquet files or folders that every worker can read.

    The summary and the class table are whole. The other tables hold their `worst` first rows.

    Other Parameters
    ----------------
    output, table : optional
        Write the whole of one table to a .parquet or .csv file, in a folder that workers can
        write to. Its rows are ranked within each partition.
    worst : int, default 100
    partition_size : int, default 500,000
        Boxes in a partition.
    layouts : list of str or None, optional
        As `layout` in `read_boxes`, one for each dataset.
    """
    formula, settings = as_box_loss(loss), (check_iou(iou), scoring.check_miss_loss(miss_loss))

    def analyse(first: BoxTable, second: BoxTable) -> Findings:
        pairing = Pairing(
            first,
            second,
            ignore_classes=ignore_classes,
            image_size=image_size,
            min_scores=(None, min_score),
            whole=False,
        )
        return scoring.score_pairing(pairing, settings[0], formula, settings[1], threads=1)

    def conclude(parts: Sequence[Part], sums: Table) -> tuple[dict[str, Any], Ranked]:
        first, second = _all_classes(parts, 0), _all_classes(parts, 1)
        if first.count and second.count and not any(part.shared_images for part in parts):
            raise BadFileError(f"{first.source} and {second.source} share no image")
        notes = Pairing(first, second, ignore_classes=ignore_classes).notes
        notes += [scoring.WITHOUT_SIZES] * any(part.normalized for part in parts)
        return {**scoring.summarise(sums), "notes": notes}, scoring.class_table(sums, miss_loss)

    tables = ("boxes", "matches", "images", "classes", "inverted")
    return _run("score", (truth, pred), analyse, conclude, tables, **options)


def duplicates(
    source: PathLike, *, iou: float = 0.9, min_score: float | None = None, **options: Any
) -> Findings:
    """`boxloss.duplicates` over a Parquet file or folder. The options are those of `score`."""
    check_iou(iou)

    def analyse(table: BoxTable) -> Findings:
        return duplicate_search.duplicates(table, iou=iou, min_score=min_score, threads=1)

    def conclude(parts: Sequence[Part], sums: Table) -> tuple[dict[str, Any], Ranked]:
        counts = ("pairs", "same_class", "cross_class", "boxes")
        summary = {name: sum(part.summary[name] for part in parts) for name in counts}
        return summary, ranked(sums, sums["pairs"], by_title(sums["label"]))

    tables = ("pairs", "same_class", "cross_class", "images", "classes", "inverted")
    return _run("duplicates", (source,), analyse, conclude, tables, **options)
