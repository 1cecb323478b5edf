from typing import Any

from .._types import Array
from .plan import Plan

def losses(
    plan: Plan,
    inputs: Array,
    labels: Array,
    from_logits: bool,
    weights: Array | None,
    class_weights: Array | None,
    ignored_label: float,
    reduction: str,
    with_gradient: bool,
    threads: int | None,
) -> tuple[Any, Array | None] | None: ...
