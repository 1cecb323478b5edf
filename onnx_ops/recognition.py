"""Tell a detector's head from its outputs' shapes and names and its metadata, or else ask."""

import ast
from typing import Any, NamedTuple

import onnx

from boxloss._formulas.encodings import check_upright
from boxloss._wording import check_choice, option

from .heads import LAYOUTS, Head

Shape = list[int | str]
# Strides of 8, 16 and 32 give 21 cells for each cell of the last. YOLOv5 has 3 anchors in each.
_CELLS, _ANCHORS = 21, 3
_COCO_WITHOUT_NOTHING = (80, 91)
_INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)


def shape_of(value: onnx.ValueInfoProto) -> Shape:
    return [dim.dim_value or dim.dim_param or "?" for dim in value.type.tensor_type.shape.dim]


def metadata_of(model: onnx.ModelProto) -> dict[str, Any]:
    """Ultralytics writes its values as Python's literals."""

    def parsed(text: str) -> Any:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return text

    return {entry.key: parsed(entry.value) for entry in model.metadata_props}


def filled_batch(metadata: dict[str, Any]) -> int | None:
    """Ultralytics' NMS fills only as many pictures as it was exported with, and zeroes the rest."""
    settings = metadata.get("args")
    return (
        int(metadata.get("batch", 1))
        if isinstance(settings, dict) and settings.get("nms")
        else None
    )


class _Outputs(NamedTuple):
    shapes: dict[str, Shape]
    integers: set[str]
    metadata: dict[str, Any]

    def __str__(self) -> str:
        listed = (f"{name} ({', '.join(map(str, own))})" for name, own in self.shapes.items())
        return f"the model's outputs are {', '.join(listed)}"

    @property
    def named_classes(self) -> int | None:
        names = self.metadata.get("names")
        return len(names) if isinstance(names, dict | list) and names else None

    def main(self) -> str:
        """The output that holds the boxes."""
        tables = [name for name, own in self.shapes.items() if len(own) in (2, 3)]
        fours = [name for name in tables if self.shapes[name][-1] == 4]
        boxes = [name for name in fours if "box" in name.lower()]
        for candidates in (boxes, fours, tables):
            if len(candidates) == 1:
                return candidates[0]
        if not tables:
            raise ValueError(f"{self}, but boxes need two or three axes")
        raise ValueError(
            f"{self}, so say which holds the boxes, as in {option('output', tables[0])}"
        )

    def beside(self, main: str, *, channels: bool) -> list[str]:
        """The other outputs that have a row, or else a single number, for each box."""
        rows = self.shapes[main][:-1]

        def fits(shape: Shape) -> bool:
            sizes = zip(shape, rows, strict=False)
            known = all(a == b or isinstance(a, str) or isinstance(b, str) for a, b in sizes)
            return len(shape) == len(rows) + channels and known

        return [name for name, own in self.shapes.items() if name != main and fits(own)]

    def partners(self, main: str, layout: str) -> list[str] | None:
        """The outputs of scores and labels that go with `main`, or None if there are none."""
        if not LAYOUTS[layout].separate:
            return []
        if self.shapes[main][-1] != 4 and isinstance(self.shapes[main][-1], int):
            return None
        if LAYOUTS[layout].scores == "classes":
            found = self.beside(main, channels=True)
            found = [name for name in found if "logit" in name.lower()] or found
            return found if len(found) == 1 else None
        found = self.beside(main, channels=False)
        found.sort(key=lambda name: (name in self.integers, "score" not in name.lower()))
        told_apart = len(found) == 2 and (found[1] in self.integers or "score" in found[0].lower())
        return found if told_apart else None


def _by_metadata(outputs: _Outputs, down: int | str, across: int | str) -> str | None:
    metadata, classes = outputs.metadata, outputs.named_classes
    settings = metadata["args"] if isinstance(metadata.get("args"), dict) else {}
    if metadata.get("end2end") is True or settings.get("nms"):
        return "end2end"
    if classes and (down == 4 + classes or ("task" in metadata and across != 6)):
        return "yolo"
    return "yolov5" if classes and across == 5 + classes and "task" not in metadata else None


def _by_shape(down: int | str, across: int | str) -> str | None:
    if across == 4:
        return "rows"
    if isinstance(down, str) or isinstance(across, str):
        return None
    if down > 4 and across > down and (across % _CELLS == 0 or across >= 10 * down):
        return "yolo"
    if down > across > 5 and down % (_CELLS * _ANCHORS) == 0:
        return "yolov5"
    return "end2end" if across == 6 < down <= 1000 else None


