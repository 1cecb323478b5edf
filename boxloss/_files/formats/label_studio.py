"""Label Studio's JSON and JSON-MIN exports. Its coordinates are percentages."""

import cmath
import math
import re
from typing import Any
from urllib.parse import unquote

import msgspec

from ..errors import BadFileError
from ..pictures import is_picture
from ..raw import Facts, RawTable
from .listed import ListedImages
from .schemas import conform, enclosing

_UPLOAD_PREFIX = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-")  # which it puts before a file's name


class _Value(msgspec.Struct):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float | None = None
    points: list[tuple[float, float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    labels: list[str] = []
    # JSON-MIN has these here.
    original_width: float | None = None
    original_height: float | None = None


class _Result(msgspec.Struct):
    id: str | int | None = None
    value: _Value = msgspec.field(default_factory=_Value)
    score: float | None = None
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    score: float | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    predictions: list[_Annotation | int] = []  # an export may give only their ids


def _regions_of_short_form(task: dict[str, Any]) -> list[Any]:
    lists = (own for own in task.values() if isinstance(own, list))
    return [
        item for own in lists for item in own if isinstance(item, dict) and "original_width" in item
    ]


def fits(tasks: list[Any]) -> bool:
    return isinstance(tasks[0].get("data"), dict) or any(
        isinstance(task, dict) and _regions_of_short_form(task) for task in tasks[:100]
    )


def _long_form(task: Any) -> Any:
    if not isinstance(task, dict) or "data" in task:
        return task
    return {
        "data": task,
        "annotations": [{"result": [{"value": own} for own in _regions_of_short_form(task)]}],
    }


def _image_name(task: _Task, place: str) -> str:
    links = [unquote(own) for own in task.data.values() if isinstance(own, str)]
    links = [link.partition("?d=")[2] or link.partition("?")[0] for link in links]
    name = next(filter(is_picture, links), None) or task.data.get("image")
    if not isinstance(name, str):
        raise BadFileError(place, "its data names no picture")
    return _UPLOAD_PREFIX.sub("", name)


def _boxes(
    annotation: _Annotation, place: str
) -> tuple[tuple[float | None, ...], list[tuple[Any, ...]]]:
    """The image's size, and its boxes in pixels."""
    size: tuple[float | None, ...] = (None, None)
    regions: dict[Any, tuple[Any, ...]] = {}
    for number, result in enumerate(annotation.result):
        value = result.value
        if value.height is not None or value.rectanglelabels:  # a key point has only a width
            if value.x is None or value.y is None or value.width is None or value.height is None:
                raise BadFileError(place, f"region {number + 1} lacks x, y, width or height")
            far_corner = value.x + value.width, value.y + value.height
            corners = enclosing([(value.x, value.y), far_corner])
        elif value.points:
            corners = enclosing(value.points)
        else:
            continue
        size = (
            result.original_width or value.original_width,
            result.original_height or value.original_height,
        )
        if None in size:
            raise BadFileError(
                place, "a region lacks original_width, so its percentages give no pixels"
            )
        pixels = [edge * side / 100 for edge, side in zip(corners, size * 2, strict=True)]  # type: ignore[operator]
        if value.rotation:  # it turns about its top left corner, and we turn about the centre
            half = complex(pixels[2] - pixels[0], pixels[3] - pixels[1]) / 2
            shift = half * cmath.rect(1, math.radians(value.rotation)) - half
            pixels = [
                edge + by for edge, by in zip(pixels, (shift.real, shift.imag) * 2, strict=True)
            ]
        label = next(iter(value.rectanglelabels or value.polygonlabels or value.labels), None)
        key = (
            number if result.id is None else str(result.id)
        )  # a region has a result for each control
        if label is not None or key not in regions:
            score = annotation.score if result.score is None else result.score
            regions[key] = (*pixels, label, score, value.rotation)
    return size, list(regions.values())


def read(source: str, document: list[Any]) -> RawTable:
    tasks = conform([*map(_long_form, document)], list[_Task], source, "Label Studio")
    images = ListedImages(
        ("image_name", "width", "height"),
        ("xmin", "ymin", "xmax", "ymax", "class_name", "score", "rotation"),
    )
    annotated, several = any(task.annotations for task in tasks), 0
    for number, task in enumerate(tasks):
        place = f"{source}, task {number + 1}"
        given = (
            task.annotations
            if annotated
            else [p for p in task.predictions if isinstance(p, _Annotation)]
        )
        given = [own for own in given if not own.was_cancelled]
        several += len(given) > 1
        chosen = ([own for own in given if own.ground_truth] or given or [_Annotation()])[-1]
        size, boxes = _boxes(chosen, place)
        images.add(
            place,
            (_image_name(task, place), *size),
            [(*b[:5], None if annotated else b[5], b[6]) for b in boxes],
        )
    note = (
        f"{several:,} tasks of {source} have several annotations: the one marked as ground truth, "
        "or else the last, is read."
    )
    return images.table(
        source, Facts("label studio", angles="cxcywh_deg", notes=(note,) * bool(several)), "region"
    )
