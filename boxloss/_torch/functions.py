"""The functions of `boxloss.torch`."""

from typing import Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._arrays.loss_inputs import check_label_shape
from .._formulas.catalog import FormulaLike, classification_text
from .._formulas.classification import NO_ALPHA
from .._formulas.encodings import check_placed
from .._types import Invalid
from . import operators
from .arguments import (
    as_constant,
    as_mask,
    as_weights,
    check_boxes,
    check_tensor,
    described,
    one_shape,
    same_leading_axes,
)
from .recipes import recipe_text

Reduction: TypeAlias = Literal["none", "sum", "mean"]
BoxReduction: TypeAlias = Literal["none", "sum", "mean", "normalized"]


class BestMatch(NamedTuple):
    """Each box's best value, and the index of the partner that gave it. Both are (..., N)."""

    values: Tensor
    indices: Tensor


def _rowwise(
    a: Tensor, b: Tensor, weights: Tensor | None, what: tuple[str, list[float]], reduction: str
) -> Tensor:
    if not isinstance(reduction, str):
        raise TypeError(f'reduction must be "none", "sum" or "mean", not {reduction!r}')
    learning = torch.is_grad_enabled()
    by_a, by_b = learning and a.requires_grad, learning and b.requires_grad
    return operators.rowwise(a, b, weights, *what, reduction, by_a, by_b)[0]  # type: ignore[no-any-return]


def box_loss(
    pred: Tensor,
    target: Tensor,
    loss: FormulaLike = "iou",
    *,
    weights: Tensor | None = None,
    reduction: BoxReduction = "none",
    fmt: str = "xyxy",
    invalid: Invalid = "empty",
) -> Tensor:
    """The loss of each predicted box against the target in the same row, as `boxloss.box_loss`.

    Parameters
    ----------
    pred, target : Tensor, shape (..., 4)
        One may broadcast to the other's shape. Both can take a gradient.
    weights : Tensor, optional
        Broadcast to one weight per row. Weight 0 masks a row, whatever it holds.
    invalid : {"empty", "reorder", "raise"}
        Values are never checked, so "raise" is treated as "empty". Do not train with "reorder":
        it makes a box that is inside out as good as the right one.

    Returns
    -------
    Tensor
        float64 if either input is, else float32.

    Examples
    --------
    >>> pred = torch.tensor([[0.0, 0, 2, 1]], requires_grad=True)
    >>> box_loss(pred, torch.tensor([[-1.0, -1, 3, 3]]), reduction="mean").backward()
    >>> pred.grad
    tensor([[ 0.0625,  0.1250, -0.0625, -0.1250]])
    """
    check_boxes(pred, "pred", fmt, 1)
    check_boxes(target, "target", fmt, 1, pred)
    pred, target = one_shape(pred, target, "target")
    weights = as_weights(weights, pred, pred.shape[:-1])
    return _rowwise(pred, target, weights, described("loss", loss, fmt, invalid), reduction)


def aligned(
    boxes1: Tensor,
    boxes2: Tensor,
    metric: FormulaLike = "iou",
    *,
    fmt: str = "xyxy",
    invalid: Invalid = "empty",
) -> Tensor:
    """The metric of each box with the box in the same row. Leading axes broadcast."""
    check_boxes(boxes1, "boxes1", fmt, 1)
    check_boxes(boxes2, "boxes2", fmt, 1, boxes1)
    boxes1, boxes2 = same_leading_axes(boxes1, boxes2, 1)
    return _rowwise(boxes1, boxes2, None, described("value", metric, fmt, invalid), "none")


def _two_sets(boxes1: Tensor, boxes2: Tensor, fmt: str) -> tuple[Tensor, Tensor]:
    check_placed("fmt", fmt)
    check_boxes(boxes1, "boxes1", fmt, 2)
    check_boxes(boxes2, "boxes2", fmt, 2, boxes1)
    return same_leading_axes(boxes1, boxes2, 2)


def pairwise(
    boxes1: Tensor,
    boxes2: Tensor | None = None,
    metric: FormulaLike = "iou",
    *,
    fmt: str = "xyxy",
    invalid: Invalid = "empty",
) -> Tensor:
    """The metric of every pair: (..., N, 4) and (..., M, 4) give (..., N, M)."""
    sets = _two_sets(boxes1, boxes1 if boxes2 is None else boxes2, fmt)
    return operators.pairwise(*sets, *described("value", metric, fmt, invalid))  # type: ignore[no-any-return]


def best_match(
    boxes1: Tensor,
    boxes2: Tensor,
    metric: FormulaLike = "iou",
    *,
    mask1: Tensor | None = None,
    mask2: Tensor | None = None,
    fmt: str = "xyxy",
    invalid: Invalid = "empty",
) -> BestMatch:
    """For each box of `boxes1`, its best partner in `boxes2`. The matrix is never stored.

    Ties go to the lowest index. A box with no partner gets index -1 and the metric's lower bound.
    Under IoU, IoF and IoS, a disjoint box is no partner.

    Parameters
    ----------
    boxes1, boxes2 : Tensor, shapes (..., N, 4) and (..., M, 4)
        Leading axes broadcast, so one set of anchors can meet a batch of targets.
    mask1, mask2 : Tensor of bool, shapes (..., N) and (..., M), optional
        False for padding, which may hold anything.

    Examples
    --------
    >>> anchors = torch.tensor([[0.0, 0, 2, 2], [8, 8, 9, 9]])
    >>> best_match(anchors, torch.tensor([[5.0, 5, 6, 6], [0, 0, 2, 1]]))
    BestMatch(values=tensor([0.5000, 0.0000]), indices=tensor([ 1, -1]))
    """
    boxes1, boxes2 = _two_sets(boxes1, boxes2, fmt)
    masks = as_mask(mask1, "mask1", boxes1), as_mask(mask2, "mask2", boxes2)
    what = described("value", metric, fmt, invalid)
    return BestMatch(*operators.best_match(boxes1, boxes2, *masks, *what))


