"""What people call the four numbers of a box. File readers and the array functions share it."""

import re

# In order of preference, as `plain` spells them.
EDGE_NAMES = {
    "x1": [
        "xmin",
        "x1",
        "xtl",
        "minx",
        "left",
        "bbleft",
        "bboxleft",
        "bboxxmin",
        "bboxx1",
        "x0",
        "bboxx",
        "x",
    ],
    "y1": [
        "ymin",
        "y1",
        "ytl",
        "miny",
        "top",
        "bbtop",
        "bboxtop",
        "bboxymin",
        "bboxy1",
        "y0",
        "bboxy",
        "y",
    ],
    "x2": ["xmax", "x2", "xbr", "maxx", "right", "bboxxmax", "bboxx2"],
    "y2": ["ymax", "y2", "ybr", "maxy", "bottom", "bboxymax", "bboxy2"],
    "cx": ["cx", "xc", "xcenter", "xcentre", "centerx", "centrex"],
    "cy": ["cy", "yc", "ycenter", "ycentre", "centery", "centrey"],
    "w": ["bboxwidth", "bboxw", "boxwidth", "boxw", "bbwidth", "w", "width"],
    "h": ["bboxheight", "bboxh", "boxheight", "boxh", "bbheight", "h", "height"],
}
EDGES = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
    "yxyx": ("y1", "x1", "y2", "x2"),
}
CORNERS = tuple(f"{axis}{corner}" for corner in range(1, 5) for axis in "xy")
_EDGE_OF = {name: edge for edge, names in EDGE_NAMES.items() for name in names}


def plain(name: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def edges_named(names: list[str]) -> list[str | None]:
    """The edge that each of these plain names stands for."""
    if "x0" in names and "x2" not in names:  # counting from 0, x1 is the far side
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    return [_EDGE_OF.get(name) for name in names]


def formats_named(names: list[str]) -> list[str] | None:
    """The formats that four columns so named, in this order, could hold. None if it is unclear."""
    names = [plain(name) for name in names]
    edges = tuple(edges_named(names))
    if len(edges) != 4 or None in edges:
        return None
    formats = [fmt for fmt, own in EDGES.items() if own == edges]
    if formats == ["xyxy"]:
        formats.append("xyxy_inclusive")
        if names[0] == "left":
            formats.append("ltrb")
    elif formats == ["xywh"] and names[0] in ("x", "bboxx"):
        formats.append("cxcywh")
    return formats
