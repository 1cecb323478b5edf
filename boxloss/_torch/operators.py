"""The registered operators, `torch.ops.boxloss.*`: their back ends, shapes and derivatives.

Leading axes arrive already broadcast, as views. A gradient that was not asked for is empty.
"""

import operator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._formulas.catalog import check_reduction
from . import cpu, plain
from .recipes import read_recipe
from .tensors import Rowwise, result_dtype, rows_of

_LARGE_GRADIENT = 1 << 20
_RECIPE = "str recipe, float[] parameters"
_library = torch.library.Library("boxloss", "DEF")  # type: ignore[no-untyped-call]


@cache
def _triton_back_end() -> Any:
    return import_module(".fused", __package__) if find_spec("triton") else plain


def back_end(a: Tensor, b: Tensor) -> Any:
    if not a.numel() or not b.numel():
        return plain
    return cpu if a.is_cpu else _triton_back_end() if a.is_cuda else plain


def _register(name: str, schema: str, run: Any, fake: Any, save: Any, backward: Any = None) -> Any:
    torch.library.define(f"boxloss::{name}", schema, lib=_library, tags=torch.Tag.pt2_compliant_tag)
    torch.library.impl(f"boxloss::{name}", "default", run, lib=_library)
    torch.library.register_fake(f"boxloss::{name}", fake, lib=_library)
    torch.library.register_autograd(
        f"boxloss::{name}", backward or _no_second_derivative, setup_context=save, lib=_library
    )
    return getattr(torch.ops.boxloss, name).default


def _no_second_derivative(ctx: Any, *_: Any) -> NoReturn:
    raise NotImplementedError("boxloss.torch has first derivatives only")


class _FirstOrder(torch.autograd.Function):
    """Ties a gradient to the boxes, so that differentiating it raises and does not give 0."""

    forward = staticmethod(lambda _, gradient, *boxes: gradient.clone())
    backward = staticmethod(_no_second_derivative)


def _gradients(ctx: Any, by_a: Tensor | None, by_b: Tensor | None) -> tuple[Tensor | None, ...]:
    """What a backward pass returns. The first two saved tensors are the boxes."""
    wanted = ctx.needs_input_grad
    found = [by_a if wanted[0] else None, by_b if wanted[1] else None]
    if torch.is_grad_enabled():  # under create_graph=True
        tie = _FirstOrder.apply
        found = [None if own is None else tie(own, *ctx.saved_tensors[:2]) for own in found]
    return *found, *[None] * (len(wanted) - 2)


# Row against row. The forward pass computes the gradients, and the backward pass scales them.


def _rowwise(
    a: Tensor,
    b: Tensor,
    weights: Tensor | None,
    recipe: str,
    parameters: list[float],
    reduction: str,
    by_a: bool,
    by_b: bool,
) -> tuple[Tensor, ...]:
    own = read_recipe(recipe, *parameters)
    check_reduction(own.formula, reduction)
    found = back_end(a, b).rowwise(Rowwise(own, a, b, weights, reduction, by_a, by_b))
    return tuple(found[0].new_empty(0) if part is None else part.contiguous() for part in found)


def _fake_rowwise(a: Tensor, b: Tensor, _: Any, *options: Any) -> tuple[Tensor, ...]:
    recipe, parameters, reduction, by_a, by_b = options
    own = read_recipe(recipe, *parameters)
    check_reduction(own.formula, reduction)
    rows = rows_of(own, a) if reduction == "none" else ()
    shapes = rows, a.shape if by_a else (0,), b.shape if by_b else (0,)
    return tuple(a.new_empty(shape, dtype=result_dtype(own, a, b)) for shape in shapes)


def _save_rowwise(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])
    ctx.options = inputs[3:]
    ctx.save_for_backward(*inputs[:3], *output[1:])


