"""Reading each format, in a process of its own."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import polars
import pyarrow.csv
import pyarrow.parquet

import boxloss

from .evaluation import save
from .harness import duration, race, race_processes, table
from .scenes import DATA

VOC_READERS = {
    "boxloss": "from boxloss import read_boxes; load = lambda f: read_boxes(f).count",
    "globox": "import globox; load = lambda f: globox.AnnotationSet.from_pascal_voc(f).nb_boxes()",
    # Its public loader also opens every picture, so this calls only the part that reads the XML.
    "supervision": """
import glob, warnings, xml.etree.ElementTree as xml
warnings.simplefilter("ignore")
from supervision.dataset.formats.pascal_voc import detections_from_xml_obj as read
count = lambda path: len(read(xml.parse(path).getroot(), [], (500, 500))[0])
load = lambda folder: sum(map(count, glob.glob(folder + "/*.xml")))""",
}
LOAD = "; import sys; print(load(sys.argv[1]))"


TIMED_READ = """
import resource, sys, time, boxloss
boxloss.read_boxes, resource.getrusage(0)
before, start = resource.getrusage(0).ru_maxrss, time.perf_counter()
count = boxloss.read_boxes(sys.argv[1]).count
print(count, time.perf_counter() - start, (resource.getrusage(0).ru_maxrss - before) * 1024)
"""


def sources(folder, copies):
    """The same detections in each format."""
    truth, results = save(folder, copies)
    found = boxloss.read_boxes(results)
    paths = {"COCO results": results, "COCO annotations": truth}
    named = found.to_arrow().drop_columns(["crowd", "ignore"])
    named = named.set_column(
        0, "image", pyarrow.array([f"{own:07}.jpg" for own in found.image.tolist()])
    )
    pyarrow.parquet.write_table(named, paths.setdefault("Parquet", folder / f"{copies}.parquet"))
    pyarrow.csv.write_csv(named, paths.setdefault("CSV", folder / f"{copies}.csv"))
    sides = np.abs(found.xyxy[:, 2:] - found.xyxy[:, :2])
    rows = np.column_stack(
        [found.image, -np.ones(found.count), found.xyxy[:, :2], sides, found.score]
    )
    np.savetxt(
        paths.setdefault("MOT", folder / f"{copies}.txt"),
        rows,
        "%d,%d,%.0f,%.0f,%.0f,%.0f,%.2f,-1,-1,-1",
    )
    paths["YOLO folder"] = folder / f"labels{copies}"
    paths["YOLO folder"].mkdir()
    rows = np.column_stack(
        [found.label, (found.xyxy[:, :2] + sides / 2 + 250) / 1000, sides / 1000]
    )
    for number, part in enumerate(np.array_split(rows, 1000 * copies)):
        np.savetxt(paths["YOLO folder"] / f"{number}.txt", part, "%d %.6f %.6f %.6f %.6f")
    return paths


def _read(path):
    run = race_processes({"": ["-c", TIMED_READ, path]}, 3)[""]
    return [float(value) for value in run.output.split()]


def _size(path):
    path = Path(path)
    return sum(own.stat().st_size for own in (path.iterdir() if path.is_dir() else [path]))


def _format_rows(folder):
    small, large = sources(folder, 12), sources(folder, 120)
    for name, path in small.items():
        (count, seconds, memory), (_, more_seconds, more_memory) = _read(path), _read(large[name])
        growth = f"{more_seconds / seconds:.1f}", f"{more_memory / memory:.1f}"
        yield (
            name,
            f"{count:,.0f}",
            duration(seconds),
            f"{more_memory / _size(large[name]):.1f}",
            *growth,
        )


def _row(case, own, against, other):
    return case, duration(own), against, duration(other), f"{other / own:.1f}x"


def _peer_rows(folder):
    parquet = folder / "12.parquet"
    frames = {"pandas": pyarrow.parquet.read_table(parquet).to_pandas()}
    frames["pandas, of Python's strings"] = frames["pandas"].astype({"image": object})
    frames["polars"] = polars.read_parquet(parquet)
    calls = {
        name: lambda own=own: boxloss.read_boxes(own)
        for name, own in {"file": parquet, **frames}.items()
    }
    times = race(calls, 7, 0.3)
    for name in frames:
        yield _row(f"1.05M rows from {name}", times[name], "the same Parquet file", times["file"])
    runs = race_processes({"help": ["-m", "boxloss", "--help"], "python": ["-c", "pass"]})
    yield _row("`--help`", runs["help"].seconds, "an empty script", runs["python"].seconds)
    if DATA:
        with tarfile.open(DATA / "voc2007/annotations_xml.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        runs = race_processes(
            {
                name: ["-c", code + LOAD, folder / "Annotations"]
                for name, code in VOC_READERS.items()
            }
        )
        assert len({run.output.split()[0] for run in runs.values()}) == 1
        own = runs.pop("boxloss").seconds
        yield from (
            _row("9,963 VOC XML files", own, name, run.seconds) for name, run in runs.items()
        )


def run():
    with tempfile.TemporaryDirectory() as folder:
        header = ("Format", "Boxes", "Time", "Memory per byte", "Time at 10x", "Memory at 10x")
        formats = table(header, _format_rows(Path(folder)))
        return (
            formats
            + "\n"
            + table(("Case", "boxloss", "Against", "Its time", "Ratio"), _peer_rows(Path(folder)))
        )
