"""Check shapes and types, never values. `torch.compile` traces all of this, so it stays plain."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._formulas.catalog import FormulaLike, as_box_loss, formula
from .._formulas.definition import Formula
from .._formulas.encodings import WIDTHS, check_format
from .recipes import recipe_text


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _traced(function: Callable[..., Any]) -> tuple[str, tuple[float, ...]]:
    made = formula(function)
    return made.definition.text, tuple(made.parameters.values())


def described(role: str, source: FormulaLike, fmt: str, invalid: str) -> tuple[str, list[float]]:
    """The two arguments that tell an operator what to compute."""
    parameters: Sequence[float]
    if isinstance(source, str):
        text, parameters = source, ()
    elif isinstance(source, Formula):
        text, parameters = source.definition.text, list(source.parameters.values())
    else:
        if role == "loss":
            as_box_loss(source)  # raises: a bare function could be a metric or a loss
        text, parameters = _traced(source)
    return recipe_text(role, fmt, invalid, text), list(parameters)


def check_tensor(value: Any, name: str, beside: Tensor | None = None) -> None:
    if isinstance(value, str):
        raise TypeError(f"{name} must be a tensor; did you mean metric={value!r}?")
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{name} must be a tensor, not {type(value).__name__}; "
            "for arrays and lists, use the function of the same name in boxloss"
        )
    if value.is_complex():
        raise TypeError(f"{name} must hold real numbers, not {value.dtype}")
    if beside is not None and value.device != beside.device:
        raise ValueError(f"{name} is on {value.device}, but the first input is on {beside.device}")


def check_boxes(
    boxes: Any, name: str, fmt: str, least_axes: int, beside: Tensor | None = None
) -> None:
    check_tensor(boxes, name, beside)
    width = WIDTHS[fmt if fmt in WIDTHS else check_format("fmt", fmt)]
    if boxes.ndim < least_axes or boxes.shape[-1] != width:
        raise ValueError(f"{name} must have shape (..., N, {width}), not {tuple(boxes.shape)}")


def _broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(
        own == 1 or own == other for own, other in zip(shape[::-1], to[::-1], strict=False)
    )


def expanded(tensor: Tensor, name: str, shape: Sequence[int]) -> Tensor:
    if tensor.shape == shape:
        return tensor
    if not _broadcasts(tensor.shape, shape):
        raise ValueError(
            f"{name} of shape {tuple(tensor.shape)} does not broadcast to {tuple(shape)}"
        )
    return tensor.expand(shape)


def one_shape(first: Tensor, second: Tensor, second_name: str) -> tuple[Tensor, Tensor]:
    """Either may grow to the other's shape. (N, 1) against (N,) is a mistake, not N x N losses."""
    if first.shape == second.shape:
        return first, second
    if _broadcasts(first.shape, second.shape):
        return first.expand(second.shape), second
    return first, expanded(second, second_name, first.shape)


def same_leading_axes(first: Tensor, second: Tensor, own_axes: int) -> tuple[Tensor, Tensor]:
    leading = first.shape[:-own_axes], second.shape[:-own_axes]
    if leading[0] == leading[1]:
        return first, second
    for one, other in zip(leading[0][::-1], leading[1][::-1], strict=False):
        if one != other and one != 1 and other != 1:
            raise ValueError(
                f"the leading axes of boxes1 {tuple(first.shape)} and "
                f"boxes2 {tuple(second.shape)} differ"
            )
    shape = torch.broadcast_shapes(*leading)  # type: ignore[no-untyped-call]
    return first.expand(shape + first.shape[-own_axes:]), second.expand(
        shape + second.shape[-own_axes:]
    )


def as_constant(weights: Any, name: str, beside: Tensor) -> Tensor:
    if isinstance(weights, int | float):
        return beside.new_full((), weights, dtype=torch.promote_types(beside.dtype, torch.float32))
    if isinstance(weights, list | tuple) or type(weights).__name__ == "ndarray":
        weights = torch.as_tensor(weights, device=beside.device)
    check_tensor(weights, name, beside)
    if weights.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} needs a gradient, which the losses do not give it: pass {name}.detach(), "
            'or multiply the result of reduction="none" by it'
        )
    return weights  # type: ignore[no-any-return]


def as_weights(weights: Any, beside: Tensor, shape: Sequence[int]) -> Tensor | None:
    if weights is None:
        return None
    return expanded(as_constant(weights, "weights", beside), "weights", shape)


def as_mask(mask: Tensor | None, name: str, boxes: Tensor) -> Tensor | None:
    if mask is None:
        return None
    check_tensor(mask, name, boxes)
    return expanded(mask.to(torch.bool), name, boxes.shape[:-1])
