"""Box losses, and the weights, reductions and gradients that all element-wise losses share."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike, check_reduction
from .._kernels.plans import BOX_LOSS_PLANS, Plan
from .._native import elementwise
from .._types import Array, Engine, Invalid
from .faults import raise_bad_boxes
from .inputs import as_boxes, detached
from .loss_inputs import (
    as_weights,
    check_same_shape,
)

# An array or a NumPy scalar, or with `grad=True` a tuple of that and the gradient.
Loss: TypeAlias = Any


def reduced_losses(
    plan: Plan,
    first: Array,
    second: Array,
    boxes: bool,
    weights: Array | None,
    total_weight: float,
    reduction: str,
    grad: bool,
    threads: int | None,
) -> Loss | None:
    if reduction != "none":
        check_reduction(plan.formula, reduction)
    divisor = total_weight if reduction == "mean" and total_weight else 1.0
    summed, normalized = reduction != "none", reduction == "normalized"
    result = elementwise.losses(
        plan, first, second, boxes, weights, summed, normalized, grad, 1 / divisor, threads
    )
    if result is None:
        return None
    loss, gradient, norm = result
    if normalized and norm:
        divisor = norm
        if grad:
            np.divide(gradient, norm, out=gradient)
    if summed:
        scalar = np.float64 if elementwise.is_wide(first, second, boxes) else np.float32
        loss = scalar(loss / divisor)
    return (loss, gradient) if grad else loss


def box_loss(
    pred: ArrayLike,
    target: ArrayLike,
    loss: FormulaLike = "iou",
    *,
    weights: ArrayLike | None = None,
    reduction: Literal["none", "sum", "mean", "normalized"] = "none",
    grad: bool = False,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """The loss of each predicted box against the target in the same row.

    Parameters
    ----------
    pred, target : array_like, both of shape (..., 4)
    loss : str or Formula
        A metric's name, for 1 - metric, or "log_iou", "focal_eiou", "alpha_iou", "wiou", "l1",
        "l2", "smooth_l1" or "focal_l1". See `formula` for parameters and your own losses.
    weights : array_like, optional
        Broadcast to one weight per row. Weight 0 masks a row, whatever it holds.
    reduction : {"none", "sum", "mean", "normalized"}
        The mean divides by the sum of the weights. "normalized" is Focal-EIoU's batch form.
    grad : bool
        Return `(loss, d loss / d pred)`, with the gradient in the format `fmt`.

    `fmt` may also be "ltrb". The other arguments are those of `pairwise`.

    Examples
    --------
    >>> box_loss([[0, 0, 2, 1]], [[-1, -1, 3, 3]], grad=True)
    (array([0.875]), array([[ 0.0625,  0.125 , -0.0625, -0.125 ]]))
    """
    plan = BOX_LOSS_PLANS[loss, fmt, invalid, engine]
    if grad:  # the caller takes the gradient from here
        pred, target, weights = map(detached, (pred, target, weights))
    named = fmt if plan.formula.definition.kind.takes_corners else None
    first, second = as_boxes(pred, "pred", named), as_boxes(target, "target", named)
    check_same_shape(first, second, "pred and target")
    row_weights, total = as_weights(weights, first.shape[:-1])
    result = reduced_losses(plan, first, second, True, row_weights, total, reduction, grad, threads)
    if result is None:
        counted = None if row_weights is None else row_weights != 0
        raise_bad_boxes(plan, counted, pred=first, target=second)
    return result
