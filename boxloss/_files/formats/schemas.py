"""Check decoded JSON against a format's structs."""

from typing import Any, TypeVar

import msgspec

from ..errors import BadFileError

_Schema = TypeVar("_Schema")


def conform(document: Any, schema: type[_Schema], source: str, format_name: str) -> _Schema:
    try:
        return msgspec.convert(document, schema, strict=False)
    except msgspec.ValidationError as error:
        raise BadFileError(source, f"not as {format_name} writes it: {error}") from None


def enclosing(points: list[tuple[float, float]]) -> tuple[float | None, ...]:
    if not points:
        return (None,) * 4
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
