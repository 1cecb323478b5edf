"""PASCAL VOC and CVAT XML. Expat loads no external entities, and limits entity expansion."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from .table import BadFileError, BoxTable, Catalog, by_name, texts

_VOC_EDGES = ("xmin", "ymin", "xmax", "ymax")
_CVAT_EDGES = ("xtl", "ytl", "xbr", "ybr")
_TRUE = ("1", "true", "yes", "1.0")


class _Image(NamedTuple):
    name: str
    size: tuple[str | None, str | None]
    path: str
    where: str  # what its boxes are called, for messages
    boxes: list[tuple[str | None, ...]]  # four edges, label, score and crowd flag, as text


def _voc(root: Element, path: str) -> _Image:
    boxes = []
    for item in root.findall("object"):  # not the <part>s inside, which are hands and heads
        text, edges = item.findtext, item.find("bndbox")
        corners = [None] * 4 if edges is None else map(edges.findtext, _VOC_EDGES)
        boxes.append(
            (*corners, text("name"), text("score") or text("confidence"), text("difficult"))
        )
    size = root.find("size")
    sides = (None, None) if size is None else (size.findtext("width"), size.findtext("height"))
    return _Image((root.findtext("filename") or "").strip(), sides, path, "object", boxes)


def _cvat_box(box: Element, label: str | None, path: str, where: str) -> tuple[str | None, ...]:
    if box.get("rotation", "0").strip("0."):
        raise BadFileError(f"{path}, {where}: a box is rotated, and boxloss takes upright boxes")
    extra = {item.get("name", "").lower(): item.text for item in box.findall("attribute")}
    crowd = extra.get("difficult") or extra.get("iscrowd") or extra.get("is_crowd")
    return *map(box.get, _CVAT_EDGES), label, extra.get("score"), crowd


def _cvat(root: Element, path: str) -> Iterator[_Image]:
    for image in root.findall("image"):
        name = image.get("name", "")
        where = f"image {name!r}, box"
        boxes = [_cvat_box(box, box.get("label"), path, where) for box in image.findall("box")]
        yield _Image(name, (image.get("width"), image.get("height")), path, where, boxes)
    size = root.findtext(".//original_size/width"), root.findtext(".//original_size/height")
    frames: dict[str, _Image] = {}
    for track in root.findall("track"):
        for box in track.findall("box"):
            if box.get("outside") != "1":
                name = f"frame_{box.get('frame', ''):0>6}"
                frame = frames.setdefault(name, _Image(name, size, path, f"{name}, box", []))
                frame.boxes.append(_cvat_box(box, track.get("label"), path, name))
    yield from frames.values()


def _images(path: str) -> Iterable[_Image]:
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    try:
        root = fromstring(data)
    except (ParseError, ValueError, LookupError) as error:
        raise BadFileError(f"{path}: not well-formed XML: {error}") from None
    if root.tag not in ("annotation", "annotations"):
        raise BadFileError(
            f"{path}: the root is <{root.tag}>, not VOC's <annotation> or CVAT's <annotations>"
        )
    if root.tag == "annotation":
        return [_voc(root, path)]
    if root.find("object") is not None or root.find("annotation") is not None:
        raise BadFileError(f"{path}: <annotations> is CVAT's root, but it holds VOC's elements")
    return _cvat(root, path)


def _side(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:  # sizes are optional, and tools write "Unspecified"
        return np.nan


def read_xml(source: str, paths: Iterable[str]) -> BoxTable:
    images = [image for path in paths for image in _images(path)]
    names = [image.name for image in images]
    if not all(names) or len(set(names)) < len(names):  # <filename> is often missing or copied
        folder = source if os.path.isdir(source) else os.path.dirname(source)
        names = [
            os.path.relpath(image.path, folder or ".")[:-4]
            if image.where == "object"
            else image.name
            for image in images
        ]
    counts = np.array([len(image.boxes) for image in images], np.intp)
    owners, firsts = np.arange(len(images)).repeat(counts), counts.cumsum() - counts
    columns = list(zip(*(box for image in images for box in image.boxes), strict=True)) or [()] * 7

    def place(row: int) -> str:
        image = images[owners[row]]
        return f"{image.path}, {image.where} {row - firsts[owners[row]] + 1}"

    def numbers(values: tuple[str | None, ...], what: str) -> list[float]:
        parsed: list[float] = []
        try:
            parsed.extend(map(float, values))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            text = values[len(parsed)]
            cause = f"is {text!r}, not a number" if text else "is missing"
            raise BadFileError(f"{place(len(parsed))}: {what} {cause}") from None
        return parsed

    labels = [(label or "").strip() for label in columns[4]]
    if "" in labels:
        raise BadFileError(f"{place(labels.index(''))}: the class name is missing")
    return BoxTable(
        source,
        np.column_stack([numbers(*pair) for pair in zip(columns, _VOC_EDGES, strict=False)]),
        Catalog(owners, names=texts(names)),
        by_name(labels),
        crowd=np.array([(flag or "").strip().lower() in _TRUE for flag in columns[6]], bool),
        place=place,
        score=np.array(numbers(columns[5], "the score")) if any(columns[5]) else None,
        sizes=np.array([[_side(side) for side in image.size] for image in images]).reshape(-1, 2),
    )
