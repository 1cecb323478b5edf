"""The ordinary readings of which classes are the same ones."""

import re
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .._files.catalog import as_texts, texts
from .._files.class_names import COCO_IDS
from .._files.errors import BadFileError
from .._files.identity import pair_up
from .._types import Array, Indices
from .._wording import counted, option
from .outline import JoinOptions, Outline, both

_NO_CLASS = -(2**62)
_MAPS = {
    "80to91": "positions among COCO's 80 classes, and the first's as its 91 ids",
    "91to80": "COCO's 91 ids, and the first's as positions among its 80 classes",
    "position": "positions in the first's list of classes",
}


class ClassReading(NamedTuple):
    by_name: bool = False
    offset: int = 0
    mapping: str | None = None

    @property
    def meaning(self) -> str:
        if self.by_name:
            return "by name"
        shift = f"shifted by {self.offset:+}" if self.offset else "as written"
        if self.mapping is None:
            return f"with the second's class ids {shift}"
        aside = f", {shift}," if self.offset else ""
        return f"with the second's class ids{aside} as {_MAPS[self.mapping]}"

    @property
    def options(self) -> str:
        offset = option("class_offset", self.offset)
        if self.mapping is None:
            return offset
        mapping = option("class_map", self.mapping)
        return f"{offset} {mapping}" if self.offset else mapping


BY_NAME, AS_WRITTEN = ClassReading(by_name=True), ClassReading()


def _is_numbered(outline: Outline) -> bool:
    return outline.labels.ids is not None and outline.labels.ids.dtype.kind != "O"


def _look_up(table: Array, positions: Array) -> Array:
    inside = (positions >= 0) & (positions < len(table))
    return np.where(inside, table[positions * inside], _NO_CLASS + np.arange(len(positions)))


def numbers_under(first: Outline, second: Outline, reading: ClassReading) -> Array:
    """The second's class numbers, as the first would write them."""
    numbers = second.labels.ids
    assert numbers is not None
    if reading.mapping == "91to80":
        positions = _NO_CLASS - np.arange(1, COCO_IDS[-1] + 2)
        positions[COCO_IDS] = np.arange(len(COCO_IDS))
        numbers = _look_up(positions, numbers)
    numbers = numbers + reading.offset if reading.offset else numbers
    if reading.mapping == "80to91":
        return _look_up(COCO_IDS, numbers)
    if reading.mapping == "position" and first.labels.ids is not None:
        return _look_up(np.sort(first.labels.ids), numbers)
    return numbers


def _claims(outline: Outline, names: Array) -> Array:
    """A class with no boxes, such as Roboflow's parent, yields its name to one with some."""
    used = outline.boxes_by_label > 0
    taken = set(names[used].tolist())
    pairs = enumerate(zip(names.tolist(), used.tolist(), strict=True))
    return texts(
        [
            name if has_boxes or name not in taken else (id(outline), k)
            for k, (name, has_boxes) in pairs
        ]
    )


def _by_names(first: Outline, second: Outline, second_names: Array) -> Indices:
    exact = [
        texts([normalize("NFC", name) for name in as_texts(names)])
        for names in (first.labels.titles, second_names)
    ]
    loose = [texts([re.sub(r"[\s_]+", " ", name.casefold()) for name in names]) for names in exact]
    keys = [(_claims(first, loose[0]), _claims(second, loose[1])), (exact[0], exact[1])]
    if first.labels.ids is not None and second.labels.ids is not None:
        keys.append((first.labels.ids, second.labels.ids))
    found = pair_up(keys, first.labels.size, second.labels.size)
    if len(doubtful := found.doubtful[1]) and second.boxes_by_label[doubtful].any():
        raise BadFileError(
            both(first, second),
            f"one has several classes called {second_names[doubtful[0]]!r}, and no ids tell "
            "which is meant",
        )
    return found.of_second


def partners_under(first: Outline, second: Outline, reading: ClassReading) -> Indices:
    a, b = first.labels, second.labels
    if reading.by_name:
        return _by_names(first, second, b.titles)
    numbers = numbers_under(first, second, reading)
    if a.ids is not None:
        return pair_up([(a.ids, numbers)], a.size, b.size).of_second
    # The first has only names, so the numbers choose again from the second's own list.
    assert b.ids is not None
    own = dict(zip(b.ids.tolist(), b.titles.tolist(), strict=True)) if b.names is not None else {}
    return _by_names(
        first, second, texts([str(own.get(number, number)) for number in numbers.tolist()])
    )


