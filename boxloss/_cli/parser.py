"""The commands, each with its own options."""

import argparse
from typing import Any

from .. import __version__
from .options import (
    CLASS_COUNT,
    JOINING,
    READING,
    add_command,
    add_gate_option,
    add_head_option,
    add_model_options,
    add_output_options,
    least_score,
    whole_number,
)

_SHOWN = ("--json", "--top", "--report", "--images")
_JOINED = [f"--{name.replace('_', '-')}" for name in JOINING]
_RULE = ("--protocol", "--max-detections")
_CLUSTER = ("--scheduler", "--partition-size")
_TABLES = ("images", "classes", "inverted")
_MODELS = "Detections may be an .onnx model, with --images. --layout names its head."


def _score(commands: Any) -> None:
    files = {"truth": "the annotations", "pred": "the detections"}
    score = add_command(
        commands,
        "score",
        "give AP, counts at the best threshold, and what each type of error costs",
        files,
        *_SHOWN,
        *_RULE,
        *_JOINED,
        "--set",
        *_CLUSTER,
    )
    add_output_options(
        score, 0.5, "boxes", "errors", "matches", "sizes", "confusion", "curves", *_TABLES
    )
    add_gate_option(score, "FIGURE=X", "that figure of the summary is lower, as in ap50=0.6")
    score.add_argument(
        "--min-score",
        type=least_score,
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
    add_model_options(score, _MODELS)


def _compare(commands: Any) -> None:
    files = {
        "a": "the reference, such as the original model's boxes",
        "b": "the boxes to compare with it",
        "--truth": "annotations, for the change in AP and the objects lost",
    }
    compare = add_command(
        commands,
        "compare",
        "show how two sets of boxes differ, with no labels needed",
        files,
        *_SHOWN,
        "--min-score",
        *_RULE,
        *_JOINED,
        *_CLUSTER,
    )
    add_output_options(compare, 0.5, "boxes", "objects", *_TABLES)
    add_gate_option(
        compare,
        "X",
        "the agreement, overall or of the worst class, is lower; or FIGURE=X as in score",
    )
    add_model_options(compare, _MODELS)


def _audit(commands: Any) -> None:
    files = {
        "truth": "the annotations to check",
        "pred": "detections of a model that did not train on them",
    }
    audit = add_command(
        commands,
        "audit",
        "find the likeliest errors in the labels",
        files,
        *_SHOWN,
        *_JOINED,
        *_CLUSTER,
    )
    add_output_options(audit, None, "suspects", *_TABLES)
    add_model_options(audit, _MODELS)


def _predict(commands: Any) -> None:
    predict = add_command(commands, "predict", "run an ONNX detector on pictures", {}, "--json")
    predict.add_argument("model", metavar="MODEL.onnx")
    predict.add_argument("images", metavar="IMAGES", help="a folder of pictures, or one picture")
    predict.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".parquet, .csv or .json"
    )
    add_head_option(predict)
    predict.add_argument("--min-score", type=float, metavar="SCORE", help="default 0.001, for AP")
    predict.add_argument(
        "--max-detections", type=whole_number, metavar="N", help="default 300; 0 lifts it"
    )
    predict.add_argument("--names", metavar="FILE", help=READING["names"][1])
    add_model_options(predict)


def _attach(commands: Any) -> None:
    attach = add_command(
        commands, "attach", "add matching and a loss to an ONNX detector", {}, "--json", "--set"
    )
    attach.add_argument("model", metavar="MODEL.onnx")
    attach.add_argument("-o", "--output", required=True, metavar="FILE.onnx")
    add_head_option(attach)
    attach.add_argument("--classes", **CLASS_COUNT)
    attach.add_argument("--boxes-output", metavar="NAME", help="the output that holds the boxes")
    attach.add_argument(
        "--loss", default="giou", metavar="NAME", help="the box loss (default giou)"
    )
    attach.add_argument("--class-loss", metavar="NAME", help="focal or cross_entropy")
    attach.add_argument("--class-aware", action="store_true", help="match by class")
    attach.add_argument(
        "--min-score",
        type=least_score,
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


def _duplicates(commands: Any) -> None:
    duplicates = add_command(
        commands,
        "duplicates",
        "find boxes that were drawn twice",
        {"file": "the boxes"},
        *_SHOWN,
        "--min-score",
        *_CLUSTER,
    )
    add_output_options(duplicates, 0.9, "pairs", "same_class", "cross_class", *_TABLES)


def _convert(commands: Any) -> None:
    convert = add_command(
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


def _merge(commands: Any) -> None:
    merge = add_command(
        commands,
        "merge",
        "fuse the detections of several models or tiles",
        {"sources": "one file for each, called a, b, c and so on in options"},
        "--json",
        "--images",
        *_JOINED,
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


def _matrix(commands: Any) -> None:
    matrix = add_command(
        commands,
        "matrix",
        "write the metric between the boxes of two files",
        {"a": "the rows", "b": "the columns"},
        "--json",
        "--images",
        *_JOINED[1:4],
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


def _export(commands: Any) -> None:
    export = add_command(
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


def _doctor(commands: Any) -> None:
    add_command(
        commands,
        "doctor",
        "show versions and CPU features, and check each engine and CUDA",
        {},
        "--json",
    )


def _demo(commands: Any) -> None:
    demo = add_command(
        commands,
        "demo",
        "score a seeded, made-up dataset of a million detections",
        {},
        "--json",
        "--top",
        "--report",
    )
    demo.add_argument(
        "--boxes", type=whole_number, default=1_000_000, metavar="N", help="how many detections"
    )
    demo.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        help="also save truth.parquet and pred.parquet in a new folder",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="boxloss",
        description="IoU-family metrics and losses over annotation files. Try `boxloss demo`.",
        epilog="Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"boxloss {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (
        _score,
        _compare,
        _audit,
        _predict,
        _attach,
        _duplicates,
        _convert,
        _merge,
        _matrix,
        _export,
        _doctor,
        _demo,
    ):
        add(commands)
    return parser
