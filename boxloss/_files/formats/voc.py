"""PASCAL VOC: an XML file for each image."""

import math
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from ..errors import BadFileError
from ..raw import Facts, RawTable
from . import Files
from .listed import ListedImages, names_of_files

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def _turned(box: Element, place: str) -> list[str]:
    """roLabelImg's box as CVAT would give it: its edges before it is turned, and degrees."""
    try:
        x, y, w, h, angle = (
            float(box.findtext(name, "")) for name in ("cx", "cy", "w", "h", "angle")
        )
    except ValueError:
        raise BadFileError(place, "its robndbox needs numbers for cx, cy, w, h and angle") from None
    return list(map(repr, (x - w / 2, y - h / 2, x + w / 2, y + h / 2, math.degrees(angle))))


def _box(item: Element, path: str, number: int) -> tuple[str | None, ...]:
    text, edges = item.findtext, item.find("bndbox")
    if not (label := text("name")):
        raise BadFileError(f"{path}, object {number}", "the class name is missing")
    score, rotation = text("score") or text("confidence"), text("rotation") or text("angle")
    if (extra := item.find("attributes")) is not None:  # as CVAT writes them
        named = {(own.findtext("name") or "").lower(): own.findtext("value") for own in extra}
        score, rotation = score or named.get("score"), rotation or named.get("rotation")
    if (turned := item.find("robndbox")) is not None:
        *upright, degrees = _turned(turned, f"{path}, object {number}")
        return *upright, label, score, text("difficult"), degrees
    corners = [None] * 4 if edges is None else map(edges.findtext, _EDGES)
    return *corners, label, score, text("difficult"), rotation


def read(files: Files, roots: Iterable[tuple[str, Element]]) -> RawTable:
    images = ListedImages(
        ("width", "height"), (*_EDGES, "class_name", "score", "difficult", "rotation")
    )
    written: list[str] = []
    angles: str | None = "cxcywh_deg"
    for path, root in roots:
        # Not the <part>s inside the objects, which are hands and heads.
        boxes = [_box(item, path, k) for k, item in enumerate(root.findall("object"), 1)]
        size = root.find("size")
        images.add(
            path,
            (None, None) if size is None else (size.findtext("width"), size.findtext("height")),
            boxes,
        )
        if root.find("object/angle") is not None:  # no tool is known by it
            angles = None
        written.append((root.findtext("filename") or "").strip())
    return images.table(
        files.source, Facts("voc", angles=angles), "object", names_of_files(files.names, written)
    )
