"""XML, by its root. Expat loads no external entities, and limits entity expansion."""

from collections.abc import Iterator
from itertools import chain
from xml.etree.ElementTree import Element, ParseError, fromstring

from ..._wording import option
from ..decoding import decode, read_bytes
from ..errors import BadFileError
from ..folders import reporting
from ..raw import RawTable, Request
from . import Files, check_memory, cvat, voc

_READERS = {"annotation": voc.read, "annotations": cvat.read}


def _root(path: str, encoding: str | None) -> Element:
    data = read_bytes(path)
    try:
        return fromstring(decode(data, encoding, path) if encoding else data)
    except ParseError as error:
        if b"encoding" not in data[:100]:
            decode(data, encoding, path)  # expat calls a wrong encoding an invalid token
        raise BadFileError(path, f"not well-formed XML: {error}") from None
    except BadFileError:
        raise
    except (ValueError, LookupError) as error:
        declared = data[:100].partition(b"?>")[0].decode("ascii", "replace")
        raise BadFileError(
            path,
            f"the encoding that it declares ({declared}?>) is not read unasked: {error}. "
            f"State the encoding with {option('encoding')}",
        ) from None


def read(files: Files, request: Request) -> RawTable:
    # Measured: what is kept of every file, and the tree of the one being read.
    check_memory(files, 3 + 12 / len(files.paths))
    first = _root(files.paths[0], request.encoding)

    def checked(path: str, root: Element) -> tuple[str, Element]:
        if root.tag not in _READERS or root.tag != first.tag:
            expected = (
                f"<{first.tag}> like the others"
                if first.tag in _READERS
                else "VOC's <annotation> or CVAT's <annotations>"
            )
            raise BadFileError(path, f"the root is <{root.tag}>, not {expected}")
        return path, root

    others: Iterator[tuple[str, Element]] = (
        checked(path, _root(path, request.encoding))
        for path in reporting(files.paths[1:], request.progress)
    )
    roots = chain([checked(files.paths[0], first)], others)
    return _READERS[first.tag](files, roots)
