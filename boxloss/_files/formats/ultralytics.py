"""Ultralytics datasets: `data.yaml` and its splits, and label folders with their pictures."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..._wording import counted, option
from ..catalog import texts
from ..class_names import list_beside, read_names, read_yaml
from ..decoding import read_text
from ..errors import BadFileError
from ..folders import list_folder, split_named
from ..pictures import picture_size, without_suffix
from ..raw import Columns, RawTable, Request
from ..roles import find_roles
from . import READERS, Files, check_memory, inputs_of

_SPLITS = ("train", "val", "test")


def _swapped(path: str, old: str, new: str) -> str | None:
    """With its last folder called `old` renamed, as Ultralytics pairs labels and pictures."""
    before, found, after = os.path.join(os.path.abspath(path), "").rpartition(
        f"{os.sep}{old}{os.sep}"
    )
    return os.path.normpath(os.path.join(before + os.sep, new, after)) if found else None


def _with_pictures(
    raw: RawTable, labelled: list[str], pictures: dict[str, str], folder: str
) -> RawTable:
    """`pictures` gives a picture's name for each stem. One with no label file is an empty image."""
    assert raw.images is not None
    stems = [*labelled, *sorted(pictures.keys() - set(labelled))]
    columns = {"image_name": texts([pictures.get(stem, stem) for stem in stems])}
    if raw.normalized:
        sizes = [
            picture_size(os.path.join(folder, pictures[stem]))
            if stem in pictures
            else (np.nan, np.nan)
            for stem in stems
        ]
        columns["width"], columns["height"] = np.array(sizes, float).reshape(-1, 2).T
    raw = raw.with_facts(pictures=os.path.abspath(folder))
    return dataclasses.replace(raw, images=Columns.of(columns, stems.__getitem__))


def _keypoint_shape(document: dict[str, Any], path: Path) -> tuple[int, int] | None:
    try:
        count, size = map(int, document["kpt_shape"]) if "kpt_shape" in document else (0, 0)
    except (TypeError, ValueError):
        raise BadFileError(path, "kpt_shape must be two integers") from None
    return (count, size) if count else None


def read_label_folder(files: Files, request: Request) -> RawTable:
    """With the class names and the pictures that lie where YOLO tools keep them."""
    from .text_files import read_labels

    assert files.listing is not None
    found = None if request.names else list_beside(Path(files.source), request.encoding)
    is_yaml = found is not None and found.path.suffix.lower() in (".yaml", ".yml")
    keypoints = (
        _keypoint_shape(read_yaml(found.path, request.encoding), found.path)
        if found and is_yaml
        else None
    )
    raw = read_labels(files, request, keypoints)
    at = find_roles(raw.boxes.header, raw.source).others
    if found and ("label" in at or "label_id" in at or not len(raw.owners)):  # type: ignore[arg-type]
        raw = dataclasses.replace(raw, class_names=found.names).adding([str(found.path)])

    # All the labels may lie deeper, as in valid/labels.
    inner = (
        os.path.commonpath(
            [os.path.dirname(path) or "." for path in (files.paths[0], files.paths[-1])]
        )
        or "."
    )
    folder = _swapped(inner, "labels", "images")
    if folder is None or not os.path.isdir(folder):
        folder = inner if files.listing.pictures else None  # Darknet keeps them together
    if folder is None:
        return raw
    stems = (
        [os.path.relpath(path, inner)[:-4] for path in files.paths]
        if inner != files.source
        else files.names
    )
    pictures = {without_suffix(name): name for name in list_folder(folder).pictures}
    return _with_pictures(raw, stems, pictures, folder) if pictures.keys() & set(stems) else raw


def lists_splits(path: Path, request: Request) -> bool:
    document = read_yaml(path, request.encoding)
    return "names" in document and any(document.get(split) for split in _SPLITS)


def _locate(entry: str, document: dict[str, Any], yaml: Path) -> str:
    """Datasets get moved, and Roboflow writes `../valid/images` for what lies beside the file."""
    here, root = yaml.absolute().parent, str(document.get("path") or "")
    roots = (here / root, here, here.parent / root, here.parent / "datasets" / root)
    tail = "/".join(entry.replace("\\", "/").rstrip("/").split("/")[-2:])
    for path in (*(base / entry for base in roots), here / entry.removeprefix("../"), here / tail):
        if path.exists() or os.path.isdir(_swapped(str(path), "images", "labels") or ""):
            return os.path.normpath(path)
    raise BadFileError(yaml, f"it gives {entry}, which is not in {os.path.normpath(roots[0])}")


