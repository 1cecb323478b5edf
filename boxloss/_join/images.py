"""The ordinary readings of which images are the same ones."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._files.catalog import Catalog, as_texts, texts
from .._files.errors import BadFileError
from .._files.identity import Keys, Partners, folder_names, name_keys, pair_up, split_paths
from .._files.pictures import is_picture, without_suffix
from .._types import Array, Indices
from .._wording import counted, option
from .outline import JoinOptions, Outline, both

_LAST_NUMBER = re.compile(r"(\d{1,18})\D*$")
_MEANINGS = {
    "name": "by the names of their files",
    "stem": "by their file names without folders",
    "alias": "by their other names, as an annotation file's own name and the name in it differ",
    "id": "by id",
    "number": "by their frame numbers, or the numbers in their names",
}


class ImageReading(NamedTuple):
    key: str
    offset: int = 0  # is added to the second source's numbers

    @property
    def meaning(self) -> str:
        shift = f", with {self.offset:+} added to the second's" if self.offset else ""
        return _MEANINGS[self.key] + shift

    @property
    def options(self) -> str:
        shift = f" {option('image_offset', self.offset)}" if self.offset else ""
        return option("image_key", self.key) + shift


def shifted(values: Array, offset: int) -> Array:
    return values + offset if offset and values.dtype.kind != "O" else values


def _paths(folders: Array | None, names: Array | None) -> Array:
    parts = [as_texts(part) for part in (folders, names) if part is not None]
    return parts[0] if len(parts) == 1 else np.asarray(parts[0] + "/" + parts[1])


def _first_of(*parts: Array | None) -> Array | None:
    return next((part for part in parts if part is not None), None)


def _numbered(catalog: Catalog, offset: int) -> tuple[Array | None, Array]:
    """The video or folder of each image, and its number: None where a name has none."""
    folders = catalog.scopes
    if catalog.names is None:
        numbers = _first_of(catalog.frames, catalog.ids)
        return folders, shifted(catalog.titles if numbers is None else numbers, offset)
    own_folders, files = split_paths(catalog.names)
    if catalog.frames is not None:
        videos = catalog.names if not all(map(is_picture, files)) else texts(own_folders)
        return _paths(folders, videos), shifted(catalog.frames, offset)
    found = (_LAST_NUMBER.search(without_suffix(file)) for file in files)
    last = [
        str(int(own[1]) + offset) if own else file for own, file in zip(found, files, strict=True)
    ]
    return _paths(folders, texts(own_folders)), texts(last)


def _scopes_differ(a: Catalog, b: Catalog) -> bool:
    """Whether both name their videos or subsets, and no name is in both."""
    if a.scopes is None or b.scopes is None:
        return False
    first, second = (
        set().union(*folder_names(c.scopes.tolist()).values())
        for c in (a, b)
        if c.scopes is not None
    )
    return first.isdisjoint(second)


def _keys(a: Catalog, b: Catalog, reading: ImageReading) -> Iterator[Keys]:
    key, offset = reading
    if key != "stem" and _scopes_differ(a, b):
        yield np.zeros(a.size, int), np.ones(b.size, int)
        return
    frames: list[Keys] = []
    if key == "number":
        (folders1, own), (folders2, other) = _numbered(a, 0), _numbered(b, offset)
    else:
        folders1, folders2 = a.scopes, b.scopes
        choices = {"id": ("ids", "names"), "alias": ("aliases", "names", "ids")}.get(
            key, ("names", "ids")
        )
        own, other = (_first_of(*(getattr(c, part) for part in choices)) for c in (a, b))  # type: ignore[assignment]
        if (
            a.frames is not None
            and b.frames is not None
            and all(x is not None for x in (_first_of(own, folders1), _first_of(other, folders2)))
        ):
            frames, offset = [(a.frames, shifted(b.frames, offset))], 0
        else:
            own, other = _first_of(own, a.frames), _first_of(other, b.frames)  # type: ignore[assignment]
        other = other if other is None else shifted(other, offset)
    numeric = [part is not None and part.dtype.kind != "O" for part in (own, other)]
    if all(numeric) and (folders1 is None or folders2 is None) and not frames:
        yield own, other
        return
    yield from name_keys(
        _paths(folders1, own),
        _paths(folders2, other),
        numbered=any(numeric),
        by_folder=key != "stem",
        also=frames,
    )
    if a.ids is not None and b.ids is not None:
        yield a.ids, b.ids


def partners_under(first: Outline, second: Outline, reading: ImageReading) -> Partners:
    a, b = first.images, second.images
    if a.known and b.known:
        return pair_up(_keys(a, b, reading), a.size, b.size)
    # A source that names no image is on the other's only one.
    none = np.empty(0, np.intp)
    return Partners(np.full(b.size, 0 if a.size == b.size == 1 else -1), (none, none))


def _frame_offset(first: Outline, second: Outline) -> int:
    own, other = first.facts.first_frame, second.facts.first_frame
    return 0 if own is None or other is None else own - other


def _are_lists(first: Outline, second: Outline) -> bool:
    return first.facts.format == second.facts.format == "list of records"


def _stated_readings(first: Outline, second: Outline) -> list[ImageReading]:
    """Those that what the sources hold allows, the likeliest first."""
    a, b = first.images, second.images
    if _are_lists(first, second):  # their aliases, where they have ids, are their positions
        have_ids = a.aliases is not None and b.aliases is not None
        return [ImageReading("name" if have_ids else "alias")]
    framed = [
        o.images.frames is not None or o.facts.first_frame is not None for o in (first, second)
    ]
    by_number = ImageReading("number", _frame_offset(first, second))
    if by_number.offset:
        return [by_number]
    aliases = [] if a.aliases is None and b.aliases is None else [ImageReading("alias")]
    if a.names is not None and b.names is not None:
        by_name = [ImageReading("name"), *aliases]
        return [*by_name, by_number] if any(framed) else by_name
    return [ImageReading("id"), ImageReading("name"), *aliases, by_number]


def other_readings(first: Outline, second: Outline, chosen: ImageReading) -> Iterable[ImageReading]:
    a, b = first.images, second.images
    if not (a.known and b.known):
        return []
    readings = [*_stated_readings(first, second), ImageReading("stem")]
    if a.ids is not None and b.ids is not None:
        readings.append(ImageReading("id"))
    if chosen.key in ("id", "number") or a.names is None or b.names is None or b.frames is not None:
        readings += [chosen._replace(offset=chosen.offset + step) for step in (-1, 1)]
    return [reading for reading in dict.fromkeys(readings) if reading != chosen]


def _refuse_doubt(
    first: Outline, second: Outline, doubtful: tuple[Indices, Indices]
) -> BadFileError:
    def titles(catalog: Catalog, entries: Indices) -> list[str]:
        names = [repr(title) for title in catalog.titles[entries[:2]].tolist()]
        if len(set(names)) < len(names) and catalog.ids is not None:
            return [
                f"{name} of id {own}"
                for name, own in zip(names, catalog.ids[entries], strict=False)
            ]
        return names

    one, several = sorted(
        (titles(first.images, doubtful[0]), titles(second.images, doubtful[1])), key=len
    )
    return BadFileError(both(first, second), f"the image {one[0]} could be {' or '.join(several)}")


def read_images(
    first: Outline, second: Outline, options: JoinOptions
) -> tuple[ImageReading, Indices]:
    """The reading that the user gave, or else the one under which the most images are found."""
    readings = _stated_readings(first, second)
    if options.image_key is not None:
        readings = [ImageReading(options.image_key, _frame_offset(first, second))]
    if options.image_offset is not None:
        readings = [reading._replace(offset=options.image_offset) for reading in readings]
    best: tuple[ImageReading, Partners] | None = None
    for reading in readings:
        found = partners_under(first, second, reading)
        if best is None or (found.paired > best[1].paired and not len(found.doubtful[0])):
            best = reading, found
        if best[1].paired == min(first.images.size, second.images.size):
            break
    assert best is not None
    if len(best[1].doubtful[0]):
        raise _refuse_doubt(first, second, best[1].doubtful)
    return best[0], best[1].of_second


def image_notes(
    first: Outline, second: Outline, reading: ImageReading, partners: Indices, in_parts: bool
) -> list[str]:
    a, b, notes = first.images, second.images, []
    if _are_lists(first, second) and not reading.offset and (partners >= 0).all():
        unequal = f"Lists of {a.size:,} and {b.size:,} records are joined by position."
        return [unequal] if a.size != b.size and reading.key == "alias" else []
    ids_as_names = (
        reading.key == "name"
        and a.ids is not None
        and b.ids is not None
        and (a.names is None or b.names is None)
    )
    if (
        ids_as_names
        or reading.offset
        or (reading.key == "number" and (a.names is not None or b.names is not None))
        or reading.key == "alias"
    ):
        notes.append(f"Images are joined {reading.meaning}.")
    if not in_parts and (extra := int(np.count_nonzero(partners < 0))):
        notes.append(
            f"{first.source} does not list {counted(extra, 'image')} of {second.source}, "
            f"such as {min(b.titles[partners < 0].tolist())!r}."
        )
    return notes
