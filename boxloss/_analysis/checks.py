"""Refuse two files that do not belong together, and note what may surprise.

The checks see a few facts and no boxes, so a job in partitions can gather the facts and check once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._files.table import BadFileError, BoxTable, Catalog
from .._wording import counted
from .joining import Joined


class Overview(NamedTuple):
    """One file."""

    source: str
    boxes: int
    images: Catalog  # the first three will do
    labels: Catalog  # its codes need only show which classes have boxes
    scored: bool
    normalized: bool

    @classmethod
    def of(cls, table: BoxTable) -> "Overview":
        scored = table.score is not None
        return cls(table.source, table.count, table.images, table.labels, scored, table.normalized)


class Contact(NamedTuple):
    """What shows once two files' images are joined."""

    shared_images: int
    extra_images: int  # of the second file
    reach: Sequence[float]  # each file's largest coordinate
    sized: bool  # the size of some image is known
    partly_normalized: bool

    @classmethod
    def of_all(cls, parts: Sequence["Contact"]) -> "Contact":
        shared, extra, reach, sized, partly = zip(*parts, strict=True)
        return cls(sum(shared), sum(extra), np.max(reach, axis=0).tolist(), any(sized), any(partly))


def _examples(*catalogs: Catalog) -> str:
    first, second = (
        ", ".join(map(repr, catalog.titles[:3].tolist())) if catalog.known else "none named"
        for catalog in catalogs
    )
    return f"the first has {first}, the second {second}"


def no_shared_image(first: Overview, second: Overview) -> BadFileError:
    examples = _examples(first.images, second.images)
    return BadFileError(f"{first.source} and {second.source} share no image: {examples}")


def _check_images(first: Overview, second: Overview, contact: Contact) -> list[str]:
    if not contact.shared_images:
        raise no_shared_image(first, second)
    if extra := contact.extra_images:
        return [f"{first.source} does not list {counted(extra, 'image')} of {second.source}."]
    return []


def check_classes(first: Overview, second: Overview, joined: Joined) -> list[str]:
    a, b, sources, notes = first.labels, second.labels, f"{first.source} and {second.source}", []
    if not (a.known and b.known):
        bare = second if a.known else first
        return [f"{bare.source} names no classes, so any two boxes may match."]
    advice = "Give the class names (--names), or ignore classes (--ignore-classes)"
    if not joined.shared:
        raise BadFileError(f"{sources} share no class: {_examples(a, b)}. {advice}")
    if (a.positional or b.positional) and (a.names is None) != (b.names is None):
        listed, numbered = joined[:2] if b.names is None else joined[1::-1]
        if not np.isin(numbered, listed).all():
            raise BadFileError(f"{sources} number their classes differently. {advice}")
        notes.append(
            "Classes are joined by number, as only one file names them. "
            "If the two number them differently, give the class names (--names)."
        )
    used = joined.second[np.bincount(b.codes, minlength=b.size) > 0]
    if strangers := joined.titles[np.setdiff1d(used, joined.first)].tolist():
        notes.append(
            f"{first.source} does not have {counted(len(strangers), 'class', 'classes')} of "
            f"{second.source}, such as {min(strangers)!r}."
        )
    return notes


def _check_pixels(files: Sequence[Overview], contact: Contact) -> None:
    pixels_expected = max(contact.reach) > 32 or contact.sized
    for file, reach in zip(files, contact.reach, strict=True):
        if 0 < reach <= 1.5 and pixels_expected and not file.normalized:
            raise BadFileError(
                f"{file.source} has coordinates from 0 to 1 where pixels are expected: "
                "add the word normalized to its layout"
            )


def review(
    files: Sequence[Overview],
    contact: Contact,
    classes: Joined | None,
    min_scores: Sequence[float | None],
) -> list[str]:
    """Every check, and the notes. `classes` is None if they are ignored."""
    first, second = files
    notes = []
    if first.boxes and second.boxes:
        notes += _check_images(first, second, contact)
        notes += [] if classes is None else check_classes(first, second, classes)
        _check_pixels(files, contact)
    for file, least in zip(files, min_scores, strict=True):
        if least is not None and file.boxes and not file.scored:
            notes.append(f"{file.source} has no scores, so all its boxes are kept.")
        if file.boxes and not file.images.known:
            notes.append(f"{file.source} names no images, so it counts as one image.")
    if contact.partly_normalized:
        notes.append(
            "Images that only one file has boxes on keep coordinates from 0 to 1, "
            "where their size is unknown."
        )
    return notes
