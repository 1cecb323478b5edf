"""The files of a folder: its annotations, its pictures, and the splits that they fall into."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._arrays.scenes import Progress
from .._wording import option
from .errors import BadFileError
from .pictures import is_picture

# Text files that sit among labels but, unless an image has such a name, hold none.
_NOT_LABELS = re.compile(
    r"(train|val|valid|test|trainval|classes|labels|labelmap|licen[cs]e|readme.*)\.txt", re.I
)
_HOLDS_A_BOX = re.compile(rb"([\s,;][-+]?\.?\d[\d.,]*([eE][-+]?\d+)?){4}(\s|$)")
_SPLIT = re.compile(
    r"(?:obj_)?(train|val|test)(?:id|idation|ing)?(?:_?\d*|_data|-\d+-of-\d+.*)", re.I
)
_KINDS = {"xml": ".xml", "txt": ".txt", "parquet": ".parquet", "pq": ".parquet", "json": ".json"}


class Listing(NamedTuple):
    """Paths relative to the folder, in order."""

    folder: str
    annotations: dict[str, list[str]]  # by suffix
    pictures: list[str]
    subfolders: list[str]

    def paths(self, names: Sequence[str]) -> list[str]:
        start = os.path.join(self.folder, "")
        return [start + name for name in names]


def _walk(folder: str, relative: str, seen: set[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it is a folder. Links are followed, and no folder is read twice."""
    status = os.stat(folder)
    if (status.st_dev, status.st_ino) in seen:
        return
    seen.add((status.st_dev, status.st_ino))
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not entry.name.startswith(".")]
    inner = []
    for entry in entries:
        if not entry.is_dir():
            yield relative + entry.name, False
        elif not entry.name.startswith("__"):
            inner.append(entry)
    for entry in sorted(inner, key=lambda entry: (entry.is_symlink(), entry.name)):
        yield relative + entry.name, True
        yield from _walk(entry.path, f"{relative}{entry.name}/", seen)


def _holds_labels(folder: str, path: str) -> bool:
    if not _NOT_LABELS.fullmatch(path.rpartition("/")[2]):
        return True
    with open(os.path.join(folder, path), "rb") as file:
        return bool(_HOLDS_A_BOX.search(file.read(400).strip().partition(b"\n")[0]))


def _is_scratch(path: str) -> bool:
    """Spark and Arrow keep their own files, such as `_temporary`, under an underscore."""
    return any(part.startswith("_") and "=" not in part for part in path.split("/"))


def list_folder(folder: str) -> Listing:
    listing = Listing(folder, {}, [], [])
    for path, is_folder in sorted(_walk(folder, "", set())):
        kind = _KINDS.get(path.rpartition(".")[2].lower())
        if is_folder:
            listing.subfolders.append(path)
        elif kind is None:
            if is_picture(path):
                listing.pictures.append(path)
        elif not (_is_scratch(path) if kind == ".parquet" else not _holds_labels(folder, path)):
            listing.annotations.setdefault(kind, []).append(path)
    return listing


def annotation_files(listing: Listing) -> tuple[str, list[str]]:
    """The one kind of annotation file that the folder holds. JSON counts only if it is alone."""
    kinds = [kind for kind in listing.annotations if kind != ".json"] or list(listing.annotations)
    if len(kinds) != 1:
        cause = "no .xml, .txt, .json or .parquet files"
        raise BadFileError(
            listing.folder,
            f"it holds {f'both {kinds[0]} and {kinds[1]} files' if kinds else cause}; "
            "name the one folder or file to read",
        )
    return kinds[0], listing.annotations[kinds[0]]


def split_named(name: str) -> str | None:
    """The split that a folder or a shard is called after: "train", "val" or "test"."""
    found = _SPLIT.fullmatch(name)
    return found[1].lower() if found else None


def _split_of(path: str) -> str | None:
    *folders, name = path.split("/")
    shard = [name.rpartition(".")[0]] if name.endswith((".parquet", ".json")) else []
    return next(filter(None, map(split_named, [*folders, *shard])), None)


def choose_split(
    listing: Listing, paths: list[str], split: str | None
) -> tuple[list[str], list[str]]:
    """The paths of one split, and any note. The splits of a dataset are never merged unasked."""
    if split == "all" or not (listing.subfolders or paths[0].endswith((".parquet", ".json"))):
        return paths, []
    splits = list(map(_split_of, paths))
    names = sorted({name for name in splits if name})
    if split is not None and names:
        if (wanted := split_named(split)) not in names:
            raise BadFileError(
                listing.folder, f"it has no split {split!r}, only {', '.join(names)}"
            )
        return [path for path, own in zip(paths, splits, strict=True) if own == wanted], []
    if len(names) < 2:
        return paths, []
    folders = (os.path.basename(os.path.abspath(listing.folder)), *listing.subfolders)
    in_labels = any(
        folder.rpartition("/")[2].lower().startswith(("labels", "obj_")) for folder in folders
    )
    if in_labels or listing.pictures or not paths[0].endswith(".txt"):
        raise BadFileError(
            listing.folder,
            f"it holds the splits {' and '.join(names)}: choose one, as in "
            f"{option('split', names[-1])}, or merge them with {option('split', 'all')}",
        )
    return paths, [f"{listing.folder} holds {' and '.join(names)}, which are read together."]


def reporting(paths: Sequence[str], progress: Progress) -> Iterator[str]:
    for done, path in enumerate(paths):
        if progress is not None and done % 256 == 0:
            progress(done, len(paths))
        yield path
