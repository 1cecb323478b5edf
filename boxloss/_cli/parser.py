"""The commands and their options."""

import argparse
import math
from typing import Any

from .. import __version__

_FILES = """files: COCO, LVIS, LabelMe, Label Studio, CreateML or CrowdHuman JSON, VOC or CVAT XML,
an Ultralytics data.yaml, CSV, MOTChallenge text, Parquet, .npy, .npz, or a folder of VOC XML,
LabelMe JSON, Parquet, or YOLO, KITTI or other text for each image.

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


def _whole_size(text: str) -> tuple[int, int]:
    width, height = _size(text if "x" in text.lower() else f"{text}x{text}")
    return int(width), int(height)


def _colours(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _gate(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        least = float(value)
    except ValueError:
        least = math.nan
    if not (math.isfinite(least) if name else 0 <= least <= 1):
        raise argparse.ArgumentTypeError(
            "expected FIGURE=NUMBER, such as ap50=0.6, or for compare a number from 0 to 1; "
            f"got {text!r}"
        )
    return name.lower(), least


def _least_score(text: str) -> float | str:
    return text if text == "auto" else float(text)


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
        "default": 5,
        "metavar": "N",
        "help": "rows to print of each table (default 5)",
    },
    "--report": {"metavar": "FILE.html", "help": "write a self-contained page"},
    "--images": {
        "metavar": "FOLDER",
        "help": "the pictures: for a model, for the sizes of normalised boxes, and for the report",
    },
    "--protocol": {
        "choices": ("auto", "coco", "voc", "lvis", "mot", "dota"),
        "default": "auto",
        "help": "whose rule to follow (default: by the truth's format)",
    },
    "--max-detections": {
        "type": _count,
        "default": None,
        "metavar": "N",
        "help": (
            "the cap for an image and class, or for LVIS an image; 0 lifts it (default: the "
            "protocol's)"
        ),
    },
    "--image-key": {
        "choices": ("name", "stem", "alias", "id", "number"),
        "help": "what images are joined by (default: what the files say)",
    },
    "--image-offset": {
        "type": int,
        "metavar": "N",
        "help": "add N to the second file's image ids or frames",
    },
    "--class-offset": {
        "type": int,
        "metavar": "N",
        "help": "add N to the second file's class numbers; 0 insists on them as written",
    },
    "--class-map": {
        "choices": ("80to91", "91to80", "position"),
        "help": "renumber the second file's classes",
    },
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
        "metavar": "BOXES",
        "help": "with --scheduler, how many a task holds (default 500000)",
    },
    "--scheduler": {
        "type": _address,
        "metavar": "ADDRESS",
        "help": "run on a Dask cluster, over Parquet that its workers can read",
    },
}


READING = {
    "layout": ("LAYOUT", "the columns; see below"),
    "names": ("FILE", "class names, one a line, or a data.yaml"),
    "split": ("NAME", "the part of a dataset, or all (default for a data.yaml: val)"),
    "encoding": ("NAME", "of text that is not UTF-8"),
    "decimal": ("MARK", "the decimal mark, where numbers such as 1.200 leave it open"),
}
JOINING = ("ignore_classes", "image_size", "image_key", "image_offset", "class_offset", "class_map")


# `LAYOUTS` has these too, but importing it would make --help wait for NumPy. A test compares them.
HEADS = ("yolo", "yolov5", "end2end", "detr", "detr_sigmoid", "torchvision", "rows")
_CLASSES: dict[str, Any] = {
    "type": _count,
    "metavar": "N",
    "help": "if mask or keypoint channels follow them",
}
DETECTING: dict[str, dict[str, Any]] = {
    "classes": _CLASSES,
    "nms_iou": {"type": float, "metavar": "IOU", "help": "for heads that need NMS (default 0.7)"},
    "resize": {
        "choices": ("letterbox", "stretch", "fit", "none"),
        "help": "default: as models with this head are trained",
    },
    "size": {"type": _whole_size, "metavar": "WxH", "help": "for a model that takes any"},
    "mean": {"type": _colours, "metavar": "R,G,B", "help": "to subtract from pixels of 0 to 1"},
    "std": {"type": _colours, "metavar": "R,G,B", "help": "to divide them by"},
    "batch_size": {"type": _count, "metavar": "N", "help": "for a model that takes any"},
}


def _head_option(command: Any) -> None:
    command.add_argument(
        "--layout", dest="head", choices=HEADS, help="the head, if the model does not settle it"
    )


def _model_options(command: argparse.ArgumentParser, summary: str | None = None) -> None:
    group = command.add_argument_group("running a model", summary)
    group.add_argument("--device", help="auto (default), cpu, cuda or cuda:N")
    for name, settings in DETECTING.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)


def _model_commands(commands: Any) -> None:
    predict = _command(commands, "predict", "run an ONNX detector on pictures", {}, "--json")
    predict.add_argument("model", metavar="MODEL.onnx")
    predict.add_argument("images", metavar="IMAGES", help="a folder of pictures, or one picture")
    predict.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".parquet, .csv or .json"
    )
    _head_option(predict)
    predict.add_argument("--min-score", type=float, metavar="SCORE", help="default 0.001, for AP")
    predict.add_argument(
        "--max-detections", type=_count, metavar="N", help="default 300; 0 lifts it"
    )
    predict.add_argument("--names", metavar="FILE", help=READING["names"][1])
    _model_options(predict)

    attach = _command(
        commands, "attach", "add matching and a loss to an ONNX detector", {}, "--json", "--set"
    )
    attach.add_argument("model", metavar="MODEL.onnx")
    attach.add_argument("-o", "--output", required=True, metavar="FILE.onnx")
    _head_option(attach)
    attach.add_argument("--classes", **_CLASSES)
    attach.add_argument("--boxes-output", metavar="NAME", help="the output that holds the boxes")
    attach.add_argument(
        "--loss", default="giou", metavar="NAME", help="the box loss (default giou)"
    )
    attach.add_argument("--class-loss", metavar="NAME", help="focal or cross_entropy")
    attach.add_argument("--class-aware", action="store_true", help="match by class")
    attach.add_argument(
        "--min-score",
        type=_least_score,
        default="auto",
        metavar="SCORE",
        help="default 0.25, or 0.5 for detr",
    )
    attach.add_argument("--iou", type=float, default=0.0, help="the least IoU of a pair")
    attach.add_argument("--miss-loss", type=float, metavar="LOSS", help="default: the worst hit's")
    attach.add_argument("--fmt", help="of the model's boxes (default: the layout's)")
    attach.add_argument("--target-fmt", default="xyxy", metavar="FMT", help="default xyxy")
    attach.add_argument("--invalid", choices=("raise", "empty", "reorder"), default="raise")
    attach.add_argument(
        "--reduction", choices=("none", "sum", "mean", "normalized"), default="none"
    )


def _command(
    commands: Any, name: str, summary: str, files: dict[str, str], *options: str
) -> argparse.ArgumentParser:
    """A file whose name starts with -- is optional."""
    required = " ".join(file.upper() for file in files if file[0] != "-")
    command: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary[0].upper() + summary[1:] + ".",
        usage=f"boxloss {name} {required} [options]" if files else None,
        epilog=_FILES if files else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    names = [file.lstrip("-") for file in files]
    command.set_defaults(files=names, head=None)
    for (file, meaning), own in zip(files.items(), names, strict=True):
        command.add_argument(
            file, metavar=own.upper(), help=meaning, nargs="+" if own == "sources" else None
        )
    joining = command.add_argument_group("joining the files")
    for option in options:
        group = joining if option[2:].replace("-", "_") in JOINING else command
        group.add_argument(option, **_OPTIONS[option])
    for_one = (
        f"For one file alone, put its name first, as in --{names[-1]}-layout."
        if len(names) > 1
        else None
    )
    reading = command.add_argument_group("reading the files", for_one)
    for option, (metavar, meaning) in READING.items() if files else ():
        reading.add_argument(f"--{option}", metavar=metavar, help=meaning)
        for file in names * (len(names) > 1):
            reading.add_argument(f"--{file}-{option}", help=argparse.SUPPRESS)
    return command


def _output_options(command: argparse.ArgumentParser, iou: float | None, *tables: str) -> None:
    if iou is not None:
        command.add_argument(
            "--iou", type=float, default=iou, help=f"the least IoU of a pair (default {iou})"
        )
    command.add_argument("-o", "--output", metavar="FILE", help="write a table as .csv or .parquet")
    command.add_argument(
        "--table", choices=tables, default=tables[0], help=f"which one (default {tables[0]})"
    )


def _gate_option(command: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    command.add_argument(
        "--fail-under",
        type=_gate,
        action="append",
        default=[],
        metavar=metavar,
        help=f"exit with 1 if {meaning}; may be repeated",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="boxloss",
        description="IoU-family metrics and losses over annotation files. Try `boxloss demo`.",
        epilog="Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"boxloss {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    shown = ("--json", "--top", "--report", "--images")
    joined = [f"--{name.replace('_', '-')}" for name in JOINING]
    rule = ("--protocol", "--max-detections")
    cluster = ("--scheduler", "--partition-size")
    tables = ("images", "classes", "inverted")

    files = {"truth": "the annotations", "pred": "the detections"}
    score = _command(
        commands,
        "score",
        "give AP, counts at the best threshold, and what each type of error costs",
        files,
        *shown,
        *rule,
        *joined,
        "--set",
        *cluster,
    )
    _output_options(
        score, 0.5, "boxes", "errors", "matches", "sizes", "confusion", "curves", *tables
    )
    _gate_option(score, "FIGURE=X", "that figure of the summary is lower, as in ap50=0.6")
    score.add_argument(
        "--min-score",
        type=_least_score,
        default="auto",
        metavar="SCORE",
        help="for counts and tables, not for AP; 0 keeps all (default auto: the best F1)",
    )
    score.add_argument(
        "--metric",
        default="iou",
        metavar="NAME",
        help="what to match by, for AP too: iou (default), giou, nwd, ...",
    )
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

    files = {
        "a": "the reference, such as the original model's boxes",
        "b": "the boxes to compare with it",
        "--truth": "annotations, for the change in AP and the objects lost",
    }
    compare = _command(
        commands,
        "compare",
        "show how two sets of boxes differ, with no labels needed",
        files,
        *shown,
        "--min-score",
        *rule,
        *joined,
        *cluster,
    )
    _output_options(compare, 0.5, "boxes", "objects", *tables)
    _gate_option(
        compare,
        "X",
        "the agreement, overall or of the worst class, is lower; or FIGURE=X as in score",
    )

    files = {
        "truth": "the annotations to check",
        "pred": "detections of a model that did not train on them",
    }
    audit = _command(
        commands,
        "audit",
        "find the likeliest errors in the labels",
        files,
        *shown,
        *joined,
        *cluster,
    )
    _output_options(audit, None, "suspects", *tables)

    for command in (score, compare, audit):
        _model_options(
            command, "Detections may be an .onnx model, with --images. --layout names its head."
        )
    _model_commands(commands)

    duplicates = _command(
        commands,
        "duplicates",
        "find boxes that were drawn twice",
        {"file": "the boxes"},
        *shown,
        "--min-score",
        *cluster,
    )
    _output_options(duplicates, 0.9, "pairs", "same_class", "cross_class", *tables)

    convert = _command(
        commands,
        "convert",
        "write any boxes as Parquet, CSV or COCO JSON",
        {"source": "the boxes"},
        "--json",
        "--images",
    )
    convert.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".parquet, .csv or .json"
    )

    merge = _command(
        commands,
        "merge",
        "fuse the detections of several models or tiles",
        {"sources": "one file for each"},
        "--json",
        "--images",
        *joined,
    )
    merge.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".parquet, .csv or .json"
    )
    merge.add_argument(
        "--method",
        choices=("average", "enclose"),
        default="average",
        help="weighted boxes fusion (default), or the box around fragments",
    )
    merge.add_argument("--metric", metavar="NAME", help="default iou, or ios to enclose")
    merge.add_argument("--iou", type=float, help="what a pair must pass: 0.55, or 0.1 to enclose")

    matrix = _command(
        commands,
        "matrix",
        "write the metric between the boxes of two files",
        {"a": "the rows", "b": "the columns"},
        "--json",
        "--images",
        *joined[1:4],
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
    export.add_argument("--opset", type=int, default=18, help="from 13 (default 18)")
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
