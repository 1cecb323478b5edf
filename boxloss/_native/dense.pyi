from .._arrays.groups import Partition
from .._types import Array
from .plan import Plan

def small_matrix(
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
