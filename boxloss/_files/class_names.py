"""The list that gives class numbers their names."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._wording import option
from .catalog import Catalog, texts
from .decoding import read_text
from .errors import BadFileError
from .folders import split_named
from .table import BoxTable

LIST_FILES = ("classes.txt", "labels.txt", "labelmap.txt")
YAML = (".yaml", ".yml")
# COCO's 80 classes have these ids, from the 91 of its paper.
COCO_IDS = np.setdiff1d(np.arange(1, 91), [12, 26, 29, 30, 45, 66, 68, 69, 71, 83], True)


class ClassList(NamedTuple):
    path: Path
    names: list[str]


def read_yaml(path: Path, encoding: str | None) -> dict[str, Any]:
    import yaml

    try:
        document = yaml.load(read_text(path, encoding), yaml.BaseLoader)  # values stay text
    except (yaml.YAMLError, RecursionError) as error:
        raise BadFileError(path, f"not YAML: {' '.join(str(error).split())}") from None
    return document if isinstance(document, dict) else {}


def read_names(path: Path, encoding: str | None = None) -> list[str]:
    if path.suffix.lower() not in YAML:
        return [line.strip() for line in read_text(path, encoding).split("\n") if line.strip()]
    names = read_yaml(path, encoding).get("names", [])
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadFileError(path, "names must be a list, or a mapping from 0, 1, 2 and so on")
    return names


def lists_in(folder: Path, encoding: str | None) -> Iterator[ClassList]:
    for name in sorted(os.listdir(folder)):
        if name.lower() in LIST_FILES or name.endswith(".names"):
            yield ClassList(folder / name, read_names(folder / name, encoding))
        elif name.endswith(YAML):
            with suppress(BadFileError):  # YAML files have many other uses
                yield ClassList(folder / name, read_names(folder / name, encoding))


def list_beside(folder: Path, encoding: str | None) -> ClassList | None:
    """Where Darknet, CVAT, labelImg, Roboflow or Ultralytics keep it, relative to the labels."""
    place = Path(os.path.abspath(folder))
    for _ in range(4):
        lists = {tuple(found.names): found for found in lists_in(place, encoding) if found.names}
        if len(lists) > 1:
            choices = " and ".join(str(found.path) for found in lists.values())
            raise BadFileError(
                choices, f"they list different classes: choose with {option('names')}"
            )
        if lists:
            return next(iter(lists.values()))
        own, parent = place.name.lower(), place.parent.name.lower()
        if not (own.startswith(("labels", "obj")) or split_named(own) or parent == "labels"):
            break
        place = place.parent
    return None


def with_class_names(table: BoxTable, names: Sequence[str] | None) -> BoxTable:
    """The table, with its class numbers counting through `names`."""
    labels = table.labels
    if names is None or not (table.count or labels.known):
        return table
    if labels.ids is None and labels.names is not None:  # the names may be for the other source
        note = f"{table.source} names its own classes, so the given names are not applied to it."
        return dataclasses.replace(table, facts=table.facts.adding(notes=[note]))
    if labels.ids is None or labels.ids.dtype.kind == "O":
        raise BadFileError(table.source, "class names were given, but it has no class numbers")
    used = labels.ids[labels.counts() > 0]
    facts, first = table.facts, table.facts.first_class
    if facts.format == "coco" and used.min(initial=1) > 0 and used.max(initial=0) == len(names):
        note = f"The class ids of {table.source} end at {len(names)}, so the names count from 1."
        facts, first = facts.adding(notes=[note]), 1
    ids = np.arange(len(names)) + (first if used.min(initial=first) >= first else 0)
    if table.facts.format == "ultralytics" and len(names) == 80 and used.max(initial=0) > 80:
        ids = COCO_IDS
    numbers = labels.ids[labels.codes]
    if not np.isin(used, ids).all():
        row = int((~np.isin(numbers, ids)).argmax())
        raise BadFileError(
            table.place(row),
            f"class {numbers[row]} is not among the {len(names)} names, which count from {first}",
        )
    return dataclasses.replace(
        table,
        labels=Catalog(np.searchsorted(ids, numbers), ids, texts(list(map(str, names)))),
        facts=dataclasses.replace(facts, numbered_classes=True),
    )
