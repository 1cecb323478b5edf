"""Collect the images of a format that lists each with its boxes, as XML and most JSON do."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..catalog import texts
from ..identity import split_paths
from ..pictures import without_suffix
from ..raw import Columns, Facts, RawTable


class ListedImages:
    """A row is a tuple with a value, or None, for each name of its header."""

    def __init__(self, image_header: Sequence[str], box_header: Sequence[str]) -> None:
        self._headers = image_header, box_header
        self._images: list[tuple[Any, ...]] = []
        self._boxes: list[tuple[Any, ...]] = []
        self._counts: list[int] = []
        self._places: list[str] = []

    def add(self, place: str, image: tuple[Any, ...], boxes: Sequence[tuple[Any, ...]]) -> None:
        self._images.append(image)
        self._boxes += boxes
        self._counts.append(len(boxes))
        self._places.append(place)

    def table(
        self,
        source: str,
        facts: Facts,
        box_noun: str = "box",
        image_columns: Mapping[str, Any] | None = None,
    ) -> RawTable:
        counts, places = np.array(self._counts, np.intp), self._places
        owners, firsts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts

        def box_place(row: int) -> str:
            return f"{places[owners[row]]}, {box_noun} {row - firsts[owners[row]] + 1}"

        images, boxes = (
            dict(
                zip(
                    header,
                    map(texts, zip(*rows, strict=True) if rows else [()] * len(header)),
                    strict=True,
                )
            )
            for header, rows in zip(self._headers, (self._images, self._boxes), strict=True)
        )
        return RawTable(
            source,
            Columns.of(boxes, box_place),
            Columns.of({**images, **(image_columns or {})}, places.__getitem__),
            owners,
            named_by_format=True,
            facts=facts,
        )


def names_of_files(files: Sequence[str], written: Sequence[str]) -> dict[str, Any]:
    """The image of each annotation file, from the file's own name and the name written in it.

    The written name is often missing, copied from another file, or stale after a renaming. Where
    both names could be meant, the other becomes an alias for the join to try.
    """
    stems = map(without_suffix, split_paths(texts(written))[1])
    agree = [file.rpartition("/")[2] == stem for file, stem in zip(files, stems, strict=True)]
    usable = all(written) and len(set(written)) == len(written)
    if usable and all(agree):
        return {"image_name": texts(written)}
    by_file = texts(
        [
            file if without_suffix(name) == name else file + os.path.splitext(name)[1]
            for file, name in zip(files, written, strict=True)
        ]
    )
    if not usable:
        return {"image_name": by_file}
    first, second = (by_file, texts(written)) if any(agree) else (texts(written), by_file)
    return {"image_name": first, "image_alias": second}
