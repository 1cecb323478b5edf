"""The keyword options of a call on sources, and reading them all."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from .._arrays.scenes import Progress
from .._detectors.sources import is_model, predictions
from .._files.raw import PathLike
from .._files.reading import Names, Source, read_boxes
from .._files.table import BoxTable
from .._join.outline import ImageSize, JoinOptions
from .._machine import in_threads


class ReadOptions(TypedDict, total=False):
    """Those of `read_boxes`, for every source of a call."""

    layout: str | None
    names: Names
    split: str | None
    images: PathLike | None
    encoding: str | None
    decimal: str | None


class PairOptions(ReadOptions, total=False):
    """And those of `JoinOptions`."""

    ignore_classes: bool
    image_size: ImageSize
    image_key: str | None
    image_offset: int | None
    class_offset: int | None
    class_map: str | None


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], JoinOptions]:
    if unknown := options.keys() - PairOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    reading = {name: own for name, own in options.items() if name in ReadOptions.__annotations__}
    return reading, JoinOptions(
        **{name: own for name, own in options.items() if name not in reading}
    )


def files_then_models(
    sources: Sequence[Source],
    read: Callable[[int], BoxTable],
    run: Callable[[int, BoxTable | None], BoxTable],
    threads: int | None = None,
) -> list[BoxTable]:
    """Files are read at the same time. Models then run on the images of the last other source.

    `read` and `run` take a source's position.
    """
    others = [at for at, source in enumerate(sources) if not is_model(source)]
    files = sum(isinstance(sources[at], str | os.PathLike) for at in others)
    tables = dict(zip(others, in_threads(read, others, threads if files > 1 else 1), strict=True))
    beside = tables[others[-1]] if others else None
    return [tables[at] if at in tables else run(at, beside) for at in range(len(sources))]


def read_all(
    sources: list[Source],
    reading: Mapping[str, Any],
    threads: int | None = None,
    progress: Progress = None,
) -> list[BoxTable]:
    def run(at: int, beside: BoxTable | None) -> BoxTable:
        folder, names = reading.get("images"), reading.get("names")
        return predictions(sources[at], folder, beside, progress, names=names)

    return files_then_models(sources, lambda at: read_boxes(sources[at], **reading), run, threads)
