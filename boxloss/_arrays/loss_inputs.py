"""Checks on the arguments of losses. The ONNX scorer shares them."""

import math
from typing import Any

import numpy as np

from .._types import Array
from .faults import check_values
from .inputs import as_numbers


def check_same_shape(first: Any, second: Any, names: str) -> None:
    if first.shape != second.shape:
        raise ValueError(f"{names} must have one shape, not {first.shape} and {second.shape}")


def _checked_sum(weights: Array, name: str) -> float:
    total = float(weights.sum(dtype=np.float64))
    if weights.size and not (math.isfinite(total) and weights.min() >= 0):
        check_values(weights, name, np.isfinite(weights) & (weights >= 0), "finite and at least 0")
        raise ValueError(f"{name} are too large to add up")
    return total


def as_weights(weights: Any, shape: tuple[int, ...]) -> tuple[Array | None, float]:
    """One weight for each loss, as a view, and the sum of them all."""
    if weights is None:
        return None, math.prod(shape)
    given = as_numbers(weights, "weights")
    with np.errstate(all="ignore"):
        total = _checked_sum(given, "weights")
    if given.shape == shape:
        return given, total
    try:
        return np.broadcast_to(given, shape), total * (math.prod(shape) // max(given.size, 1))
    except ValueError:
        hint = "; for one per row, pass weights[:, None]" if given.shape == shape[:1] else ""
        raise ValueError(
            f"weights of shape {given.shape} do not broadcast to the losses' shape {shape}{hint}"
        ) from None


def as_class_weights(class_weights: Any, classes: int | None) -> Array | None:
    if class_weights is None:
        return None
    given = as_numbers(class_weights, "class_weights")
    if given.ndim != 1 or classes not in (None, len(given)):
        raise ValueError(
            f"class_weights must have one value per class, shape ({classes or 'C'},), "
            f"not {given.shape}"
        )
    _checked_sum(given, "class_weights")
    return np.ascontiguousarray(given, np.float64)


def check_label_shape(inputs: Any, labels: Any) -> None:
    if not inputs.shape or inputs.shape[-1] == 0:
        raise ValueError(f"inputs must have a last axis of classes, not shape {inputs.shape}")
    if labels.shape != inputs.shape[:-1]:
        raise ValueError(
            f"labels must have one class number per row of inputs {inputs.shape}, "
            f"shape {inputs.shape[:-1]}, not {labels.shape}; classes are the last axis"
        )


def as_labels(inputs: Any, labels: Any) -> tuple[Array, Array]:
    scores, classes = as_numbers(inputs, "inputs"), as_numbers(labels, "labels")
    if scores.shape == classes.shape == (0,):
        scores = scores.reshape(0, 1)
    check_label_shape(scores, classes)
    return scores, classes


def _check_inputs(from_logits: bool, inputs: Array, name: str, masked: Any) -> None:
    if from_logits:
        check_values(inputs, name, np.isfinite(inputs) | masked, "a finite logit")
    else:
        good = (inputs >= 0) & (inputs <= 1) | masked
        check_values(inputs, name, good, "a probability from 0 to 1, as from_logits is false")


def check_binary(
    from_logits: bool,
    inputs: Array,
    targets: Array,
    weights: Array | None,
    names: tuple[str, str] = ("inputs", "targets"),
) -> None:
    masked = False if weights is None else weights == 0
    _check_inputs(from_logits, inputs, names[0], masked)
    check_values(targets, names[1], (targets >= 0) & (targets <= 1) | masked, "from 0 to 1")


def check_softmax(
    from_logits: bool,
    inputs: Array,
    labels: Array,
    weights: Array | None,
    ignore_index: int | None,
    names: tuple[str, str] = ("inputs", "labels"),
) -> None:
    numbers, classes = labels.astype(np.float64), inputs.shape[-1]
    masked = numbers == (math.nan if ignore_index is None else ignore_index)
    if weights is not None:
        masked = masked | (weights == 0)
    good = (numbers >= 0) & (numbers < classes) & (np.floor(numbers) == numbers)
    check_values(
        labels, names[1], good | masked, f"a class from 0 to {classes - 1}, or ignore_index"
    )
    _check_inputs(from_logits, inputs, names[0], np.asarray(masked)[..., None])
