"""Score 100M boxes on worker processes whose memory is capped far below the data's size."""

import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask
import distributed
import pyarrow as pa
import pyarrow.parquet

import boxloss
from boxloss._demo import make_dataset

from .harness import duration, table

FILES, DETECTIONS, IMAGES = 71, 1_000_000, 60_000  # and 420,000 true boxes, in each pair of files
WORKERS, MEMORY_EACH = 2, 1e9


def _write(folder):
    """Every file has the same boxes on images of its own, so the right totals are known."""
    size = 0
    for name, columns in zip(("truth", "pred"), make_dataset(DETECTIONS, IMAGES), strict=True):
        columns |= zip(("x1", "y1", "x2", "y2"), columns.pop("xyxy").T, strict=True)
        (folder / name).mkdir()
        for number in range(FILES):
            part = pa.table(columns | {"image": columns["image"] + number * IMAGES})
            pyarrow.parquet.write_table(
                part, folder / name / f"{number}.parquet", 250_000, use_dictionary=False
            )
            size += part.nbytes
    return size


def _peak_memory():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _rows(folder):
    size, truth, pred = _write(folder), folder / "truth", folder / "pred"
    one_file = boxloss.score(truth / "0.parquet", pred / "0.parquet").summary
    boxes = FILES * (DETECTIONS + 7 * IMAGES)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        mock.patch.dict(os.environ, ARROW_DEFAULT_MEMORY_POOL="system"),
        dask.config.set({"distributed.p2p.comm.buffer": "64 MiB"}),
        distributed.LocalCluster(
            n_workers=WORKERS, memory_limit=int(MEMORY_EACH), **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        start = time.perf_counter()
        summary = boxloss.dask.score(truth, pred).summary
        seconds = time.perf_counter() - start
        peak = max(client.run(_peak_memory).values())
    assert all(
        summary[name] == FILES * one_file[name] for name in ("matched", "missed", "false_positives")
    )
    yield "Boxes", f"{boxes / 1e6:.0f}M, or {size / 1e9:.1f} GB as columns"
    yield "Workers", f"{WORKERS} of one thread, each capped at {MEMORY_EACH / 1e9:.2f} GB"
    yield "Peak memory of a worker", f"{peak / 1e9:.2f} GB"
    yield "Peak memory of the client", f"{_peak_memory() / 1e9:.2f} GB"
    yield "Time", duration(seconds)
    yield "Core time for each box", duration(seconds * WORKERS / boxes)
    yield (
        "A billion boxes (an estimate, if the cost is linear)",
        f"{seconds * WORKERS / boxes * 1e9 / 60:.0f} core-minutes",
    )


def run():
    with tempfile.TemporaryDirectory() as folder:
        return table(("`boxloss.dask.score`", ""), _rows(Path(folder)))
