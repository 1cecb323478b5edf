"""CVAT XML: images or tracks, of one task or of a whole project."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ..catalog import texts
from ..errors import BadFileError
from ..raw import Facts, RawTable
from . import Files
from .listed import ListedImages

_EDGES = ("xtl", "ytl", "xbr", "ybr")
_Box = tuple[str | None, ...]


class _Image(NamedTuple):
    subset: str
    task: str
    name: str
    size: tuple[str | None, str | None]
    boxes: list[_Box]


def _box(box: Element, label: str | None) -> _Box:
    extra = {item.get("name", "").lower(): item.text for item in box.findall("attribute")}
    crowd = extra.get("iscrowd") or extra.get("is_crowd")
    ignore = extra.get("difficult") or extra.get("ignore") or extra.get("ignored")
    score = extra.get("score") or extra.get("confidence")
    return *map(box.get, _EDGES), label, score, crowd, ignore, box.get("rotation")


def _images(root: Element, file: str) -> Iterator[_Image]:
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}

    def scope(item: Element) -> tuple[str, str]:
        number = item.get("task_id")
        name = tasks[number].findtext("name") if number in tasks else None
        unique = [task.findtext("name") for task in tasks.values()].count(name) == 1
        return item.get("subset") or "default", name if name and unique else number or file

    for image in root.findall("image"):
        boxes = [_box(box, box.get("label")) for box in image.findall("box")]
        yield _Image(
            *scope(image), image.get("name", ""), (image.get("width"), image.get("height")), boxes
        )
    frames: dict[tuple[str, ...], _Image] = {}
    for track in root.findall("track"):
        task, own = tasks.get(track.get("task_id"), root), scope(track)
        size = task.findtext(".//original_size/width"), task.findtext(".//original_size/height")
        for box in track.findall("box"):
            if box.get("outside") != "1":
                name = f"frame_{box.get('frame', ''):0>6}"
                frame = frames.setdefault((*own, name), _Image(*own, name, size, []))
                frame.boxes.append(_box(box, track.get("label")))
    yield from frames.values()


def read(files: Files, roots: Iterable[tuple[str, Element]]) -> RawTable:
    listed = ListedImages(
        ("image_name", "width", "height"),
        (*_EDGES, "class_name", "score", "iscrowd", "difficult", "rotation"),
    )
    subsets, tasks, video = [], [], False
    for (path, root), file in zip(roots, files.names, strict=True):
        if root.find("object") is not None or root.find("annotation") is not None:
            raise BadFileError(path, "<annotations> is CVAT's root, but it holds VOC's elements")
        for image in _images(root, file):
            listed.add(f"{path}, image {image.name!r}", (image.name, *image.size), image.boxes)
            subsets.append(image.subset)
            tasks.append(image.task)
            video |= image.name.startswith("frame_")
    scopes = {
        key: texts(own) for key, own in (("subset", subsets), ("task", tasks)) if len(set(own)) > 1
    }
    return listed.table(
        files.source,
        Facts("cvat", angles="cxcywh_deg", first_frame=0 if video else None),
        "box",
        scopes,
    )
