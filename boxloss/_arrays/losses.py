"""Box and classification losses, with weights, reductions and gradients."""

import math
import operator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike, as_classification_loss, check_reduction
from .._kernels.plans import BOX_LOSS_PLANS, Plan, PlanCache
from .._native import elementwise, softmax
from .._native.rows import result_dtype
from .faults import changed_during_call, check_values, raise_bad_boxes
from .inputs import Array, Engine, Invalid, as_boxes, as_numbers
from .loss_inputs import (
    as_class_weights,
    as_labels,
    as_weights,
    check_binary,
    check_same_shape,
    check_softmax,
)

Reduction: TypeAlias = Literal["none", "sum", "mean"]
# An array or a NumPy scalar, or with `grad=True` a tuple of that and the gradient.
Loss: TypeAlias = Any

CLASSIFICATION_PLANS = PlanCache(
    lambda name, from_logits, engine, *parameters: Plan(
        as_classification_loss(name, from_logits, **dict(parameters)), "xyxy", "raise", engine
    )
)


def _reduced_losses(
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
        loss = result_dtype(first, second).type(loss / divisor)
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
    first, second = as_boxes(pred, "pred"), as_boxes(target, "target")
    check_same_shape(first, second, "pred and target")
    row_weights, total = as_weights(weights, first.shape[:-1])
    result = _reduced_losses(
        plan, first, second, True, row_weights, total, reduction, grad, threads
    )
    if result is None:
        counted = None if row_weights is None else row_weights != 0
        raise_bad_boxes(plan, counted, pred=first, target=second)
    return result


def _binary(
    plan: Plan,
    inputs: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike | None,
    reduction: str,
    grad: bool,
    threads: int | None,
) -> Loss:
    first, second = as_numbers(inputs, "inputs"), as_numbers(targets, "targets")
    check_same_shape(first, second, "inputs and targets")
    each, total = as_weights(weights, first.shape)
    result = _reduced_losses(plan, first, second, False, each, total, reduction, grad, threads)
    if result is None:
        check_binary(plan.formula.definition.takes_logits, first, second, each)
        raise changed_during_call()
    return result


def binary_cross_entropy(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    alpha: float | None = None,
    from_logits: bool = True,
    weights: ArrayLike | None = None,
    reduction: Reduction = "none",
    grad: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """-y ln p - (1 - y) ln(1 - p), for each element.

    Parameters
    ----------
    inputs, targets : array_like, of one shape
        Logits, and targets from 0 to 1.
    alpha : float, optional
        Weigh the first term by `alpha` and the second by `1 - alpha`.
    from_logits : bool
        If false, `inputs` are probabilities, and each log is floored at -100.

    The other arguments are those of `box_loss`.

    Examples
    --------
    >>> binary_cross_entropy([0.0, -100.0], [1, 1]).round(3)
    array([  0.693, 100.   ])
    """
    plan = CLASSIFICATION_PLANS["binary_cross_entropy", from_logits, engine, ("alpha", alpha)]
    return _binary(plan, inputs, targets, weights, reduction, grad, threads)


def binary_focal_loss(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    alpha: float | None = 0.25,
    gamma: float = 2.0,
    from_logits: bool = True,
    weights: ArrayLike | None = None,
    reduction: Reduction = "none",
    grad: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """The focal loss of Lin et al. 2017, as in torchvision's `sigmoid_focal_loss`.

    `alpha=None` turns balancing off. The other arguments are those of `binary_cross_entropy`.
    """
    parameters = ("alpha", alpha), ("gamma", gamma)
    plan = CLASSIFICATION_PLANS["binary_focal_loss", from_logits, engine, *parameters]
    return _binary(plan, inputs, targets, weights, reduction, grad, threads)


def squared_error(
    inputs: ArrayLike,
    targets: ArrayLike,
    *,
    from_logits: bool = True,
    weights: ArrayLike | None = None,
    reduction: Reduction = "none",
    grad: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """(p - y)², where p is the sigmoid of a logit. See `binary_cross_entropy`."""
    plan = CLASSIFICATION_PLANS["squared_error", from_logits, engine]
    return _binary(plan, inputs, targets, weights, reduction, grad, threads)


def _softmax(
    plan: Plan,
    inputs: ArrayLike,
    labels: ArrayLike,
    class_weights: ArrayLike | None,
    ignore_index: int | None,
    weights: ArrayLike | None,
    reduction: str,
    grad: bool,
    threads: int | None,
) -> Loss:
    check_reduction(plan.formula, reduction)
    scores, classes = as_labels(inputs, labels)
    each, _ = as_weights(weights, classes.shape)
    result = softmax.losses(
        plan,
        scores,
        classes,
        plan.formula.definition.takes_logits,
        each,
        as_class_weights(class_weights, scores.shape[-1] if scores.size else None),
        math.nan if ignore_index is None else operator.index(ignore_index),
        reduction,
        grad,
        threads,
    )
    if result is None:
        check_softmax(plan.formula.definition.takes_logits, scores, classes, each, ignore_index)
        raise changed_during_call()
    loss, gradient = result
    if reduction != "none":
        loss = result_dtype(scores).type(loss)
    return (loss, gradient) if grad else loss


def cross_entropy(
    inputs: ArrayLike,
    labels: ArrayLike,
    *,
    class_weights: ArrayLike | None = None,
    ignore_index: int | None = None,
    from_logits: bool = True,
    weights: ArrayLike | None = None,
    reduction: Reduction = "none",
    grad: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """-ln p of the labelled class, with a softmax over the last axis.

    Parameters
    ----------
    inputs : array_like, shape (..., C)
    labels : array_like of int, shape (...)
    class_weights : array_like, shape (C,), optional
        Multiplies each row's weight, so the mean divides by their sum, as in PyTorch.
    ignore_index : int, optional
        Rows with this label get weight 0.

    The other arguments are those of `binary_cross_entropy`.

    Examples
    --------
    >>> cross_entropy([[0.0, 0.0], [3.0, 1.0]], [1, -1], ignore_index=-1).round(3)
    array([0.693, 0.   ])
    """
    plan = CLASSIFICATION_PLANS["cross_entropy", from_logits, engine]
    return _softmax(
        plan, inputs, labels, class_weights, ignore_index, weights, reduction, grad, threads
    )


def focal_loss(
    inputs: ArrayLike,
    labels: ArrayLike,
    *,
    gamma: float = 2.0,
    class_weights: ArrayLike | None = None,
    ignore_index: int | None = None,
    from_logits: bool = True,
    weights: ArrayLike | None = None,
    reduction: Reduction = "none",
    grad: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
) -> Loss:
    """-(1 - p)^gamma ln p of the labelled class. See `cross_entropy`."""
    plan = CLASSIFICATION_PLANS["focal_loss", from_logits, engine, ("gamma", gamma)]
    return _softmax(
        plan, inputs, labels, class_weights, ignore_index, weights, reduction, grad, threads
    )


def median_frequency_weights(counts: ArrayLike) -> Array:
    """Class weights `median(counts) / counts`. A class with no samples gets 0, and is left out.

    Examples
    --------
    >>> median_frequency_weights([20, 10, 80, 0])
    array([1.  , 2.  , 0.25, 0.  ])
    """
    given = as_numbers(counts, "counts")
    if given.ndim != 1:
        raise ValueError(f"counts must have one value per class, not shape {given.shape}")
    check_values(given, "counts", np.isfinite(given) & (given >= 0), "finite and at least 0")
    seen = given > 0
    weights = np.zeros(len(given), result_dtype(given))
    if seen.any():
        present = given[seen].astype(np.float64)
        weights[seen] = np.median(present) / present
    return weights
