from .._types import Array, Indices
from .plan import Plan

def find(
    plan: Plan,
    first: Array,
    second: Array,
    mask1: Array | None,
    mask2: Array | None,
    floor: float,
    unmatched: float,
    values: Array,
    indices: Indices,
    threads: int | None,
) -> bool: ...