def _files_of(
    entry: str, encoding: str | None
) -> tuple[dict[str, str], list[str], tuple[str, ...]]:
    """By the path of a picture less its suffix, the picture; the label files; and what was read."""
    if os.path.isfile(entry):  # a list of pictures
        lines = [line.strip() for line in read_text(entry, encoding).split("\n")]
        paths = [
            os.path.normpath(os.path.join(os.path.dirname(entry), line)) for line in lines if line
        ]
        labels = [_label_of(path) for path in paths]
        return (
            {without_suffix(path): path for path in paths},
            list(filter(os.path.isfile, labels)),
            (entry,),
        )
    pictures = list_folder(entry) if os.path.isdir(entry) else None
    paths = pictures.paths(pictures.pictures) if pictures else []
    folder = _swapped(entry, "images", "labels") or entry
    if not os.path.isdir(folder):
        raise BadFileError(entry, f"its labels should be in {folder}, which does not exist")
    listing = list_folder(folder)
    labels = listing.paths(listing.annotations.get(".txt", []))
    return (
        {without_suffix(path): path for path in paths},
        labels,
        inputs_of(Files(folder, [], listing)),
    )


def _label_of(picture: str) -> str:
    return without_suffix(_swapped(picture, "images", "labels") or picture) + ".txt"


def _split_entries(document: dict[str, Any], yaml: Path, split: str) -> list[str]:
    given = {
        key: own for key, own in document.items() if own and (split_named(key) or key == split)
    }
    chosen = [own for key, own in given.items() if split in ("all", key)]
    chosen = chosen or [own for key, own in given.items() if split_named(key) == split_named(split)]
    if not chosen:
        raise BadFileError(
            yaml,
            f"it has no split {split!r}; choose one of {', '.join(given)} with {option('split')}",
        )
    entries = [entry for own in chosen for entry in (own if isinstance(own, list) else [own])]
    return list(dict.fromkeys(_locate(str(entry), document, yaml) for entry in entries))


def read(files: Files, request: Request) -> RawTable:
    from . import read_path
    from .text_files import read_labels

    yaml, split = Path(files.paths[0]), request.split or "val"
    document = read_yaml(yaml, request.encoding)
    if "names" not in document:
        raise BadFileError(yaml, "it has no names, so it is no Ultralytics dataset")
    if not lists_splits(yaml, request):
        return read_path(yaml.parent, request._replace(split=split))
    pictures: dict[str, str] = {}
    labels: list[str] = []
    inputs: tuple[str, ...] = ()
    for entry in _split_entries(document, yaml, split):
        own_pictures, own_labels, read_here = _files_of(entry, request.encoding)
        pictures, labels, inputs = pictures | own_pictures, labels + own_labels, inputs + read_here

    stem_of = {_label_of(picture): stem for stem, picture in pictures.items()}
    notes = []
    if request.split is None and files.source != str(yaml):
        notes.append(f"{files.source} is a dataset, of which the split val is read.")
    if pictures and (orphans := [path for path in labels if path not in stem_of]):
        notes.append(
            f"{counted(len(orphans), 'label file')} with no picture, such as {orphans[0]}, "
            "left out as in Ultralytics."
        )
        labels = [path for path in labels if path in stem_of]
    stems = [stem_of.get(path) or path[:-4] for path in labels]
    if not stems and not pictures:
        raise BadFileError(yaml, f"the split {split} has no pictures and no labels")
    folder = os.path.join(os.path.commonpath([*map(os.path.dirname, [*stems, *pictures])]), "")
    label_files = Files(files.source, labels)
    check_memory(label_files, READERS[".txt"].memory_per_byte)
    layout = request.layout if request.layout.preset else request.layout._replace(preset="yolo")
    raw = read_labels(label_files, request._replace(layout=layout), _keypoint_shape(document, yaml))
    names = {stem[len(folder) :]: path[len(folder) :] for stem, path in pictures.items()}
    raw = _with_pictures(raw, [stem[len(folder) :] for stem in stems], names, folder)
    raw = dataclasses.replace(raw, class_names=read_names(yaml, request.encoding))
    return raw.adding([*inputs, *labels], notes)
