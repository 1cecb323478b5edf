"""What each column of a table means, by its name."""

from collections.abc import Sequence
from typing import NamedTuple

from .._formulas.column_names import CORNERS, EDGE_NAMES, EDGES, edges_named, plain
from .errors import BadFileError

FILE_NAMES = [
    "imagename",
    "filename",
    "imagepath",
    "imagefile",
    "filepath",
    "imgname",
    "imgpath",
    "rgbpath",
    "file",
    "path",
]
# In order of preference, as `plain` spells them. One column plays each of these roles.
ROLES = {
    "image": [*FILE_NAMES, "image", "img", "images"],
    "image_id": ["imageid", "imgid", "imageids"],
    "alias": ["imagealias"],
    "frame": [
        "frame",
        "frameid",
        "framenumber",
        "frameindex",
        "frameidx",
        "framenum",
        "frameno",
        "videoframe",
    ],
    "label_name": ["labelname", "classname", "categoryname"],
    "label": ["label", "class", "category", "cls", "labels", "classes", "categories"],
    "name": ["name"],
    "label_id": ["categoryid", "classid", "labelid"],
    "score": ["score", "confidence", "conf", "prob", "probability", "scores", "confs"],
    "crowd": ["crowd", "iscrowd", "isgroupof"],
    "ignore": ["ignore", "difficult"],
    "ignore_region": ["ignoreregion"],
    "id": ["id", "annotationid", "boxid", "bboxid", "trackid", "trackerid"],
    "area": ["area"],
    "image_width": ["imagewidth", "imgwidth", "imgw"],
    "image_height": ["imageheight", "imgheight", "imgh"],
    "normalized": ["normalized", "normalised"],
    "angle": ["angle", "rotation", "theta", "rot", "angledeg", "anglerad", "bboxangle", "boxangle"],
}
for _role in ("label_name", "label", "label_id", "score"):
    ROLES[_role] += [
        prefix + name
        for prefix in ("pred", "predicted", "detection", "det", "gt", "true", "object", "obj")
        for name in ROLES[_role]
    ]
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names}
# Every column with one of these names helps to identify the image, the outermost first.
SCOPES = [
    "subset",
    "split",
    "task",
    "taskid",
    "camera",
    "cameraid",
    "cam",
    "scene",
    "sceneid",
    "video",
    "videoid",
    "videoname",
    "videopath",
    "videofile",
    "clip",
    "clipid",
    "sequence",
    "sequenceid",
    "sequencename",
    "seq",
    "seqid",
    "folder",
    "dir",
    "directory",
]
# Columns that hold whole boxes, or all the boxes of an image.
BOX_LISTS = (*EDGES, "bbox", "box", "boxes", "bboxes")
NESTED = (*BOX_LISTS, "objects", "predictionstring")
KNOWN = {*SCOPES, *(name for names in (*ROLES.values(), *EDGE_NAMES.values()) for name in names)}
KNOWN.update(CORNERS)
_CORNERS_FROM_0 = ("x0", "y0", *CORNERS[:6])


class Roles(NamedTuple):
    """The position of the column that plays each role."""

    fmt: str | None  # None if the header does not name the numbers of a box
    edges: tuple[int, ...]
    others: dict[str, int]
    scopes: list[int]


def find_roles(header: Sequence[str], source: str) -> Roles:
    names = [plain(name) for name in header]
    found = {}
    for role, choices in ROLES.items():
        if name := next((name for name in choices if name in names), None):
            found[role] = names.index(name)
    edges_of = edges_named(names)
    for edge, choices in EDGE_NAMES.items():
        rivals = [at for at, own in enumerate(edges_of) if own == edge]
        if rivals:
            found[edge] = min(rivals, key=lambda at: [*choices, names[at]].index(names[at]))
    fmt = next((fmt for fmt, edges in EDGES.items() if found.keys() >= set(edges)), None)
    if fmt and (twice := [header[at] for at in found.values() if names.count(names[at]) > 1]):
        raise BadFileError(source, f"more than one column is called {twice[0]!r}")
    edges = tuple(found.pop(edge) for edge in EDGES[fmt]) if fmt else ()
    for corners in (_CORNERS_FROM_0, CORNERS):
        if set(corners) <= set(names):
            fmt, edges = "quad", tuple(map(names.index, corners))
    for role, side in (("image_width", "width"), ("image_height", "height")):
        if side in names and names.index(side) not in edges and fmt != "xyxy":
            found.setdefault(role, names.index(side))
    if edges and "r" in names and fmt != "xyxy" and "g" not in names:  # xywhr, and no colour
        found.setdefault("angle", names.index("r"))
    if edges and names[edges[0]] == "x" and "detectionid" in names:  # Roboflow's is the centre
        fmt = "cxcywh"
    return Roles(fmt, edges, found, [names.index(name) for name in SCOPES if name in names])


def role_of(name: str) -> str | None:
    return _ROLE_OF.get(plain(name))


def names_boxes(header: Sequence[str], source: str) -> bool:
    return bool(find_roles(header, source).fmt) or any(plain(name) in NESTED for name in header)


def is_wanted(name: str) -> bool:
    """Whether a column so named could matter."""
    return plain(name) in KNOWN or plain(name) in (*NESTED, "r", "g", "detectionid")
