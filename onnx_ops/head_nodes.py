"""Nodes that read a head: its boxes, each one's score and class, and its classification loss."""

from typing import NamedTuple

import numpy as np

from boxloss._formulas.catalog import as_classification_loss
from boxloss._formulas.definition import Formula
from boxloss._wording import check_choice, option

from .builder import Builder
from .heads import Head
from .losses import print_losses, softmax_losses

# For a softmax, and for scores that stand alone.
_FOCAL, _ENTROPY = ("focal_loss", "binary_focal_loss"), ("cross_entropy", "binary_cross_entropy")
_CLASS_LOSSES = {
    **dict.fromkeys(("focal", *_FOCAL), _FOCAL),
    **dict.fromkeys(_ENTROPY, _ENTROPY),
}


class Predictions(NamedTuple):
    """Tensors of the builder's dtype."""

    boxes: str  # (..., N, 4), as the head gives them
    scores: str | None = None  # (..., N)
    labels: str | None = None
    class_scores: str | None = None  # (..., N, C): logits, if the head has an activation


def read_head(builder: Builder, head: Head) -> Predictions:
    op, rank, layout = builder.op, 2 + head.batched, head.layout
    builder.scope, last = "head", builder.integers(rank - 1)

    def channels(tensor: str, start: int, stop: int) -> str:
        return op("Slice", tensor, builder.integers(start), builder.integers(stop), last)

    outputs = {name: builder.cast(name) for name in head.outputs}
    if layout.channels_first:
        outputs = {name: builder.transposed(own, rank) for name, own in outputs.items()}
    parts = {
        name: builder.unsqueeze(outputs[output])
        if start is None
        else channels(outputs[output], start, stop)
        for name, (output, start, stop) in head.parts().items()
    }
    if layout.scores is None:
        return Predictions(parts["boxes"])
    if layout.scores == "best":
        return Predictions(
            parts["boxes"], *(builder.squeeze(parts[k]) for k in ("scores", "labels"))
        )

    scores = parts["class_scores"]
    if layout.objectness:
        scores = op("Mul", scores, parts["objectness"])
    softmax = layout.activation == "softmax"
    best, label = builder.best(channels(scores, 0, -1) if softmax else scores, rank)
    if softmax:
        top = builder.best(scores, rank)[0]
        total = op("ReduceSum", op("Exp", op("Sub", scores, top)), last)
        best = op("Div", op("Exp", op("Sub", best, top)), total)
    elif layout.activation:
        best = op("Sigmoid", best)
    return Predictions(
        parts["boxes"], builder.squeeze(best), builder.cast(builder.squeeze(label)), scores
    )


def as_class_loss(name: str, head: Head) -> Formula:
    forms = _CLASS_LOSSES[check_choice("class_loss", name, _CLASS_LOSSES)]
    if head.layout.scores != "classes":
        raise ValueError(
            f"class_loss needs a score for each class, which {head.layout_name} lacks; "
            f"to match by class, pass {option('class_aware')}"
        )
    activation = head.layout.activation
    return as_classification_loss(forms[activation != "softmax"], activation is not None)


def class_losses(builder: Builder, loss: Formula, scores: str, wanted: str, rank: int) -> str:
    """The sum for each image. `wanted` is each prediction's class plus 1, or 0 for nothing."""
    op, last = builder.op, builder.integers(rank - 1)
    builder.scope, ones = "classes", builder.filled_like(scores, 1)
    if loss.definition.kind.family == "softmax":
        classes = op("ReduceSum", ones, last, keepdims=0)
        labels = op("Where", op("Equal", wanted, builder.constant(0)), classes, wanted)
        labels = builder.cast(op("Sub", labels, builder.constant(1)), np.int64)
        each = softmax_losses(builder, loss, scores, labels, rank, False)[0].values
    else:
        numbers = op("CumSum", ones, builder.constant(rank - 1, np.int64))
        one_hot = builder.cast(op("Equal", numbers, builder.unsqueeze(wanted)))
        each = op(
            "ReduceSum", print_losses(builder, loss, [scores], [one_hot]).values, last, keepdims=0
        )
    return op("ReduceSum", each, builder.integers(rank - 2), keepdims=0)
