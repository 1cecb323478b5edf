"""The commands and their options."""

import argparse
from typing import Any

from .. import __version__

_FILES = """files: COCO or LVIS JSON, COCO results, VOC or CVAT XML, CSV, MOTChallenge text,
Parquet, .npy, .npz, or a folder of VOC XML, YOLO text or other per-image text.

A LAYOUT names the columns of a file that does not, in order: "label score xywh". Boxes are xyxy,
xywh, cxcywh or yxyx; _ skips a column; the word normalized says that they run from 0 to 1."""


def _size(text: str) -> tuple[float, float]:
    try:
        width, height = map(float, text.lower().split("x"))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected WIDTHxHEIGHT, such as 640x480; got {text!r}"
        ) from None
    return width, height


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1; got {text}")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more; got {text!r}")
    return int(text)


def _address(text: str) -> str:
    if not text.rstrip("/").rpartition(":")[2].isdecimal():
        raise argparse.ArgumentTypeError(f"expected an address like tcp://HOST:8786; got {text!r}")
    return text


def _setting(text: str) -> tuple[str, float | None]:
    name, _, value = text.partition("=")
    try:
        return name, None if value.lower() == "none" else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected NAME=NUMBER, such as gamma=1; got {text!r}"
        ) from None


_OPTIONS: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print only the summary, as one JSON object"},
    "--top": {
        "type": _count,
        "default": 10,
        "metavar": "N",
        "help": "rows to print of each table (default 10)",
    },
    "--report": {"metavar": "FILE.html", "help": "write a self-contained page"},
    "--images": {"metavar": "FOLDER", "help": "pictures to show under the report's boxes"},
    "--min-score": {"type": float, "metavar": "SCORE", "help": "leave out boxes that score lower"},
    "--ignore-classes": {"action": "store_true", "help": "match boxes whatever their class"},
    "--image-size": {
        "type": _size,
        "metavar": "WxH",
        "help": "for normalised boxes, if neither file gives sizes",
    },
    "--set": {
        "type": _setting,
        "action": "append",
        "default": [],
        "metavar": "NAME=NUMBER",
        "help": "a parameter of the formula, such as gamma=1",
    },
    "--partition-size": {
        "type": _count,
        "default": 500_000,
        "metavar": "BOXES",
        "help": "with --scheduler, how many a task holds (default 500000)",
    },
    "--scheduler": {
        "type": _address,
        "metavar": "ADDRESS",
        "help": "run on a Dask cluster, over Parquet that its workers can read",
    },
}


