from typing import Any

from .._types import Array, Indices
from .plan import Plan

def is_wide(first: Array, second: Array, boxes: bool) -> bool: ...
def aligned(plan: Plan, first: Array, second: Array, threads: int | None) -> Array | None: ...
def losses(
    plan: Plan,
    first: Array,
    second: Array,
    boxes: bool,
    weights: Array | None,
    summed: bool,
    normalized: bool,
    with_gradient: bool,
    gradient_scale: float,
    threads: int | None,
) -> tuple[Any, Any, float] | None: ...
def summed_gradients(
    plan: Plan, first: Array, second: Array, weights: Array, sums: Array, threads: int | None
) -> bool: ...
def convert(
    plan: Plan,
    boxes: Array,
    order: Indices | None,
    out: Array,
    threads: int | None,
    as_bounds: bool = ...,
) -> bool: ...
def faults(plan: Plan, boxes: Array, wide: bool, threads: int | None) -> Array: ...
def keep_their_sizes(plan: Plan, boxes: Array) -> bool: ...
