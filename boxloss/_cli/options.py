"""The options that several commands share."""

import argparse
import math
from itertools import product
from typing import Any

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


def least_score(text: str) -> float | str:
    return text if text == "auto" else float(text)


def whole_number(text: str) -> int:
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
        "type": whole_number,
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
        "type": whole_number,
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
        "type": whole_number,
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
RENUMBERING = JOINING[3:]  # they change the second file's numbers
LETTERS = "abcdefgh"  # what `merge` calls its first files


# `LAYOUTS` has these too, but importing it would make --help wait for NumPy. A test compares them.
HEADS = ("yolo", "yolov5", "end2end", "detr", "detr_sigmoid", "torchvision", "rows")
CLASS_COUNT: dict[str, Any] = {
    "type": whole_number,
    "metavar": "N",
    "help": "if mask or keypoint channels follow them",
}
DETECTING: dict[str, dict[str, Any]] = {
    "classes": CLASS_COUNT,
    "nms_iou": {"type": float, "metavar": "IOU", "help": "for heads that need NMS (default 0.7)"},
    "resize": {
        "choices": ("letterbox", "stretch", "fit", "none"),
        "help": "default: as models with this head are trained",
    },
    "size": {"type": _whole_size, "metavar": "WxH", "help": "for a model that takes any"},
    "mean": {"type": _colours, "metavar": "R,G,B", "help": "to subtract from pixels of 0 to 1"},
    "std": {"type": _colours, "metavar": "R,G,B", "help": "to divide them by"},
    "batch_size": {"type": whole_number, "metavar": "N", "help": "for a model that takes any"},
}


def add_head_option(command: Any) -> None:
    command.add_argument(
        "--layout", dest="head", choices=HEADS, help="the head, if the model does not settle it"
    )


def add_model_options(command: argparse.ArgumentParser, summary: str | None = None) -> None:
    group = command.add_argument_group("running a model", summary)
    group.add_argument("--device", help="auto (default), cpu, cuda or cuda:N")
    for name, settings in DETECTING.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)


def add_command(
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
    if names == ["sources"]:
        names = list(LETTERS)
        joining.description = "For the third file alone, write --c-class-offset, and so on."
        for letter, option in product(LETTERS[1:], RENUMBERING):
            flag = option.replace("_", "-")
            hidden: dict[str, Any] = _OPTIONS[f"--{flag}"] | {"help": argparse.SUPPRESS}
            joining.add_argument(f"--{letter}-{flag}", **hidden)
    for_one = (
        f"For one file alone, put its name first, as in --{names[1]}-layout."
        if len(names) > 1
        else None
    )
    reading = command.add_argument_group("reading the files", for_one)
    for option, (metavar, meaning) in READING.items() if files else ():
        reading.add_argument(f"--{option}", metavar=metavar, help=meaning)
        for file in names * (len(names) > 1):
            reading.add_argument(f"--{file}-{option}", help=argparse.SUPPRESS)
    return command


def add_output_options(command: argparse.ArgumentParser, iou: float | None, *tables: str) -> None:
    if iou is not None:
        command.add_argument(
            "--iou", type=float, default=iou, help=f"the least IoU of a pair (default {iou})"
        )
    command.add_argument("-o", "--output", metavar="FILE", help="write a table as .csv or .parquet")
    command.add_argument(
        "--table", choices=tables, default=tables[0], help=f"which one (default {tables[0]})"
    )


def add_gate_option(command: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    command.add_argument(
        "--fail-under",
        type=_gate,
        action="append",
        default=[],
        metavar=metavar,
        help=f"exit with 1 if {meaning}; may be repeated",
    )
