"""Apple's CreateML JSON. Its x and y are the centre."""

from typing import Any

import msgspec

from ..raw import Facts, RawTable
from .listed import ListedImages
from .schemas import conform


class _Coordinates(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float


class _Annotation(msgspec.Struct):
    label: str | int
    coordinates: _Coordinates
    confidence: float | None = None


class _Image(msgspec.Struct):
    image: str | None = None
    imagefilename: str | None = None
    annotations: list[_Annotation] = []
    annotation: list[_Annotation] = []


def fits(images: list[Any]) -> bool:
    keys = images[0].keys()
    return bool(keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"})


def read(source: str, document: list[Any]) -> RawTable:
    images = ListedImages(("image_name",), ("cx", "cy", "w", "h", "class_name", "confidence"))
    for number, image in enumerate(conform(document, list[_Image], source, "CreateML"), 1):
        boxes = [
            (*msgspec.structs.astuple(box.coordinates), box.label, box.confidence)
            for box in image.annotations + image.annotation
        ]
        images.add(f"{source}, image {number}", (image.image or image.imagefilename,), boxes)
    return images.table(source, Facts("createml"))
