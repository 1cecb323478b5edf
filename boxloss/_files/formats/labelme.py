"""LabelMe: a JSON file for each image. Rectangles, polygons, circles and masks give boxes."""

import cmath
import math
from collections.abc import Iterable
from typing import Any

import msgspec

from ..errors import rotated
from ..raw import Facts, RawTable
from . import Files
from .listed import ListedImages, names_of_files
from .schemas import conform, enclosing


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    score: float | None = None
    difficult: bool | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def fits(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def _box(shape: _Shape, path: str) -> tuple[Any, ...]:
    points = shape.points
    degrees = 0.0
    if shape.shape_type in ("rotation", "oriented_rectangle"):
        if len(points) != 4:
            raise rotated(path, f"a shape of the type {shape.shape_type} lacks its four corners")
        first, second, third, _ = (complex(*point) for point in points)
        centre, half = (first + third) / 2, complex(abs(second - first), abs(third - second)) / 2
        points = [(own.real, own.imag) for own in (centre - half, centre + half)]
        degrees = math.degrees(cmath.phase(second - first))
    if shape.shape_type == "circle" and len(points) == 2:
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    return *enclosing(points), shape.label, shape.score, shape.difficult, degrees


def read(files: Files, documents: Iterable[Any]) -> RawTable:
    images = ListedImages(
        ("width", "height"),
        ("xmin", "ymin", "xmax", "ymax", "class_name", "score", "difficult", "rotation"),
    )
    written = []
    for path, document in zip(files.paths, documents, strict=True):
        image = conform(document, _Document, path, "LabelMe")
        shapes = [
            s for s in image.shapes if s.shape_type not in ("point", "points", "line", "linestrip")
        ]
        images.add(
            path, (image.image_width, image.image_height), [_box(shape, path) for shape in shapes]
        )
        written.append(image.image_path or "")
    return images.table(
        files.source,
        Facts("labelme", angles="cxcywh_deg"),
        "shape",
        names_of_files(files.names, written),
    )
