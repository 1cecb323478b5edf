"""Whole processes, from files to answers."""

import json
import tarfile
import tempfile
from pathlib import Path

import msgspec

from boxloss._demo import demo_tables, make_dataset, save_demo

from .harness import duration, race_processes, table
from .scenes import DATA, coco_documents

HOTCOCO = """
import sys, hotcoco
truth = hotcoco.COCO(sys.argv[1])
evaluator = hotcoco.COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
params = evaluator.params
params.iouThrs, params.maxDets = [0.5], [10**6]
params.areaRng, params.areaRngLbl = [[0, 1e10]], ["all"]
evaluator.params = params
evaluator.evaluate()
if sys.argv[3:]:
    pairs = (zip(e["dtMatches"][0], e["dtIgnore"][0]) for e in evaluator.evalImgs if e)
    print(sum(bool(match) and not ignored for pair in pairs for match, ignored in pair))
"""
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


def _row(case, run, against, other):
    memory = f"{run.peak_bytes / 1e6:,.0f} MB", f"{other.peak_bytes / 1e6:,.0f} MB"
    times = duration(run.seconds), duration(other.seconds), f"{other.seconds / run.seconds:.2f}x"
    return case, times[0], memory[0], against, times[1], memory[1], times[2]


def _save(folder, detections):
    save_demo(folder, **dict(zip(("truth", "pred"), demo_tables(detections), strict=True)))
    documents = coco_documents(*make_dataset(detections, detections * 6 // 100))
    for name, document in zip(("truth", "pred"), documents, strict=True):
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(document))
    return {
        kind: ["-m", "boxloss", "score", folder / f"truth.{kind}", folder / f"pred.{kind}"]
        for kind in ("json", "parquet")
    }


def _rows(folder):
    commands = _save(folder / "1M", 1_000_000)
    hotcoco = ["-c", HOTCOCO, *commands["json"][-2:]]
    checks = {kind: [*command, "--json"] for kind, command in commands.items()}
    counts = race_processes(checks | {"hotcoco": [*hotcoco, "count"]}, 1)
    matched = int(counts.pop("hotcoco").output.split()[-1])
    assert all(abs(json.loads(run.output)["matched"] - matched) <= 2 for run in counts.values())

    runs = race_processes(commands | {"hotcoco": hotcoco})
    yield _row("`score`, 1M detections, COCO JSON", runs["json"], "hotcoco", runs["hotcoco"])
    yield _row("The same from Parquet", runs["parquet"], "hotcoco, from JSON", runs["hotcoco"])
    for kind, run in race_processes(_save(folder / "10M", 10_000_000), 1).items():
        yield _row(f"10M detections, {kind}", run, "our own 1M", runs[kind])

    runs = race_processes({"help": ["-m", "boxloss", "--help"], "python": ["-c", "pass"]})
    yield _row("`--help`", runs["help"], "an empty script", runs["python"])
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
        own = runs.pop("boxloss")
        yield from (_row("Loading 9,963 VOC XML files", own, *peer) for peer in runs.items())


def run():
    with tempfile.TemporaryDirectory() as folder:
        header = ("Case", "boxloss", "Peak memory", "Against", "Its time", "Its memory", "Ratio")
        return table(header, _rows(Path(folder)))
