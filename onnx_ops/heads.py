"""Where a detector's outputs keep boxes, scores and classes. `recognition.py` finds that out."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from boxloss._types import Array


class HeadLayout(NamedTuple):
    shape: str  # for messages
    fmt: str = "xyxy"
    # "classes": a score for each class. "best": one score and a class number. None: boxes only.
    scores: Literal["classes", "best"] | None = None
    activation: Literal["softmax", "sigmoid"] | None = None  # softmax's last class is "nothing"
    channels_first: bool = False
    objectness: bool = False  # follows the box, and multiplies the classes' scores
    separate: bool = False  # the scores are an output of their own
    normalized: bool | None = False  # None: it is not known
    needs_nms: bool = False
    confident: float = 0.25
    lineage: Literal["yolo", "detr", "torchvision"] = "yolo"  # it decides how pictures are fed


_DETR = HeadLayout("logits (B, N, classes + 1) and boxes (B, N, 4)", "cxcywh", "classes")._replace(
    activation="softmax", separate=True, normalized=True, confident=0.5, lineage="detr"
)
LAYOUTS = {
    "yolo": HeadLayout(
        "(B, 4 + classes, N)", "cxcywh", "classes", channels_first=True, needs_nms=True
    ),
    "yolov5": HeadLayout(
        "(B, N, 5 + classes)", "cxcywh", "classes", objectness=True, needs_nms=True
    ),
    "end2end": HeadLayout("(B, N, 6)", scores="best"),
    "detr": _DETR,
    "detr_sigmoid": _DETR._replace(
        shape="logits (B, N, classes) and boxes (B, N, 4)", activation="sigmoid", confident=0.25
    ),
    "torchvision": HeadLayout(
        "boxes (N, 4), scores (N,) and labels (N,)",
        scores="best",
        separate=True,
        lineage="torchvision",
    ),
    "rows": HeadLayout("(B, N, 4 + more)", normalized=None),
}
TO_THE_END = 2**31 - 1


class Part(NamedTuple):
    """Some channels of an output, or with no `start`, an output that has no axis of channels."""

    output: str
    start: int | None = None
    stop: int = TO_THE_END


class Head(NamedTuple):
    """One model's layout. Graphs save it as JSON."""

    layout_name: str
    outputs: list[str]  # of the boxes, then any of the scores and of the labels
    batched: bool
    fmt: str
    classes: int | None  # the channels of class scores, if more follow them
    guessed: bool = False  # whether it is softmax or sigmoid, which shapes cannot tell
    rotated: bool = False  # the last channel is an angle, in radians clockwise

    @property
    def layout(self) -> HeadLayout:
        return LAYOUTS[self.layout_name]

    def parts(self) -> dict[str, Part]:
        """The boxes, and whichever it has of the angles, objectness, scores and labels."""
        layout, (main, *others) = self.layout, self.outputs
        parts = {"boxes": Part(main, 0, 4)}
        if self.rotated:
            parts["angles"] = Part(main, -1)
        if layout.objectness:
            parts["objectness"] = Part(main, 4, 5)
        if layout.scores == "classes":
            output, start = (others[0], 0) if layout.separate else (main, 4 + layout.objectness)
            stop = start + self.classes if self.classes else TO_THE_END
            parts["class_scores"] = Part(output, start, stop)
        elif layout.scores and layout.separate:
            parts |= {"scores": Part(others[0]), "labels": Part(others[1])}
        elif layout.scores:
            parts |= {"scores": Part(main, 4, 5), "labels": Part(main, 5, 6)}
        return parts

    def arrays(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """Views of the parts, each of shape (B, N, channels)."""
        views = {}
        for name, (output, start, stop) in self.parts().items():
            array = outputs[output] if self.batched else outputs[output][None]
            array = array.swapaxes(1, 2) if self.layout.channels_first else array
            views[name] = array[..., None] if start is None else array[..., start:stop]
        return views