def _command(
    commands: Any, name: str, summary: str, files: dict[str, str], *options: str
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary[0].upper() + summary[1:] + ".",
        epilog=_FILES if files else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for file, meaning in files.items():
        command.add_argument(file, metavar=file.upper(), help=meaning)
    for option in options:
        command.add_argument(option, **_OPTIONS[option])
    if files:
        reading = command.add_argument_group("reading the files")
        for prefix in ("", *(f"{file}-" for file in files if len(files) > 1)):
            whose = f"of {prefix[:-1].upper()} alone" if prefix else ""
            reading.add_argument(
                f"--{prefix}layout", metavar="LAYOUT", help=whose or "the columns; see below"
            )
            reading.add_argument(
                f"--{prefix}names",
                metavar="FILE",
                help=whose or "class names, one a line, or a data.yaml",
            )
    return command


def _findings_options(command: argparse.ArgumentParser, iou: float, *tables: str) -> None:
    command.add_argument(
        "--iou", type=float, default=iou, help=f"the least IoU of a pair (default {iou})"
    )
    command.add_argument("-o", "--output", metavar="FILE", help="write a table as .csv or .parquet")
    command.add_argument(
        "--table", choices=tables, default=tables[0], help=f"which one (default {tables[0]})"
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="boxloss",
        description="IoU-family metrics and losses over annotation files. Try `boxloss demo`.",
        epilog="Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"boxloss {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    shown = ("--json", "--top", "--report", "--images", "--min-score")
    joined = ("--ignore-classes", "--image-size")
    cluster = ("--scheduler", "--partition-size")
    tables = ("images", "classes", "inverted")

    files = {"truth": "the annotations", "pred": "the detections"}
    score = _command(
        commands,
        "score",
        "match detections to the truth, and rank classes, images and boxes by loss",
        files,
        *shown,
        *joined,
        "--set",
        *cluster,
    )
    _findings_options(score, 0.5, "boxes", "matches", *tables)
    score.add_argument(
        "--loss",
        default="giou",
        metavar="NAME",
        help="what to rank by: iou, giou (default), diou, ciou, eiou, focal_eiou, ...",
    )
    score.add_argument(
        "--miss-loss",
        type=float,
        default=1.0,
        metavar="LOSS",
        help="the charge for a miss or a false positive (default 1)",
    )
    score.add_argument(
        "--device",
        default="cpu",
        help="cpu (default), or cuda to compute the losses with the ONNX graphs",
    )

    files = {
        "a": "the reference, such as the original model's boxes",
        "b": "the boxes to compare with it",
    }
    compare = _command(
        commands,
        "compare",
        "show how two sets of boxes differ, with no labels needed",
        files,
        *shown,
        *joined,
    )
    _findings_options(compare, 0.5, "boxes", *tables)
    compare.add_argument(
        "--fail-under",
        type=_share,
        metavar="SHARE",
        help="exit with 1 if the matched share is lower",
    )

    duplicates = _command(
        commands,
        "duplicates",
        "find boxes that were drawn twice",
        {"file": "the boxes"},
        *shown,
        *cluster,
    )
    _findings_options(duplicates, 0.9, "pairs", "same_class", "cross_class", *tables)

    matrix = _command(
        commands,
        "matrix",
        "write the metric between the boxes of two files",
        {"a": "the rows", "b": "the columns"},
        "--json",
        "--image-size",
        "--set",
    )
    matrix.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help=".npy for every box against every box; .parquet or .csv for the "
        "overlapping pairs of each image",
    )
    matrix.add_argument(
        "--metric",
        default="iou",
        metavar="NAME",
        help="iou (default), giou, diou, ciou, eiou, iof, ios, ...",
    )
    matrix.add_argument(
        "--iou", type=float, help="the least value of a pair (default: any overlap)"
    )
    matrix.add_argument(
        "--across-images", action="store_true", help="also pair boxes of different images"
    )

    export = _command(
        commands, "export", "write a loss or metric as an ONNX graph", {}, "--json", "--set"
    )
    export.add_argument(
        "name",
        metavar="NAME",
        help="a box loss, such as ciou, or a classification loss, such as focal_loss",
    )
    export.add_argument("-o", "--output", required=True, metavar="FILE.onnx")
    export.add_argument(
        "--mode",
        choices=("loss", "pairwise", "aligned", "best_match"),
        default="loss",
        help="the loss (default), or a form of the metric",
    )
    export.add_argument("--dtype", choices=("float32", "float64", "float16"), default="float32")
    export.add_argument("--fmt", default="xyxy", help="the box format (default xyxy)")
    export.add_argument(
        "--invalid",
        choices=("raise", "empty", "reorder"),
        default="raise",
        help="what to do with inverted boxes",
    )
    export.add_argument(
        "--reduction", choices=("none", "sum", "mean", "normalized"), default="none"
    )
    export.add_argument("--batched", action="store_true", help="add a batch axis")
    export.add_argument("--weighted", action="store_true", help="add the input weights")
    export.add_argument("--grad", action="store_true", help="add the output grad")
    export.add_argument(
        "--probabilities", action="store_true", help="take probabilities, not logits"
    )

    _command(
        commands,
        "doctor",
        "show versions and CPU features, and check each engine and CUDA",
        {},
        "--json",
    )

    demo = _command(
        commands,
        "demo",
        "score a seeded, made-up dataset of a million detections",
        {},
        "--json",
        "--top",
        "--report",
    )
    demo.add_argument(
        "--boxes", type=_count, default=1_000_000, metavar="N", help="how many detections"
    )
    demo.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help="also save truth.parquet and pred.parquet in a new folder",
    )
    return parser
