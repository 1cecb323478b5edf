"""Run CPU tensors through the NumPy drivers, which read them where they lie.

The drivers stop at a row that is not finite. Such calls are rare, and go to `plain` for their NaN.
Calls whose sizes float32 would lose are as rare, and run on copies in float64.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from .._arrays.inputs import loses_sizes
from .._arrays.matrices import fill_matrices
from .._formulas.formats import SIZED_FORMATS
from .._formulas.whole import partner_floor
from .._kernels.plans import Plan, TargetGradientPlan
from .._native import best, elementwise, softmax
from .._types import Array
from . import plain
from .recipes import Recipe
from .tensors import PRECISION_OF, Results, Rowwise, result_dtype, rows_of, working_dtype

_READ_AS_FLOAT32 = (torch.float32, torch.float16)


def _array(tensor: Tensor, dtype: torch.dtype) -> Array:
    """A view, unless the drivers would take the tensor's type for another than `dtype`."""
    if tensor.dtype is not dtype and tensor.dtype not in _READ_AS_FLOAT32:
        tensor = tensor.to(dtype)
    return tensor.numpy(force=True)


def _new(shape: tuple[int, ...], dtype: torch.dtype) -> Array:
    """NumPy asks for huge pages, which are faster to fill than PyTorch's."""
    return np.empty(shape, np.float64 if dtype is torch.float64 else np.float32)


def _needs_float64(recipe: Recipe, a: Tensor, b: Tensor) -> bool:
    """Whether float32 corners would lose a size. The caller still gets float32."""
    if recipe.fmt not in SIZED_FORMATS or not recipe.formula.definition.kind.takes_corners:
        return False
    return working_dtype(a, b) is torch.float32 and any(
        loses_sizes(_array(own, torch.float32), recipe.fmt) for own in (a, b)
    )


@lru_cache(256)
def _plans(recipe: Recipe) -> list[tuple[Plan, Plan]]:
    """For `a` and for `b`. The first pair repairs nothing: it is faster, and usually enough."""
    repairs = recipe.formula.definition.kind.takes_corners
    policies = ["raise", recipe.invalid] if repairs and recipe.fmt == "xyxy" else [recipe.invalid]
    options = [(recipe.formula, recipe.fmt, invalid, "auto") for invalid in policies]
    return [(Plan(*own), TargetGradientPlan(*own)) for own in options]


def _row_against_row(
    call: Rowwise, plans: tuple[Plan, Plan], a: Array, b: Array, weights: Array | None
) -> tuple[Array | float, Array | None, Array | None] | None:
    boxes, threads = call.recipe.formula.definition.kind.width > 1, torch.get_num_threads()
    summed, normalized = call.reduction != "none", call.reduction == "normalized"
    divisor = 1.0
    if call.reduction == "mean":
        rows = rows_of(call.recipe, call.a).numel()
        divisor = (rows if weights is None else float(weights.sum(dtype=np.float64))) or 1.0
    # The drivers differentiate the loss, and a metric is 1 - loss.
    sign = 1 if call.recipe.role == "loss" else -1
    found = elementwise.losses(
        plans[0], a, b, boxes, weights, summed, normalized, call.by_a, sign / divisor, threads
    )
    if found is None:
        return None
    (value, by_a, norm), by_b = found, None
    if norm:
        divisor = norm
        by_a = None if by_a is None else np.divide(by_a, norm, out=by_a)
    if call.by_b:
        options = boxes, weights, True, False, True, sign / divisor, threads
        swapped = elementwise.losses(plans[1], b, a, *options)
        assert swapped is not None, "these rows have just passed"
        by_b = swapped[1]
    return (value / divisor if summed else value), by_a, by_b


def _attempt(
    call: Rowwise, plans: tuple[Plan, Plan], dtype: torch.dtype
) -> tuple[Array | float, Array | None, Array | None] | None:
    kind, threads = call.recipe.formula.definition.kind, torch.get_num_threads()
    a, weights = _array(call.a, dtype), None
    if call.weights is not None:
        weights = _array(call.weights, torch.float64 if call.weights.itemsize == 8 else dtype)
    if kind.family == "softmax":
        options = kind.takes_logits, weights, None, math.nan, call.reduction, call.by_a, threads
        found = softmax.losses(plans[0], a, call.b.numpy(), *options)
        return None if found is None else (found[0], found[1], None)
    b = _array(call.b, dtype)
    if call.recipe.role == "loss" or weights is not None:
        return _row_against_row(call, plans, a, b, weights)
    values = elementwise.aligned(plans[0], a, b, threads)  # 1 - loss would round small ones away
    if values is None or not (call.by_a or call.by_b):
        return None if values is None else (values, None, None)
    slopes = _row_against_row(call._replace(reduction="sum"), plans, a, b, None)
    return None if slopes is None else (values, slopes[1], slopes[2])


