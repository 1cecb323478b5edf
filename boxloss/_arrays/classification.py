"""Cross entropy, focal loss and squared error."""

from __future__ import annotations

import math
import operator
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import as_classification_loss, check_reduction
from .._kernels.plans import Plan, PlanCache
from .._native import softmax
from .._native.rows import result_dtype
from .._types import Array, Engine
from .faults import changed_during_call, check_values
from .inputs import as_numbers, detached
from .loss_inputs import (
    as_class_weights,
    as_labels,
    as_weights,
    check_binary,
    check_same_shape,
    check_softmax,
)
from .losses import Loss, reduced_losses

Reduction: TypeAlias = Literal["none", "sum", "mean"]

CLASSIFICATION_PLANS = PlanCache(
    lambda name, from_logits, engine, *parameters: Plan(
        as_classification_loss(name, from_logits, **dict(parameters)), "xyxy", "raise", engine
    )
)


def _binary(
    plan: Plan,
    inputs: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike | None,
    reduction: str,
    grad: bool,
    threads: int | None,
) -> Loss:
    if grad:  # the caller takes the gradient from here
        inputs, targets, weights = map(detached, (inputs, targets, weights))
    first, second = as_numbers(inputs, "inputs"), as_numbers(targets, "targets")
    check_same_shape(first, second, "inputs and targets")
    each, total = as_weights(weights, first.shape)
    result = reduced_losses(plan, first, second, False, each, total, reduction, grad, threads)
    if result is None:
        check_binary(plan.formula.definition.kind.takes_logits, first, second, each)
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
    if grad:
        inputs, weights, class_weights = map(detached, (inputs, weights, class_weights))
    scores, classes = as_labels(inputs, labels)
    each, _ = as_weights(weights, classes.shape)
    result = softmax.losses(
        plan,
        scores,
        classes,
        plan.formula.definition.kind.takes_logits,
        each,
        as_class_weights(class_weights, scores.shape[-1] if scores.size else None),
        math.nan if ignore_index is None else operator.index(ignore_index),
        reduction,
        grad,
        threads,
    )
    if result is None:
        check_softmax(
            plan.formula.definition.kind.takes_logits, scores, classes, each, ignore_index
        )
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