def _rowwise_backward(ctx: Any, seed: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if seed is None:
        return _gradients(ctx, None, None)
    a, b, weights, by_a, by_b = ctx.saved_tensors
    *options, has_a, has_b = ctx.options
    wants_a, wants_b = ctx.needs_input_grad[:2]
    # A program that was exported for inference computes no gradients, and may yet be trained.
    if (wants_a and not has_a) or (wants_b and not has_b):
        by_a, by_b = rowwise(a, b, weights, *options, wants_a, wants_b)[1:]
    return _gradients(
        ctx, _scaled(by_a, seed) if wants_a else None, _scaled(by_b, seed) if wants_b else None
    )


def _scaled(slope: Tensor, seed: Tensor) -> Tensor:
    if not seed.ndim:
        # A traced tensor is of a subclass, and a compiler fuses the product by itself.
        is_large = type(slope) is Tensor and slope.is_cpu and slope.numel() > _LARGE_GRADIENT
        is_plain = is_large and not seed.requires_grad and unpack_dual(seed).tangent is None  # type: ignore[no-untyped-call]
        return scaled(slope, seed) if is_plain else slope * seed
    if slope.ndim > seed.ndim:
        seed = seed.unsqueeze(-1)
    # Rows that the caller left out give 0, though they may hold NaN.
    return (slope * seed).masked_fill_((seed == 0) & slope.isnan(), 0)


rowwise = _register(
    "rowwise",
    f"(Tensor a, Tensor b, Tensor? weights, {_RECIPE}, str reduction, bool by_a, bool by_b)"
    " -> (Tensor, Tensor, Tensor)",
    _rowwise,
    _fake_rowwise,
    _save_rowwise,
    _rowwise_backward,
)
scaled = _register(
    "scaled", "(Tensor slope, Tensor seed) -> Tensor", cpu.scaled, operator.mul, None
)


# Every pair. Gradients are not kept: the backward pass computes them.


def _pairwise(a: Tensor, b: Tensor, recipe: str, parameters: list[float]) -> Tensor:
    return back_end(a, b).pairwise(read_recipe(recipe, *parameters), a, b)  # type: ignore[no-any-return]


def _fake_pairwise(a: Tensor, b: Tensor, recipe: str, parameters: list[float]) -> Tensor:
    dtype = result_dtype(read_recipe(recipe, *parameters), a, b)
    return a.new_empty((*a.shape[:-1], b.shape[-2]), dtype=dtype)


def _save_pairwise(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _pairwise_backward(ctx: Any, seed: Tensor) -> tuple[Any, ...]:
    wanted = ctx.needs_input_grad[:2]
    by_a, by_b = pairwise_gradients(*ctx.saved_tensors, seed, *ctx.options, *wanted)
    return _gradients(ctx, by_a, by_b)


def _pairwise_gradients(a: Tensor, b: Tensor, seed: Tensor, *options: Any) -> Any:
    recipe, parameters, by_a, by_b = options
    own = read_recipe(recipe, *parameters)
    return back_end(a, b).pairwise_gradients(own, a, b, seed, by_a, by_b)


def _fake_gradients(a: Tensor, b: Tensor, seed: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    *_, by_a, by_b = options
    return seed.new_empty(a.shape if by_a else (0,)), seed.new_empty(b.shape if by_b else (0,))


pairwise = _register(
    "pairwise",
    f"(Tensor a, Tensor b, {_RECIPE}) -> Tensor",
    _pairwise,
    _fake_pairwise,
    _save_pairwise,
    _pairwise_backward,
)
pairwise_gradients = _register(
    "pairwise_gradients",
    f"(Tensor a, Tensor b, Tensor seed, {_RECIPE}, bool by_a, bool by_b) -> (Tensor, Tensor)",
    _pairwise_gradients,
    _fake_gradients,
    None,
)


# Each box's best partner. Its gradient is that of the pairs that won.


def _best_match(a: Tensor, b: Tensor, *options: Any) -> Any:
    mask_a, mask_b, recipe, parameters = options
    return back_end(a, b).best_match(read_recipe(recipe, *parameters), a, b, mask_a, mask_b)


def _fake_best_match(a: Tensor, b: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    *_, recipe, parameters = options
    dtype = result_dtype(read_recipe(recipe, *parameters), a, b)
    return a.new_empty(a.shape[:-1], dtype=dtype), a.new_empty(a.shape[:-1], dtype=torch.int64)


def _save_best_match(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], output[1])
    ctx.options = inputs[4:]


def _best_match_backward(ctx: Any, seed: Tensor, _: Any) -> tuple[Any, ...]:
    (a, b, indices), wanted = ctx.saved_tensors, ctx.needs_input_grad[:2]
    # A row of zeros goes first, as the partner of boxes that have none.
    padded = torch.nn.functional.pad(b, (0, 0, 1, 0))
    places = (indices + 1).unsqueeze(-1).expand(a.shape)
    weights = torch.where(indices < 0, 0, seed)
    _, by_a, by_b = rowwise(a, padded.gather(-2, places), weights, *ctx.options, "sum", *wanted)
    if wanted[1]:
        by_b = by_b.new_zeros(padded.shape).scatter_add(-2, places, by_b)[..., 1:, :]
    return _gradients(ctx, by_a, by_b)


best_match = _register(
    "best_match",
    f"(Tensor a, Tensor b, Tensor? mask_a, Tensor? mask_b, {_RECIPE}) -> (Tensor, Tensor)",
    _best_match,
    _fake_best_match,
    _save_best_match,
    _best_match_backward,
)
