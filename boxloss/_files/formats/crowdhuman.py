"""CrowdHuman's .odgt: a JSON line for each image. The full-body box is read."""

from typing import Any

import msgspec

from ..raw import Facts, RawTable
from .listed import ListedImages
from .schemas import conform

_Sides = tuple[float, float, float, float]


class _Extra(msgspec.Struct):
    ignore: int = 0


class _Box(msgspec.Struct):
    tag: str | int = "person"
    fbox: _Sides | None = None
    box: _Sides | None = None  # of a detection
    score: float | None = None
    extra: _Extra = msgspec.field(default_factory=_Extra)


class _Image(msgspec.Struct):
    ID: str | int
    width: float | None = None
    height: float | None = None
    gtboxes: list[_Box] = []
    dtboxes: list[_Box] | None = None


def fits(images: list[Any]) -> bool:
    return "ID" in images[0] and bool(images[0].keys() & {"gtboxes", "dtboxes"})


def _row(box: _Box) -> tuple[Any, ...]:
    # A "mask" covers people who are not drawn one by one. Detections are tagged 1.
    label = "person" if box.tag in ("mask", 1) else box.tag
    return (
        *(box.fbox or box.box or (None,) * 4),
        label,
        box.score,
        box.tag == "mask" or box.extra.ignore == 1,
    )


def read(source: str, document: list[Any]) -> RawTable:
    images = ListedImages(
        ("image_name", "width", "height"),
        ("left", "top", "w", "h", "class_name", "score", "iscrowd"),
    )
    for number, image in enumerate(conform(document, list[_Image], source, "CrowdHuman"), 1):
        boxes = image.gtboxes if image.dtboxes is None else image.dtboxes
        images.add(
            f"{source}, image {number}", (image.ID, image.width, image.height), [*map(_row, boxes)]
        )
    return images.table(source, Facts("crowdhuman"))
