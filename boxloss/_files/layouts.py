"""The user's `layout`: names for the columns of a source that does not name them."""

import re
from typing import NamedTuple

from .._formulas.column_names import CORNERS, EDGES, plain
from .._formulas.encodings import ANGLES
from .._wording import option
from .errors import BadFileError
from .roles import KNOWN, ROLES

# Text formats that have a reader of their own.
PRESETS = ("yolo", "yolo-segment", "yolo-pose", "yolo-obb", "mot", "kitti")


class Layout(NamedTuple):
    columns: tuple[str, ...] = ()  # "" for one to skip
    normalized: bool = False
    preset: str = ""
    angles: str | None = None  # the format whose convention an angle follows

    @property
    def box_format(self) -> str | None:
        """If the layout says only what the four numbers of a box are."""
        return next((fmt for fmt, edges in EDGES.items() if edges == self.columns), None)


def layout_help() -> str:
    return (
        f"give the layout option ({option('layout')}): yolo, mot, kitti, or the columns in order, "
        'as in "label score xywh". Boxes are xyxy, xywh, cxcywh or yxyx; add the word normalized '
        "if they run from 0 to 1"
    )


def parse_layout(text: str | None) -> Layout:
    words = [word for word in re.split(r"[\s,]+", (text or "").lower()) if word]
    normalized = any(word in ROLES["normalized"] for word in words)
    words = [word for word in words if word not in ROLES["normalized"]]
    preset = words[0] if len(words) == 1 and words[0] in PRESETS else ""
    short_forms = {
        **EDGES,
        **dict.fromkeys(ANGLES, (*EDGES["cxcywh"], "angle")),
        "quad": CORNERS,
        **dict.fromkeys(PRESETS[:4], ("label", *EDGES["cxcywh"], "score")),
        "mot": ("frame", "id", *EDGES["xywh"], "score"),
        "kitti": ("label", "", "", "", *EDGES["xyxy"], *[""] * 7, "score"),
    }
    columns = tuple(name for word in words for name in short_forms.get(word, [plain(word)]))
    if unknown := [name for name in columns if name and name not in KNOWN]:
        raise ValueError(
            f"the layout has the unknown word {unknown[0]!r}. It takes "
            f"{', '.join([*short_forms, *ROLES, 'video'])}, and _ for a column to skip"
        )
    angles = next((word for word in words if word in ANGLES), None)
    return Layout(columns, normalized or any(word in PRESETS[:4] for word in words), preset, angles)


def layout_names(layout: Layout, width: int, source: str) -> list[str]:
    """A name for each of `width` columns."""
    names = list(layout.columns)
    if not names:
        raise BadFileError(source, f"nothing says what its {width} columns are; {layout_help()}")
    lacks_only_score = layout.preset and width == len(names) - 1
    if lacks_only_score or (layout.preset == "mot" and width > len(names)):
        return (names + [""] * width)[:width]
    if len(names) != width:
        raise BadFileError(source, f"it has {width} columns, but the layout names {len(names)}")
    return names
