"""Run the graphs as ordinary PyTorch operations, on any device."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import torch
from torch import Tensor

from .._formulas.whole import partner_floor
from .._graph.lowering import CPU_RULES, PORTABLE_RULES, lower
from .._graph.nodes import Node, in_order
from .recipes import Outputs, Recipe
from .tensors import (
    PRECISION_OF,
    Results,
    Rowwise,
    bands,
    gradients_by_bands,
    or_one,
    result_dtype,
    working_dtype,
)

_RULES = {**PORTABLE_RULES, "fraction": CPU_RULES["fraction"]}
_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "rounded_add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "quotient": torch.div,
    "neg": torch.neg,
    "abs": torch.abs,
    "min": torch.minimum,
    "max": torch.maximum,
    "sqrt": torch.sqrt,
    "exp": torch.exp,
    "log": torch.log,
    "pow": torch.pow,
    "less": torch.lt,
    "less_equal": torch.le,
    "equal": torch.eq,
    "and": torch.logical_and,
    "or": torch.logical_or,
    "not": torch.logical_not,
    "where": torch.where,
}
_BAND_PAIRS = 1 << 22


@lru_cache(256)
def _lowered(outputs: Outputs, dtype: torch.dtype) -> tuple[list[Node], list[Node]]:
    roots = lower(outputs.graphs(), PRECISION_OF[dtype], _RULES)
    return roots, in_order(roots)


def _evaluate(
    recipe: Recipe, outputs: Outputs, a: Sequence[Tensor], b: Sequence[Tensor]
) -> list[Tensor]:
    roots, order = _lowered(outputs, a[0].dtype)
    readers = Counter([*roots, *(arg for node in order for arg in node.args)])
    parameters = recipe.formula.parameters
    values: dict[Node, Tensor] = {}
    for node in order:
        if node.args:
            values[node] = _OPERATIONS[node.op](*(values[arg] for arg in node.args))
        elif node.op == "input":
            values[node] = {"a": a, "b": b}[node.value[0]][int(node.value[1:])]
        else:
            number = parameters[node.value] if node.op == "parameter" else node.value
            values[node] = a[0].new_full(
                (), number, dtype=torch.bool if node.op == "truth" else None
            )
        for arg in node.args:
            readers[arg] -= 1
            if not readers[arg]:
                del values[arg]  # or memory would grow with the length of the formula
    return [values[root] for root in roots]


def _row_against_row(call: Rowwise, dtype: torch.dtype) -> list[Tensor | None]:
    """The values, the normalizer, and the two gradients."""
    boxes, normalized = (
        call.recipe.formula.definition.kind.width > 1,
        call.reduction == "normalized",
    )
    a, b = (x.to(dtype).unbind(-1) if boxes else [x.to(dtype)] for x in (call.a, call.b))
    outputs = call.recipe.outputs(normalized, call.by_a, call.by_b)
    found = iter(_evaluate(call.recipe, outputs, a, b))

    def gradient() -> Tensor:
        return torch.stack([next(found) for _ in a], -1) if boxes else next(found)

    return [
        next(found),
        next(found) if normalized else None,
        gradient() if call.by_a else None,
        gradient() if call.by_b else None,
    ]


def _softmax(call: Rowwise, dtype: torch.dtype) -> list[Tensor | None]:
    """As `_row_against_row`. `_ext/softmax.pyx` explains the method."""
    inputs, labels = call.a.to(dtype), call.b.unsqueeze(-1)
    known = (labels >= 0) & (labels < inputs.shape[-1])
    labels = torch.where(known, labels, 0)
    lead = torch.where(known, inputs.gather(-1, labels), math.nan)
    if call.recipe.formula.definition.kind.takes_logits:
        rivals = inputs.scatter(-1, labels, -math.inf)
        best = rivals.amax(-1, keepdim=True).clamp(min=-PRECISION_OF[dtype].largest)
        shares = (rivals - best).exp()
        lead = lead - best
    else:
        shares = torch.zeros_like(inputs)
    total = shares.sum(-1, keepdim=True).clamp(min=1)
    values, *slope = _evaluate(call.recipe, call.recipe.outputs(by_a=call.by_a), [lead], [total])
    gradient = (shares * (-slope[0] / total)).scatter_(-1, labels, slope[0]) if slope else None
    return [values.squeeze(-1), None, gradient, None]


def _weighed(values: Tensor | None, weights: Tensor) -> Tensor | None:
    if values is None:
        return None
    if values.ndim > weights.ndim:
        weights = weights.unsqueeze(-1)
    return torch.where(weights == 0, 0, values * weights)


def rowwise(call: Rowwise) -> Results:
    dtype = result_dtype(call.recipe, call.a, call.b)
    softmax = call.recipe.formula.definition.kind.family == "softmax"
    found = (_softmax if softmax else _row_against_row)(call, dtype)
    weights = None if call.weights is None else call.weights.to(dtype)
    if weights is not None:
        found = [_weighed(values, weights) for values in found]
    values, normalizer, by_a, by_b = found
    assert values is not None
    if call.reduction == "none":
        return values, by_a, by_b
    divisor: Tensor | int = 1
    if call.reduction != "sum":
        counted = weights if normalizer is None else normalizer
        divisor = max(values.numel(), 1) if counted is None else or_one(counted.sum())
    by_a, by_b = (None if gradient is None else gradient / divisor for gradient in (by_a, by_b))
    return values.sum() / divisor, by_a, by_b


def _matrix(recipe: Recipe, role: str, a: Tensor, b: Tensor) -> Tensor:
    dtype = working_dtype(a, b)
    rows, columns = a.to(dtype).unsqueeze(-2).unbind(-1), b.to(dtype).unsqueeze(-3).unbind(-1)
    return _evaluate(recipe, recipe.outputs(role=role), rows, columns)[0]


def pairwise(recipe: Recipe, a: Tensor, b: Tensor) -> Tensor:
    out = a.new_empty((*a.shape[:-1], b.shape[-2]), dtype=working_dtype(a, b))
    for band in bands(a, b, _BAND_PAIRS):
        out[..., band, :] = _matrix(recipe, "value", a[..., band, :], b)
    return out


pairwise_gradients = partial(gradients_by_bands, rowwise)


def best_match(
    recipe: Recipe, a: Tensor, b: Tensor, mask_a: Tensor | None, mask_b: Tensor | None
) -> tuple[Tensor, Tensor]:
    floor = partner_floor(recipe.formula.definition, PRECISION_OF[working_dtype(a, b)])
    values = a.new_full(a.shape[:-1], floor, dtype=working_dtype(a, b))
    indices = torch.zeros_like(values, dtype=torch.int64)
    for band in bands(a, b, _BAND_PAIRS) if b.shape[-2] else ():
        matrix = _matrix(recipe, "best", a[..., band, :], b)
        if mask_b is not None:
            matrix = torch.where(mask_b.unsqueeze(-2), matrix, floor)
        values[..., band], indices[..., band] = matrix.max(-1)  # NaN wins
    alone = values <= floor if mask_a is None else (values <= floor) | ~mask_a
    lower_bound = recipe.formula.definition.lower_bound
    return values.masked_fill_(alone, lower_bound), indices.masked_fill_(alone, -1)
