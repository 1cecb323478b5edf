"""The list that gives YOLO's class numbers their names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from .lines import read_lines
from .table import BadFileError, BoxTable, Catalog, texts

LIST_FILES = ("classes.txt", "labels.txt", "labelmap.txt")


def read_names(path: Path) -> list[str]:
    lines = read_lines(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return [line.strip() for line in lines if line.strip()]
    import yaml

    try:
        document = yaml.load("".join(lines), yaml.BaseLoader)  # every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        raise BadFileError(f"{path}: not YAML: {error}") from None
    names = document.get("names", []) if isinstance(document, dict) else []
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadFileError(f"{path}: names must be a list, or a mapping from 0, 1, 2 and so on")
    return names


def _lists_in(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    for name in sorted(os.listdir(folder)):
        if name in LIST_FILES or name.endswith(".names"):
            yield folder / name, read_names(folder / name)
        elif name.endswith((".yaml", ".yml")):
            with suppress(BadFileError):  # YAML files have many other uses
                yield folder / name, read_names(folder / name)


def names_beside(folder: Path) -> list[str] | None:
    """The list where Darknet, CVAT, labelImg or Ultralytics keep it, relative to the labels."""
    folder = folder.resolve()
    places = [folder]
    if folder.name.lower().startswith(("labels", "obj")):
        places.append(folder.parent)
    if "labels" in (folder.name.lower(), folder.parent.name.lower()):
        places += folder.parents[:2]
    for place in places:
        lists = {tuple(names): path for path, names in _lists_in(place) if names}
        if len(lists) > 1:
            choices = " and ".join(map(str, lists.values()))
            raise BadFileError(f"{choices} list different classes: choose with the names option")
        if lists:
            return list(next(iter(lists)))
    return None


def named_labels(table: BoxTable, names: Sequence[str]) -> Catalog:
    """The table's labels, with class k called `names[k]`."""
    labels = table.labels
    if not table.count:
        return labels
    if labels.ids is None or labels.ids.dtype.kind == "O":
        raise BadFileError(f"{table.source}: class names were given, but it has no class numbers")
    numbers = labels.ids[labels.codes]
    if (bad := (numbers < 0) | (numbers >= len(names))).any():
        row = int(bad.argmax())
        raise BadFileError(
            f"{table.place(row)}: class {numbers[row]} is not among the {len(names)} names, "
            "which count from 0"
        )
    return Catalog(numbers, np.arange(len(names)), texts(list(names)), positional=True)