def _classification(
    name: str, from_logits: bool, *parameters: float | None
) -> tuple[str, list[float]]:
    text = recipe_text("loss", "xyxy", "empty", classification_text(name, from_logits))
    return text, [NO_ALPHA if value is None else float(value) for value in parameters]


def _binary(
    what: tuple[str, list[float]],
    inputs: Tensor,
    targets: Tensor,
    weights: Tensor | None,
    reduction: str,
) -> Tensor:
    check_tensor(inputs, "inputs")
    check_tensor(targets, "targets", inputs)
    if targets.ndim == inputs.ndim - 1 > 0 and not targets.is_floating_point():
        raise ValueError(
            f"targets must have the inputs' shape {tuple(inputs.shape)}, not {tuple(targets.shape)}"
            "; for class numbers, use one_hot, or focal_loss or cross_entropy"
        )
    inputs, targets = one_shape(inputs, targets, "targets")
    return _rowwise(inputs, targets, as_weights(weights, inputs, inputs.shape), what, reduction)


def binary_cross_entropy(
    inputs: Tensor,
    targets: Tensor,
    *,
    alpha: float | None = None,
    from_logits: bool = True,
    weights: Tensor | None = None,
    reduction: Reduction = "none",
) -> Tensor:
    """-y ln p - (1 - y) ln(1 - p), for each element, as `boxloss.binary_cross_entropy`."""
    what = _classification("binary_cross_entropy", from_logits, alpha)
    return _binary(what, inputs, targets, weights, reduction)


def binary_focal_loss(
    inputs: Tensor,
    targets: Tensor,
    *,
    alpha: float | None = 0.25,
    gamma: float = 2.0,
    from_logits: bool = True,
    weights: Tensor | None = None,
    reduction: Reduction = "none",
) -> Tensor:
    """The focal loss of Lin et al. 2017, as `boxloss.binary_focal_loss`."""
    what = _classification("binary_focal_loss", from_logits, alpha, gamma)
    return _binary(what, inputs, targets, weights, reduction)


def squared_error(
    inputs: Tensor,
    targets: Tensor,
    *,
    from_logits: bool = True,
    weights: Tensor | None = None,
    reduction: Reduction = "none",
) -> Tensor:
    """(p - y)², where p is the sigmoid of a logit, as `boxloss.squared_error`."""
    what = _classification("squared_error", from_logits)
    return _binary(what, inputs, targets, weights, reduction)


def _softmax(
    what: tuple[str, list[float]],
    inputs: Tensor,
    labels: Tensor,
    class_weights: Tensor | None,
    ignore_index: int | None,
    weights: Tensor | None,
    reduction: str,
) -> Tensor:
    check_tensor(inputs, "inputs")
    check_tensor(labels, "labels", inputs)
    check_label_shape(inputs, labels)
    if labels.is_floating_point():
        raise TypeError(f"labels must be class numbers of an integer type, not {labels.dtype}")
    labels, weights = labels.long(), as_weights(weights, inputs, labels.shape)
    if class_weights is not None:
        class_weights = as_constant(class_weights, "class_weights", inputs)
        if class_weights.shape != inputs.shape[-1:]:
            raise ValueError(
                f"class_weights must have one value per class, shape ({inputs.shape[-1]},), "
                f"not {tuple(class_weights.shape)}"
            )
        known = labels.clamp(0, inputs.shape[-1] - 1)
        own = torch.where(labels == known, class_weights[known], 1)  # a bad label stays NaN
        weights = own if weights is None else weights * own
    if ignore_index is not None:
        counted = labels != ignore_index
        weights = counted if weights is None else torch.where(counted, weights, 0)
    return _rowwise(inputs, labels, weights, what, reduction)


def cross_entropy(
    inputs: Tensor,
    labels: Tensor,
    *,
    class_weights: Tensor | None = None,
    ignore_index: int | None = None,
    from_logits: bool = True,
    weights: Tensor | None = None,
    reduction: Reduction = "none",
) -> Tensor:
    """-ln p of the labelled class, as `boxloss.cross_entropy`. Classes are the last axis.

    A label that is no class gives NaN.
    """
    what = _classification("cross_entropy", from_logits)
    return _softmax(what, inputs, labels, class_weights, ignore_index, weights, reduction)


def focal_loss(
    inputs: Tensor,
    labels: Tensor,
    *,
    gamma: float = 2.0,
    class_weights: Tensor | None = None,
    ignore_index: int | None = None,
    from_logits: bool = True,
    weights: Tensor | None = None,
    reduction: Reduction = "none",
) -> Tensor:
    """-(1 - p)^gamma ln p of the labelled class. See `cross_entropy`."""
    what = _classification("focal_loss", from_logits, gamma)
    return _softmax(what, inputs, labels, class_weights, ignore_index, weights, reduction)