def stated_reading(first: Outline, second: Outline, options: JoinOptions) -> ClassReading:
    a, b = first.labels, second.labels
    if options.class_offset is not None or options.class_map is not None:
        if not _is_numbered(second):
            raise BadFileError(second.source, "it has no class numbers to shift or map")
        return ClassReading(False, options.class_offset or 0, options.class_map)
    if a.ids is None or b.ids is None or (a.names is not None and b.names is not None):
        return BY_NAME
    counts_from_one = (
        second.facts.format == "ultralytics" and _is_numbered(second) and b.ids.min() > 0
    )
    return (
        ClassReading(offset=-1)
        if counts_from_one and first.facts.numbered_classes and first.facts.first_class == 0
        else AS_WRITTEN
    )


def other_readings(
    first: Outline, second: Outline, stated: ClassReading
) -> dict[ClassReading, bool]:
    """Each, and whether the sources allow it, so that the boxes may choose it unasked."""
    if not _is_numbered(second) or (stated.by_name and not second.facts.numbered_classes):
        return {BY_NAME: True} if first.labels.names is None and not stated.by_name else {}
    readings = [ClassReading(offset=offset) for offset in (0, -1, 1)]
    readings += [ClassReading(False, 0, "80to91"), ClassReading(False, -1, "80to91")]
    readings += [ClassReading(False, 0, "91to80"), ClassReading(False, 1, "91to80")]
    if first.labels.names is not None:
        readings.append(ClassReading(False, 0, "position"))
    found = dict.fromkeys(readings, False)
    if second.facts.format == "ultralytics" and (
        first.facts.numbered_classes or second.images.names is not None
    ):
        # It counts from 1, from 0 in older versions, and for COCO itself by COCO's ids.
        found |= dict.fromkeys([*readings[:2], ClassReading(False, 0, "91to80")], True)
    found[BY_NAME] = True  # the names of classes may be numerals
    del found[stated]
    return found


def class_notes(
    first: Outline,
    second: Outline,
    reading: ClassReading,
    partners: Indices,
    given: bool,
    in_parts: bool,
) -> list[str]:
    a, b, notes = first.labels, second.labels, []
    if not reading.by_name and not given:
        if reading != AS_WRITTEN:
            notes.append(f"Classes are joined {reading.meaning}, as Ultralytics writes them.")
        elif first.facts.numbered_classes != second.facts.numbered_classes or (
            second.facts.numbered_classes and (a.names is None) != (b.names is None)
        ):
            notes.append(
                "Classes are joined by number. If the two number them differently, give the "
                f"class names ({option('names')})."
            )
    if reading.by_name and a.names is not None and b.names is not None:
        pairs = zip(
            a.names[partners[partners >= 0]].tolist(), b.names[partners >= 0].tolist(), strict=True
        )
        if respelled := [
            pair for pair in pairs if normalize("NFC", pair[0]) != normalize("NFC", pair[1])
        ]:
            notes.append(
                "Class names are joined whatever their case, as {!r} is with {!r}.".format(
                    *respelled[0]
                )
            )
    strangers = b.titles[(partners < 0) & (second.boxes_by_label > 0)].tolist()
    if strangers and not in_parts:
        notes.append(
            f"{first.source} does not have {counted(len(strangers), 'class', 'classes')} of "
            f"{second.source}, such as {min(strangers)!r}."
        )
    return notes


def spelling_notes(outline: Outline) -> list[str]:
    """Classes of one source stay apart, as "a" and "A" may be two letters. But it may be a slip."""
    if outline.labels.names is None:
        return []
    spellings: dict[str, set[str]] = {}
    for name in outline.labels.names[outline.boxes_by_label > 0].tolist():
        spellings.setdefault(name.casefold(), set()).add(name)
    alike = [sorted(names) for names in spellings.values() if len(names) > 1]
    return [
        f"{outline.source} has {own[0]!r} and {own[1]!r}, which count as two classes."
        for own in alike[:1]
    ]
