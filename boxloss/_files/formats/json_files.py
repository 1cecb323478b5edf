"""JSON, by its shape. COCO has a fast parser of its own; the other formats are small."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..decoding import read_text
from ..errors import BadFileError
from ..folders import reporting
from ..raw import RawTable, Request
from . import Files, check_memory, coco

_MEMORY_PER_BYTE = 12  # as Python objects
_KNOWN = (
    "COCO and LVIS documents and results, LabelMe, Label Studio, CreateML, CrowdHuman, and lists "
    "of flat records such as supervision's"
)


def _parsed(path: str, encoding: str | None) -> Any:
    text, line = read_text(path, encoding), 0
    try:
        if path.lower().endswith(".json"):
            return json.loads(text)
        records = []
        for line, record in enumerate(text.split("\n")):  # noqa: B007
            records += [json.loads(record)] if record.strip() else []
        return records
    except json.JSONDecodeError as error:
        cause = (
            "the JSON is truncated"
            if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
            else f"not JSON: {error.msg}"
        )
        raise BadFileError(
            f"{path}, line {line + error.lineno}, column {error.colno}", cause
        ) from None
    except RecursionError:
        raise BadFileError(path, "the JSON is nested too deeply") from None
    except ValueError as error:  # an integer of thousands of digits
        raise BadFileError(path, str(error)) from None


def _read_other(files: Files, documents: Iterator[Any]) -> RawTable:
    from . import createml, crowdhuman, flat_records, label_studio, labelme

    first = next(documents)
    if labelme.fits(first):
        return labelme.read(files, [first, *documents])
    if len(files.paths) > 1:
        raise BadFileError(
            files.source, "it holds several JSON files that are not LabelMe's: name the one to read"
        )
    if isinstance(first, list) and first and isinstance(first[0], dict):
        for module in (crowdhuman, label_studio, createml):
            if module.fits(first):
                raw: RawTable = module.read(files.source, first)
                return raw
        if flat_records.fits(files.source, first):
            return flat_records.read(files.source, first)
    raise BadFileError(files.source, f"not COCO JSON, nor any other that is read: {_KNOWN}")


def read(files: Files, request: Request) -> RawTable:
    if len(files.paths) == 1 and files.paths[0].lower().endswith(".json"):
        raw = coco.read_file(files.paths[0], request.encoding)
        if raw is not None:
            return raw
    check_memory(files, _MEMORY_PER_BYTE)
    paths = reporting(files.paths, request.progress)
    return _read_other(files, (_parsed(path, request.encoding) for path in paths))


def is_document(source: Mapping[Any, Any]) -> bool:
    """As opposed to a dict of columns."""
    if "annotations" in source or "shapes" in source:
        return True
    images = source.get("images")
    return isinstance(images, list) and all(isinstance(image, dict) for image in images[:1])


def read_document(document: Any, request: Request) -> RawTable:
    source = "a COCO document" if isinstance(document, Mapping) else "a list of results"
    files = Files(source, [f"{source}.json"])
    return coco.read_object(document, source) or _read_other(files, iter([document]))
