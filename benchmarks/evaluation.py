"""COCO's twelve figures and the error types, against the Rust evaluators."""

import contextlib
import io
import json
import tempfile
from importlib import import_module
from pathlib import Path
from statistics import median
from timeit import timeit

import msgspec
import numpy as np

import boxloss
from boxloss._demo import make_dataset
from boxloss._evaluation.figures import FIGURES

from .harness import duration, race, race_processes, table
from .scenes import DATA, coco_documents

TWELVE = FIGURES[:12]  # in the order of pycocotools' `stats`
LIKE_PYCOCOTOOLS = """
import sys, {0}
truth = {0}.COCO(sys.argv[1])
evaluator = {0}.COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
print(*evaluator.stats)
"""
PROCESSES = {
    "hotcoco": LIKE_PYCOCOTOOLS.format("hotcoco"),
    "ultrafast-pycocotools": LIKE_PYCOCOTOOLS.format("ultrafast_pycocotools"),
    "vernier": """
import os, sys, vernier.instance as v
files = (open(path, "rb").read() for path in sys.argv[1:])
print(*v.Evaluator(iou=v.Bbox()).evaluate(*files, num_threads=os.cpu_count()).stats)
""",
}


def documents(copies):
    """The VOC2007 pair, repeated, or else made-up boxes. 12 copies hold a million detections."""
    if not DATA:
        return coco_documents(*make_dataset(88_000 * copies, 5000 * copies))
    truth, found = (
        json.loads((DATA / "voc2007" / name).read_text())
        for name in ("ground_truth.json", "yolov3_results.json")
    )

    def repeated(records, *keys):
        return [
            own | {key: own[key] + copy * 20_000 for key in keys}
            for copy in range(copies)
            for own in records
        ]

    images = [own | {"file_name": f"{own['id']:07}.jpg"} for own in repeated(truth["images"], "id")]
    return truth | {
        "images": images,
        "annotations": repeated(truth["annotations"], "id", "image_id"),
    }, repeated(found, "image_id")


def save(folder, copies):
    paths = [folder / f"{name}{copies}.json" for name in ("truth", "pred")]
    for path, document in zip(paths, documents(copies), strict=True):
        path.write_bytes(msgspec.json.encode(document))
    return list(map(str, paths))


def _row(case, own, peer, other, memory=("", "")):
    return case, duration(own), memory[0], peer, duration(other), memory[1], f"{other / own:.1f}x"


def _megabytes(*runs):
    return [f"{run.peak_bytes / 1e6:,.0f} MB" for run in runs]


def _loaded_peers(paths):
    def evaluate(module):
        truth = module.COCO(paths[0])
        found = truth.loadRes(paths[1])

        def run():
            with contextlib.redirect_stdout(io.StringIO()):
                evaluator = module.COCOeval(truth, found, "bbox")
                evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
            return evaluator

        return run

    with contextlib.redirect_stdout(io.StringIO()):
        return {
            name: evaluate(import_module(name.replace("-", "_"))) for name in list(PROCESSES)[:2]
        }


def _rows(folder):
    paths = save(folder, 12)
    command = ["-m", "boxloss", "score", *paths]
    summary = json.loads(race_processes({"": [*command, "--json"]}, 1)[""].output)
    runs = race_processes(
        {"boxloss": command} | {name: ["-c", code, *paths] for name, code in PROCESSES.items()}, 5
    )
    own = runs.pop("boxloss")
    for name, run in runs.items():
        theirs = np.array(run.output.splitlines()[-1].split(), float)
        assert np.allclose(theirs, [summary[figure] for figure in TWELVE], rtol=0, atol=1e-9), name
        yield _row("Whole process, from JSON", own.seconds, name, run.seconds, _megabytes(own, run))

    tables, peers = list(map(boxloss.read_boxes, paths)), _loaded_peers(paths)
    evaluated = peers["hotcoco"]()
    counts = boxloss.score(*tables, min_score=0).summary["errors"]
    assert sorted(counts.values()) == sorted(evaluated.tide_errors()["counts"].values())
    times = race({"boxloss": lambda: boxloss.score(*tables), **peers}, 9, 0.5)
    best = min(peers, key=times.get)
    yield _row("Already loaded", times["boxloss"], best, times[best])
    # Its first call after `evaluate` is the one that a user makes. Later ones reuse some of the
    # work.
    first_calls = [timeit(peers["hotcoco"]().tide_errors, number=1) for _ in range(5)]
    times["hotcoco"] = median(first_calls)
    yield _row("Error types, with all else for us", times["boxloss"], "hotcoco", times["hotcoco"])

    runs = race_processes({"small": command, "large": [*command[:3], *save(folder, 120)]}, 3)
    small, large = runs.values()
    yield (
        "Ten times the size",
        duration(large.seconds),
        *_megabytes(large),
        "our own",
        duration(small.seconds),
        *_megabytes(small),
        f"{large.seconds / small.seconds:.1f} times as long",
    )


def run():
    with tempfile.TemporaryDirectory() as folder:
        header = (
            "1.05M detections",
            "boxloss",
            "Peak memory",
            "Against",
            "Its time",
            "Its memory",
            "Ratio",
        )
        return table(header, _rows(Path(folder)))
