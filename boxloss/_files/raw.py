"""What a reader is given, and what it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from .._arrays.scenes import Progress
from .._types import Array, Indices
from .layouts import Layout

PathLike: TypeAlias = str | os.PathLike[str]
Place: TypeAlias = Callable[[int], str]
# A NumPy array, a `Coded` or an Arrow array; or a function that returns one, if it is needed.
Column: TypeAlias = Any


class Request(NamedTuple):
    """The options of `read_boxes`, checked."""

    layout: Layout = Layout()
    names: Sequence[str] | None = None
    split: str | None = None
    images: PathLike | None = None
    encoding: str | None = None
    decimal: str | None = None
    progress: Progress = None


class Columns(NamedTuple):
    """Columns of one length, under the source's own names."""

    header: Sequence[str]
    values: Sequence[Column]
    place: Place

    @classmethod
    def of(cls, columns: Mapping[str, Column], place: Place) -> "Columns":
        """Those that are not None."""
        present = {name: column for name, column in columns.items() if column is not None}
        return cls(list(present), list(present.values()), place)


class Federation(NamedTuple):
    """LVIS's lists. A pair is a row of the list of images, and the id of a class."""

    negative: Array  # pairs where the class is known to be absent
    not_exhaustive: Array  # pairs where only some objects of the class have boxes
    frequency: Mapping[Any, str]  # "r", "c" or "f", by class id


@dataclass(frozen=True)
class Facts:
    """What a source says beside its columns."""

    format: str = "table"
    inputs: tuple[str, ...] = ()  # the absolute paths that were read; no output may replace them
    notes: tuple[str, ...] = ()
    options: tuple[tuple[str, object], ...] = ()  # that it was read with, for reports
    first_frame: int | None = None  # what the format's frames count from
    first_class: int = 0  # the number of the first class in a list of names
    numbered_classes: bool = False  # the class numbers are places in such a list, and no ids
    assumed_fmt: str | None = None  # the box format, if it is only the custom
    angles: str | None = None  # the format whose convention its angles follow
    unused: tuple[str, ...] = ()  # columns that could be the image or class that the source lacks
    pictures: str | None = None  # the folder in which its pictures were found
    federation: Federation | None = None
    bare_results: bool = False  # a COCO list of results, with no list of images

    def adding(self, inputs: Sequence[str] = (), notes: Sequence[str] = ()) -> "Facts":
        return replace(self, inputs=(*self.inputs, *inputs), notes=(*self.notes, *notes))


@dataclass(frozen=True)
class RawTable:
    """A source's columns, found but not yet understood."""

    source: str
    boxes: Columns
    # The images that the source lists. A box's row among them is in `owners`, or found by id.
    images: Columns | None = None
    owners: Indices | None = None
    classes: Columns | None = None  # likewise found by id
    class_names: Sequence[str] | None = None  # a list that goes with numbered classes
    untyped: bool = False  # it is text, so "7" may be a number
    separator: str = ","
    named_by_format: bool = False  # the header is the format's, so a layout cannot replace it
    laid_out: bool = False  # the reader has applied the layout
    normalized: bool = False
    first_row: int = 0  # in the whole dataset, if this is a piece of one
    facts: Facts = field(default_factory=Facts)

    def with_facts(self, **facts: Any) -> "RawTable":
        return replace(self, facts=replace(self.facts, **facts))

    def adding(self, inputs: Sequence[str] = (), notes: Sequence[str] = ()) -> "RawTable":
        return replace(self, facts=self.facts.adding(inputs, notes))


class Evidence:
    """Answers to "does any row ...?", the only kind of question that shapes how rows are read.

    For a piece of a dataset, `elsewhere` holds what the other pieces answered with yes. So every
    piece is read as the whole would be.
    """

    def __init__(self, elsewhere: frozenset[str] = frozenset()) -> None:
        self.elsewhere = elsewhere
        self.answers: dict[str, bool] = {}

    def any(self, question: str, here: object) -> bool:
        self.answers[question] = bool(here) or question in self.elsewhere
        return self.answers[question]
