"""`boxloss merge`, whose files are known by letter: the options of the third start with --c-."""

import dataclasses
from argparse import Namespace
from typing import Any

import boxloss

from .._api.fusing import check_fusable, merged_table
from .._files.table import BoxTable
from .._join.outline import JoinOptions
from .._join.stacking import stacked
from .._machine import in_threads
from .._wording import COMMAND_SOURCES, option
from .options import JOINING, LETTERS, READING, RENUMBERING


def _setting(options: Namespace, position: int, name: str) -> Any:
    own = getattr(options, f"{LETTERS[position : position + 1]}_{name}", None)
    return getattr(options, name) if own is None else own


def _check_options(options: Namespace) -> None:
    count = len(options.sources)
    for letter in LETTERS[count:]:
        for name in (*READING, *RENUMBERING):
            if getattr(options, f"{letter}_{name}", None) is not None:
                raise ValueError(f"{option(f'{letter}_{name}')} is for a file that was not given")
    for name in RENUMBERING:
        if count > 2 and getattr(options, name):
            raise ValueError(
                f"say which file {option(name)} is for: {option(f'b_{name}')} for the second, "
                f"{option(f'c_{name}')} for the third, and so on"
            )
    if options.iou is not None and options.iou >= 1:
        raise ValueError(f"--iou must be below 1, or no pair passes it; got {options.iou:g}")


def inputs_of(options: Namespace) -> list[str]:
    lists = (_setting(options, position, "names") for position in range(len(options.sources)))
    return [*options.sources, *filter(None, lists)]


def _read(options: Namespace, position: int) -> BoxTable:
    COMMAND_SOURCES.set({None: LETTERS[position]} if position < len(LETTERS) else {})
    reading = {name: _setting(options, position, name) for name in READING}
    return boxloss.read_boxes(options.sources[position], images=options.images, **reading)


def merged(options: Namespace) -> BoxTable:
    _check_options(options)
    tables = in_threads(lambda position: _read(options, position), range(len(options.sources)))
    COMMAND_SOURCES.set({})
    notes = check_fusable(tables, options.ignore_classes)
    in_tiles = options.method == "enclose"

    every, by_class = tables[0], not options.ignore_classes
    for position, table in enumerate(tables[1:], 1):
        if position < len(LETTERS):  # so that advice names this file's own flags
            letter = LETTERS[position]
            COMMAND_SOURCES.set({0: "a", 1: letter, **dict.fromkeys(RENUMBERING, letter)})
        joining = {name: _setting(options, position, name) for name in JOINING}
        every, alike = stacked(every, table, JoinOptions(**joining, in_parts=in_tiles))
        every = dataclasses.replace(every, source=f"the merge of the first {position + 1} files")
        by_class &= alike
        COMMAND_SOURCES.set({})

    # Fragments share only a strip, so their IoU is low.
    metric, threshold = ("ios", 0.1) if in_tiles else ("iou", 0.55)
    return merged_table(
        dataclasses.replace(every, facts=every.facts.adding(notes=notes)),
        tables,
        by_class,
        options.method,
        metric=options.metric or metric,
        threshold=threshold if options.iou is None else options.iou,
    )