def _recognised(outputs: _Outputs, main: str, chosen: bool) -> str | None:
    down, across = outputs.shapes[main][-2:]
    if outputs.partners(main, "torchvision"):
        return "torchvision"
    if logits := outputs.partners(main, "detr"):
        if "logit" not in logits[0].lower():
            return "rows" if chosen else None
        return "detr_sigmoid" if outputs.shapes[logits[0]][-1] in _COCO_WITHOUT_NOTHING else "detr"
    return _by_metadata(outputs, down, across) or _by_shape(down, across)


def _has_room(outputs: _Outputs, main: str, layout: str, recognised: str | None) -> bool:
    own, (down, across) = LAYOUTS[layout], outputs.shapes[main][-2:]
    channels, count = (down, across) if own.channels_first else (across, down)
    if outputs.partners(main, layout) is None:
        return False
    if (
        recognised not in (None, "rows")
        and LAYOUTS[str(recognised)].channels_first != own.channels_first
    ):
        return False
    if isinstance(channels, str):  # then the other axis, if it is fixed, holds the channels
        return isinstance(count, str) or recognised == layout
    if own.channels_first and isinstance(count, int) and channels > max(count, 1500):
        return False
    if layout == "end2end":
        return channels == 6 or (channels > 6 and recognised == layout)
    return channels >= 4 + 2 * own.objectness


def _class_channels(outputs: _Outputs, main: str, layout: str, given: int | None) -> int | None:
    """Mask coefficients and keypoints follow the classes, and are no scores."""
    own = LAYOUTS[layout]
    if own.scores != "classes" or own.separate:
        return None
    channels = outputs.shapes[main][-2 if own.channels_first else -1]
    room = channels - 4 - own.objectness if isinstance(channels, int) else None
    classes = given if given is not None else outputs.named_classes
    masks = [shape[1] for shape in outputs.shapes.values() if len(shape) == 4]
    if classes is None and len(masks) == 1 and room:
        if isinstance(masks[0], str) or masks[0] >= room:
            raise ValueError(f"{outputs}, so give the number of classes ({option('classes')})")
        classes = room - masks[0]
    if classes is not None and not 0 < classes <= (classes if room is None else room):
        raise ValueError(f"{outputs}, which have no room for {classes} classes as {layout!r}")
    return classes


def find_head(
    model: onnx.ModelProto,
    layout: str | None = None,
    output: str | None = None,
    fmt: str | None = None,
    classes: int | None = None,
) -> Head:
    values = model.graph.output
    outputs = _Outputs(
        {value.name: shape_of(value) for value in values},
        {value.name for value in values if value.type.tensor_type.elem_type in _INTEGERS},
        metadata_of(model),
    )
    if (task := outputs.metadata.get("task")) == "classify":
        raise ValueError("the model is a classifier, and gives no boxes")
    if "detr" in str(outputs.metadata.get("description")).lower().replace("-", "") and not layout:
        raise ValueError(f"{outputs}: the head of Ultralytics' RT-DETR is not one that is read")
    main = outputs.main() if output is None else check_choice("output", output, outputs.shapes)
    if len(outputs.shapes[main]) not in (2, 3):
        raise ValueError(f"{outputs}, but boxes need two or three axes")
    recognised = _recognised(outputs, main, output is not None or fmt is not None)
    name = check_choice("layout", layout, LAYOUTS) if layout else recognised
    if name is None or not _has_room(outputs, main, name, recognised):
        fitting = [own for own in LAYOUTS if _has_room(outputs, main, own, recognised)]
        choices = " or ".join(
            f"{option('layout', own)} for {LAYOUTS[own].shape}"
            for own in ([recognised] if recognised in fitting else fitting)
        )
        problem = (
            f"which is not {name}'s {LAYOUTS[name].shape}" if name else "which could be several"
        )
        raise ValueError(
            f"{outputs}, {problem}. " + (f"Pass {choices}" if fitting else "None fits")
        )
    # Boxes alone are wanted of a known head: they keep its format.
    like = LAYOUTS[recognised if name == "rows" and recognised else name]
    if name == "yolo" and outputs.shapes[main][-2] == 4:
        raise ValueError(f"{outputs}, with no class scores: transpose it, to be read as rows")
    return Head(
        name,
        [main, *(outputs.partners(main, name) or ())],
        len(outputs.shapes[main]) == 3,
        check_upright("fmt", fmt or like.fmt),
        _class_channels(outputs, main, name, classes),
        guessed=layout is None and LAYOUTS[name].activation is not None,
        rotated=task == "obb",
    )
