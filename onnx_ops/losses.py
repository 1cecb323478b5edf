"""Graphs of the losses, with weights, reductions and gradients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from boxloss._arrays.loss_inputs import as_class_weights
from boxloss._formulas.catalog import FormulaLike, as_any_loss, check_reduction, for_format
from boxloss._formulas.definition import Formula
from boxloss._formulas.encodings import WIDTHS
from boxloss._formulas.kinds import ROW_A
from boxloss._formulas.sizes import keeping_sizes
from boxloss._graph.derivatives import gradients
from boxloss._graph.nodes import number

from .builder import OPSET, Builder
from .printer import fixed_graph, print_nodes
from .recipe import recipe_for


class Losses(NamedTuple):
    """Tensors, before any reduction."""

    values: str
    gradient: str | None
    normalizer: str | None = None


def print_losses(
    builder: Builder,
    loss: Formula,
    a: Sequence[str],
    b: Sequence[str],
    *,
    grad: bool = False,
    normalized: bool = False,
    fmt: str = "xyxy",
    invalid: str = "raise",
) -> Losses:
    definition, builder.scope = loss.definition, loss.name
    roots = [fixed_graph(loss, definition.loss_graph, fmt, invalid)]
    if normalized and definition.normalizer:
        roots.append(fixed_graph(loss, definition.trace(definition.normalizer), fmt, invalid))
    slopes = gradients({roots[0]: number(1)}, ROW_A[: len(a)]) if grad else []
    roots = keeping_sizes(definition, roots + slopes, fmt, invalid)
    values, *rest = print_nodes(builder, roots, a, b)
    normalizer = rest.pop(0) if normalized else None
    if len(rest) > 1:
        rest = [builder.op("Concat", *map(builder.unsqueeze, rest), axis=-1)]
    return Losses(values, rest[0] if rest else None, normalizer)


def softmax_losses(
    builder: Builder, loss: Formula, pred: str, labels: str, rank: int, grad: bool
) -> tuple[Losses, str]:
    """The losses, and the labels made safe to index with. See `_ext/softmax.pyx`."""
    op, axis, builder.scope = builder.op, rank - 1, "softmax"
    last, zero = builder.integers(axis), builder.constant(0, np.int64)
    # CUDA ignores a bad index and the CPU wraps a negative one; here it gives NaN on both.
    classes = builder.cast(
        op("ReduceSum", builder.filled_like(pred, 1), last, large=True), np.int64
    )
    label = builder.unsqueeze(labels)
    known = op("And", op("GreaterOrEqual", label, zero), op("Less", label, classes))
    label = op("Where", known, label, zero)
    own = op("Where", known, op("GatherElements", pred, label, axis=axis), builder.constant(np.nan))

    if loss.definition.kind.takes_logits:
        lowest = builder.filled_like(own, -builder.precision.largest)
        rivals = op("ScatterElements", pred, label, lowest, axis=axis, large=True)
        best, _ = builder.best(rivals, rank)
        shares = op("Exp", op("Sub", rivals, best, large=True), large=True)
        total = op("ReduceSum", shares, last)
        values, slope, _ = print_losses(builder, loss, [op("Sub", own, best)], [total], grad=grad)
        others = slope and op("Mul", shares, op("Div", op("Neg", slope), total), large=True)
    else:
        values, slope, _ = print_losses(builder, loss, [own], [], grad=grad)
        others = builder.filled_like(pred, 0)
    gradient = (
        slope and others and op("ScatterElements", others, label, slope, axis=axis, large=True)
    )
    return Losses(builder.squeeze(values), gradient), builder.squeeze(label)


def weighed(builder: Builder, values: str, weights: str | None) -> str:
    """Weight 0 gives 0, even over NaN."""
    if weights is None:
        return values
    zero = builder.constant(0)
    product = builder.op("Mul", values, weights, large=True)
    return builder.op("Where", builder.op("Equal", weights, zero), zero, product, large=True)


def reduce(
    builder: Builder, losses: Losses, weights: str | None, reduction: str
) -> tuple[str, str | None, dict[str, str]]:
    """The loss, the factor for its gradient, and the tensors that let chunks be combined."""
    builder.scope = "reduction"
    values = weighed(builder, losses.values, weights)
    if reduction == "none":
        return values, None, {}
    total = builder.total(values)
    if reduction == "sum":
        return builder.cast(total), None, {"total": total}
    counted = weights or builder.filled_like(values, 1)
    count = builder.total(
        weighed(builder, losses.normalizer, weights) if losses.normalizer else counted
    )
    one, zero = (builder.constant(value, "float64") for value in (1, 0))
    divisor = builder.op("Where", builder.op("Equal", count, zero), one, count)
    loss = builder.cast(builder.op("Div", total, divisor))
    return loss, builder.cast(divisor), {"total": total, "count": count, "divisor": divisor}


def build_loss(
    loss: FormulaLike,
    *,
    reduction: str = "none",
    weighted: bool = False,
    grad: bool = False,
    dtype: Any = "float32",
    batched: bool = False,
    fmt: str = "xyxy",
    invalid: str = "raise",
    from_logits: bool = True,
    class_weights: Any = None,
    ignore_index: int | None = None,
    opset: int = OPSET,
    **parameters: float | None,
) -> onnx.ModelProto:
    """An ONNX graph with inputs `pred` and `target`, and output `loss`.

    Box losses take (N, 4) twice. Binary losses take (N, C) twice. Softmax losses take (N, C) and
    int64 labels (N,).

    Parameters
    ----------
    loss : str or Formula
        Anything that `boxloss.box_loss` takes, or the name of a classification loss.
    weighted : bool
        Add the input `weights`, one for each loss. Weight 0 masks padding, whatever it holds.
    grad : bool
        Add the output `grad`, the gradient by `pred`.
    batched : bool
        Add a leading batch axis to every input.
    **parameters
        The formula's parameters, such as `gamma` and `alpha`.

    The other arguments are those of `build_metric` and of the CPU function of the same loss.
    """
    formula, builder = (
        for_format(as_any_loss(loss, from_logits, **parameters), fmt),
        Builder(dtype, opset=opset),
    )
    check_reduction(formula, reduction)
    kind, rows = formula.definition.kind, [*["batch"] * batched, "n"]
    softmax, rank = kind.family == "softmax", len(rows) + 1
    if not softmax and (class_weights is not None or ignore_index is not None):
        raise ValueError(
            f"class_weights and ignore_index are for softmax losses, not {formula.name}"
        )
    per_class = as_class_weights(class_weights, None)
    classes = None if per_class is None else len(per_class)
    shape: list[str | int] = [
        *rows,
        WIDTHS[fmt] if kind.family == "boxes" else classes or "classes",
    ]
    loss_shape = shape if kind.family == "binary" else rows

    builder.scope = "inputs"
    pred = builder.input("pred", shape)
    target = builder.input("target", rows, np.int64) if softmax else builder.input("target", shape)
    factors = [builder.input("weights", loss_shape)] if weighted else []
    if softmax:
        losses, labels = softmax_losses(builder, formula, pred, target, rank, grad)
        if per_class is not None:
            factors.append(builder.op("Gather", builder.constant(per_class), labels))
        if ignore_index is not None:
            ignored = builder.op("Equal", target, builder.constant(ignore_index, np.int64))
            factors.append(builder.cast(builder.op("Not", ignored)))
    else:
        a, b = (
            builder.columns(x, rank, WIDTHS[fmt]) if kind.family == "boxes" else [x]
            for x in (pred, target)
        )
        losses = print_losses(
            builder,
            formula,
            a,
            b,
            grad=grad,
            normalized=reduction == "normalized",
            fmt=fmt,
            invalid=invalid,
        )
    weights = factors.pop() if factors else None
    for factor in factors:
        weights = builder.op("Mul", factor, weights or factor)

    value, divisor, tensors = reduce(builder, losses, weights, reduction)
    builder.output("loss", value, loss_shape if reduction == "none" else [])
    if losses.gradient:
        if weights and loss_shape != shape:
            weights = builder.unsqueeze(weights)
        gradient = weighed(builder, losses.gradient, weights)
        builder.output("grad", builder.op("Div", gradient, divisor) if divisor else gradient, shape)
    recipe = recipe_for(
        "loss",
        formula,
        fmt=fmt,
        invalid=invalid,
        batched=batched,
        reduction=reduction,
        ignore_index=None if ignore_index is None else int(ignore_index),
        classes=classes,
        tensors=tensors,
    )
    return builder.model(f"{formula.name}_loss", recipe)
