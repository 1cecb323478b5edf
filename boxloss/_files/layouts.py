"""What each column of a table means, from its header or from the user's `layout`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .table import BadFileError

_FILE_NAMES = "imagename filename imagepath imagefile filepath imgname imgpath rgbpath file path"
# In order of preference, without case, spaces or punctuation.
_NAMES = {
    "x1": "xmin x1 xtl minx left bbleft bboxleft bboxx x",
    "y1": "ymin y1 ytl miny top bbtop bboxtop bboxy y",
    "x2": "xmax x2 xbr maxx right",
    "y2": "ymax y2 ybr maxy bottom",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "bboxwidth bboxw boxwidth boxw bbwidth w width",
    "h": "bboxheight bboxh boxheight boxh bbheight h height",
    "image": f"{_FILE_NAMES} image img images",
    "image_id": "imageid imgid imageids",
    "frame": "frame frameid framenumber frameindex",
    "video": "video videoid videoname sequence seq",
    "label": "labelname classname categoryname label class category cls labels classes",
    "name": "name",
    "label_id": "categoryid classid labelid",
    "score": "score confidence conf prob probability scores confs",
    "crowd": "crowd iscrowd isgroupof difficult ignore",
    "id": "id annotationid boxid trackid",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
}
_EDGES = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
}
_SHORT_FORMS = {
    **_EDGES,
    "yxyx": ("y1", "x1", "y2", "x2"),
    "yolo": ("label", *_EDGES["cxcywh"], "score", "normalized"),
    "mot": ("frame", "id", *_EDGES["xywh"], "score"),
}
_KNOWN = {name for names in _NAMES.values() for name in names.split()}
LAYOUT_HELP = (
    'give the layout option (--layout): yolo, mot, or the columns in order, as in "label score '
    'xywh". Boxes are xyxy, xywh, cxcywh or yxyx; add the word normalized if they run from 0 to 1'
)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def holds_file_names(header: str) -> bool:
    return plain(header) in _FILE_NAMES.split()


class Layout(NamedTuple):
    columns: tuple[str, ...] = ()
    normalized: bool = False
    preset: str = ""  # "yolo" and "mot" files may have fewer or more columns than are named


def parse_layout(text: str | None) -> Layout:
    words = [word for word in re.split(r"[\s,]+", (text or "").lower()) if word]
    names = [name for word in words for name in _SHORT_FORMS.get(word, [plain(word)])]
    flags = ("normalized", "normalised")
    if unknown := [name for name in names if name and name not in _KNOWN and name not in flags]:
        raise ValueError(
            f"the layout has the unknown word {unknown[0]!r}. It takes "
            f"{', '.join([*_SHORT_FORMS, *_NAMES])}, normalized, and _ for a column to skip"
        )
    columns = tuple(name for name in names if name not in flags)
    return Layout(
        columns, len(columns) < len(names), words[0] if words in (["yolo"], ["mot"]) else ""
    )


class Roles(NamedTuple):
    """The position of the column that plays each role."""

    fmt: str
    edges: tuple[int, ...]
    others: dict[str, int]
    normalized: bool


def find_roles(header: Sequence[str], source: str) -> Roles | None:
    """None if `header` does not name the four numbers of a box."""
    names = [plain(name) for name in header]
    found = {}
    for role, choices in _NAMES.items():
        if name := next((name for name in choices.split() if name in names), None):
            found[role] = names.index(name)
    fmt = next((fmt for fmt, edges in _EDGES.items() if found.keys() >= set(edges)), None)
    if fmt is None:
        return None
    if twice := [header[at] for at in found.values() if names.count(names[at]) > 1]:
        raise BadFileError(f"{source}: more than one column is called {twice[0]!r}")
    edges = tuple(found.pop(role) for role in _EDGES[fmt])
    open_images = {"imageid", "labelname", "xmin"} <= set(names)
    if names[edges[0]] == "x" and "detectionid" in names:  # Roboflow's x and y are the centre
        fmt = "cxcywh"
    return Roles(fmt, edges, found, open_images)


def layout_names(layout: Layout, width: int, source: str) -> list[str]:
    """A name for each of `width` columns."""
    names = list(layout.columns)
    if not names:
        raise BadFileError(f"{source}: nothing says what its {width} columns are; {LAYOUT_HELP}")
    if (layout.preset, width) == ("yolo", 5) or (layout.preset == "mot" and width >= 6):
        return (names + [""] * width)[:width]
    if len(names) != width:
        raise BadFileError(f"{source}: it has {width} columns, but the layout names {len(names)}")
    return names
