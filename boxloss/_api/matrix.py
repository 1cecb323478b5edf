"""Write the metric between the boxes of two files to disk."""

import dataclasses
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from .._analysis.tables import MOST_LISTED, inverted_table
from .._arrays.matrices import pairwise
from .._arrays.pairs import iter_overlaps
from .._arrays.scenes import Progress
from .._files.catalog import unnamed
from .._files.raw import PathLike
from .._files.reading import Source
from .._files.writing import TABLE_SUFFIXES, check_output, replacing, to_arrow, write_tables
from .._formulas.catalog import FormulaLike, as_metric
from .._formulas.definition import Formula
from .._join.pairing import pair
from .._types import Array
from .._wording import byte_size, option
from .sources import PairOptions, read_all, split_options

SUFFIXES = (".npy", *TABLE_SUFFIXES)
_BAND = 1 << 25  # values between progress reports


def _write_dense(
    a: Array, b: Array, fmt: str, metric: Formula, path: Path, progress: Progress
) -> None:
    size, free = 8 * len(a) * len(b), shutil.disk_usage(path.resolve().parent).free
    if size > free:
        raise ValueError(
            f"{path}: a {len(a):,} x {len(b):,} matrix takes {byte_size(size)}, but the disk has "
            f"{byte_size(free)} free. Write only the overlapping pairs, to a .parquet file"
        )
    with replacing(path) as draft:
        out = np.lib.format.open_memmap(draft, "w+", np.float64, (len(a), len(b)))
        if hasattr(os, "posix_fallocate"):  # a full disk under a memory map would end the process
            with open(draft, "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
        step = max(_BAND // max(len(b), 1), 1)
        for start in range(0, len(a), step):
            pairwise(
                a[start : start + step],
                b,
                metric,
                out=out[start : start + step],
                fmt=fmt,
                invalid="empty",
            )
            if progress is not None:
                progress(min(start + step, len(a)), len(a))
        out.flush()


def write_matrix(
    a: Source,
    b: Source,
    path: PathLike,
    metric: FormulaLike = "iou",
    *,
    threshold: float | None = None,
    across_images: bool = False,
    progress: Progress = None,
    **options: Unpack[PairOptions],
) -> dict[str, Any]:
    """Write the metric between two files' boxes, and return a summary.

    A `.npy` path gets the dense float64 matrix of every box against every box, through a memory
    map. A `.parquet` or `.csv` path gets the pairs that `overlaps` finds at `threshold`: those on
    one image, unless `across_images`. Rows and columns are in file order.
    """
    formula, (reading, joining) = as_metric(metric), split_options(options)
    first, second = read_all([a, b], reading)
    path = check_output(path, SUFFIXES, first.facts.inputs + second.facts.inputs)
    dense = path.suffix.lower() == ".npy"
    if dense and threshold is not None:
        raise ValueError("a threshold selects pairs, so it needs a .parquet or .csv output")
    if (dense or across_images) and not (first.normalized or second.normalized):
        first, second = (
            dataclasses.replace(t, images=unnamed(t.count), sizes=None) for t in (first, second)
        )
    joining = dataclasses.replace(joining, ignore_classes=True)
    context, pairing = pair(first, second, joining)
    context.check_units(formula)
    if context.join.units.partly_normalized and (dense or across_images):
        raise ValueError(
            f"comparing across images needs the size of every image: give {option('image_size')}"
        )
    rows, cols = pairing.first, pairing.second
    summary: dict[str, Any] = {
        "rows": first.count,
        "columns": second.count,
        "pairs": first.count * second.count * dense,
    }

    def chunks() -> Iterator[Any]:
        groups: Any = {} if across_images else {"groups1": rows.image, "groups2": cols.image}
        nothing = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        found = iter_overlaps(
            rows.boxes,
            cols.boxes,
            formula,
            threshold=threshold,
            fmt=rows.fmt,
            invalid="empty",
            progress=progress,
            **groups,
        )
        for part in ([nothing], found):
            for i, j, values in part:
                summary["pairs"] += len(i)
                yield to_arrow(
                    {
                        "row": i,
                        "col": j,
                        "a_id": rows.ids_of(i),
                        "b_id": cols.ids_of(j),
                        formula.name: values,
                    }
                )

    if dense:
        _write_dense(rows.boxes, cols.boxes, rows.fmt, formula, path, progress)
    else:
        write_tables(chunks(), path)
    inverted = inverted_table(rows, cols)
    places = inverted.first(MOST_LISTED)["place"].tolist()
    return summary | {
        "inverted": len(inverted.keys[0]),
        "inverted_places": places,
        "notes": context.join.notes,
    }
