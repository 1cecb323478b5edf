from .._types import Indices
from .index import BoxSet

def pack(box_sets: list[BoxSet], groups: Indices, threads: int | None) -> None: ...
