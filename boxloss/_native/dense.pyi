from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._arrays.groups import Partition
from .._types import Array
from .plan import Plan

_Function = TypeVar("_Function", bound=Callable[..., Array])

def with_plain_calls(function: _Function, plans: Mapping[Any, Plan]) -> _Function: ...
def plain_matrix(
    plan: Plan, first: object, second: object, threads: int | None
) -> Array | None: ...
def fill_matrices(
    plan: Plan,
    first: Array,
    second: Array,
    side1: Partition,
    side2: Partition,
    out: Array,
    threads: int | None,
) -> bool: ...