def rowwise(call: Rowwise) -> Results:
    if _needs_float64(call.recipe, call.a, call.b):
        values, *slopes = rowwise(call._replace(a=call.a.double(), b=call.b.double()))
        first, second = (None if own is None else own.float() for own in slopes)
        return values.float(), first, second
    dtype = result_dtype(call.recipe, call.a, call.b)
    for plans in _plans(call.recipe):
        if (found := _attempt(call, plans, dtype)) is not None:
            value, by_a, by_b = found
            return (
                torch.scalar_tensor(value, dtype=dtype, device="cpu")
                if isinstance(value, float)
                else torch.from_numpy(value),
                None if by_a is None else torch.from_numpy(by_a),
                None if by_b is None else torch.from_numpy(by_b),
            )
    return plain.rowwise(call)


def pairwise(recipe: Recipe, a: Tensor, b: Tensor) -> Tensor:
    if _needs_float64(recipe, a, b):
        return pairwise(recipe, a.double(), b.double()).float()
    dtype = result_dtype(recipe, a, b)
    first, second = _array(a, dtype), _array(b, dtype)
    out = _new((*a.shape[:-1], b.shape[-2]), dtype)
    for plan, _ in _plans(recipe):
        if fill_matrices(plan, first, second, out, torch.get_num_threads()):
            return torch.from_numpy(out)
    return plain.pairwise(recipe, a, b)


def _summed_slopes(plan: Plan, own: Array, other: Array, seed: Array) -> Array | None:
    """Of each of `own`, over its pairs. The drivers differentiate 1 - metric."""
    rows, columns = np.broadcast_arrays(own[..., None, :], other[..., None, :, :])
    sums = np.zeros(own.shape)
    passed = elementwise.summed_gradients(plan, rows, columns, seed, sums, torch.get_num_threads())
    return np.negative(sums, dtype=seed.dtype) if passed else None


def pairwise_gradients(
    recipe: Recipe, a: Tensor, b: Tensor, seed: Tensor, by_a: bool, by_b: bool
) -> tuple[Tensor, Tensor]:
    if _needs_float64(recipe, a, b):
        wide = pairwise_gradients(recipe, a.double(), b.double(), seed.double(), by_a, by_b)
        return wide[0].float(), wide[1].float()
    first, second, weights = (_array(own, seed.dtype) for own in (a, b, seed))
    nothing = np.empty(0, weights.dtype)
    for for_a, for_b in _plans(recipe):
        of_a = _summed_slopes(for_a, first, second, weights) if by_a else nothing
        of_b = _summed_slopes(for_b, second, first, weights.swapaxes(-1, -2)) if by_b else nothing
        if of_a is not None and of_b is not None:
            return torch.from_numpy(of_a), torch.from_numpy(of_b)
    return plain.pairwise_gradients(recipe, a, b, seed, by_a, by_b)


def scaled(slope: Tensor, seed: Tensor) -> Tensor:
    """Their product, in memory that is quick to fill."""
    return torch.mul(slope, seed, out=torch.from_numpy(_new(slope.shape, slope.dtype)))


def best_match(
    recipe: Recipe, a: Tensor, b: Tensor, mask_a: Tensor | None, mask_b: Tensor | None
) -> tuple[Tensor, Tensor]:
    if _needs_float64(recipe, a, b):
        wide = best_match(recipe, a.double(), b.double(), mask_a, mask_b)
        return wide[0].float(), wide[1]
    dtype = result_dtype(recipe, a, b)
    first, second = _array(a, dtype), _array(b, dtype)
    mask1, mask2 = (None if own is None else own.contiguous().numpy() for own in (mask_a, mask_b))
    values, indices = _new(a.shape[:-1], dtype), np.empty(a.shape[:-1], np.intp)
    definition = recipe.formula.definition
    limits = partner_floor(definition, PRECISION_OF[dtype]), definition.lower_bound
    for plan, _ in _plans(recipe):
        if best.find(
            plan, first, second, mask1, mask2, *limits, values, indices, torch.get_num_threads()
        ):
            return torch.from_numpy(values), torch.from_numpy(indices)
    return plain.best_match(recipe, a, b, mask_a, mask_b)
