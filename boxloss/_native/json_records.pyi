from collections.abc import Container, Sequence
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

class Kind(IntEnum):
    MISSING = 0
    NUMBER = 1
    TEXT = 2

PADDING: int

class Parser: ...

def read(
    working: Parser,
    padded: bytes | bytearray | memoryview,
    paths: Sequence[tuple[str | int, ...]],
    integral: Container[tuple[str | int, ...]],
    bare: str,
) -> tuple[
    dict[str, int], dict[tuple[str | int, ...], tuple[NDArray[Any], NDArray[Any], list[str]]]
]: ...
