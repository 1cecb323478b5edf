"""PASCAL VOC: an XML file for each image."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from ..errors import BadFileError, rotated
from ..raw import Facts, RawTable
from . import Files
from .listed import ListedImages, names_of_files

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def _box(item: Element, path: str, number: int) -> tuple[str | None, ...]:
    text, edges = item.findtext, item.find("bndbox")
    if item.find("robndbox") is not None:
        raise rotated(f"{path}, object {number}", "it has a robndbox")
    if not (label := text("name")):
        raise BadFileError(f"{path}, object {number}", "the class name is missing")
    score, rotation = text("score") or text("confidence"), text("rotation") or text("angle")
    if (extra := item.find("attributes")) is not None:  # as CVAT writes them
        named = {(own.findtext("name") or "").lower(): own.findtext("value") for own in extra}
        score, rotation = score or named.get("score"), rotation or named.get("rotation")
    corners = [None] * 4 if edges is None else map(edges.findtext, _EDGES)
    return *corners, label, score, text("difficult"), rotation


def read(files: Files, roots: Iterable[tuple[str, Element]]) -> RawTable:
    images = ListedImages(
        ("width", "height"), (*_EDGES, "class_name", "score", "difficult", "rotation")
    )
    written = []
    for path, root in roots:
        # Not the <part>s inside the objects, which are hands and heads.
        boxes = [_box(item, path, k) for k, item in enumerate(root.findall("object"), 1)]
        size = root.find("size")
        images.add(
            path,
            (None, None) if size is None else (size.findtext("width"), size.findtext("height")),
            boxes,
        )
        written.append((root.findtext("filename") or "").strip())
    return images.table(files.source, Facts("voc"), "object", names_of_files(files.names, written))
