"""Add matching and a loss to a detector's own graph."""

import os
from collections.abc import Iterator
from typing import Literal

import numpy as np
import onnx

from boxloss._arrays.losses import box_loss
from boxloss._formulas.catalog import FormulaLike, as_box_loss, as_metric, check_reduction
from boxloss._formulas.definition import Formula
from boxloss._formulas.formats import check_placed
from boxloss._formulas.kinds import LOSS, A
from boxloss._formulas.whole import as_corners
from boxloss._wording import check_choice

from .builder import Builder
from .losses import print_losses, reduce, weighed
from .metrics import across, best_columns
from .printer import fixed_graph, print_nodes
from .recipe import recipe_for

_OLDEST_OPSET = 13


def _names_in(graph: onnx.GraphProto) -> Iterator[str]:
    for values in (graph.input, graph.output, graph.value_info, graph.initializer, graph.node):
        yield from (value.name for value in values)
    yield from (tensor.values.name for tensor in graph.sparse_initializer)
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            for inner in (*attribute.graphs, *[attribute.g] * attribute.HasField("g")):
                yield from _names_in(inner)


def _box_output(model: onnx.ModelProto, name: str | None) -> onnx.ValueInfoProto:
    outputs = {output.name: output for output in model.graph.output}
    if name is None:
        boxes = [key for key, output in outputs.items() if _shape(output)[-1:] == [4]]
        candidates = boxes if len(outputs) > 1 else list(outputs)
        if len(candidates) != 1:
            raise ValueError(f"say which output holds the boxes: output= one of {list(outputs)}")
        name = candidates[0]
    return outputs[check_choice("output", name, outputs)]  # type: ignore[no-any-return]


def _shape(value: onnx.ValueInfoProto) -> list[int | str]:
    return [dim.dim_value or dim.dim_param or "?" for dim in value.type.tensor_type.shape.dim]


def _layout(output: onnx.ValueInfoProto, layout: str | None) -> str:
    shape = _shape(output)
    if len(shape) not in (2, 3):
        raise ValueError(f"output {output.name!r} must have two or three axes, not shape {shape}")
    if layout is None and shape[-1] != 4:
        raise ValueError(
            f"output {output.name!r} has shape {shape}, so say where its boxes are: "
            'layout="yolo" for (B, 4 + classes, N), or layout="rows" for (B, N, 4 + more)'
        )
    layout = check_choice("layout", layout or "rows", ("rows", "yolo"))
    width = shape[-1 if layout == "rows" else -2]
    if isinstance(width, int) and width < 4:
        raise ValueError(
            f"output {output.name!r} of shape {shape} has no room for boxes as {layout!r}"
        )
    return layout


def _worst_loss(loss: Formula) -> float:
    if loss.definition.built_in and loss.definition.kind is LOSS:
        return float(box_loss([0, 0, 0, 0], [1, 1, 1, 1], loss))  # two points apart
    return 1 - loss.definition.lower_bound


def attach_loss(
    model: onnx.ModelProto | str | os.PathLike[str],
    loss: FormulaLike = "giou",
    *,
    output: str | None = None,
    layout: Literal["rows", "yolo"] | None = None,
    fmt: str | None = None,
    target_fmt: str = "xyxy",
    metric: FormulaLike = "giou",
    min_score: float | None = None,
    miss_loss: float | None = None,
    reduction: str = "none",
    invalid: str = "raise",
) -> onnx.ModelProto:
    """A copy of a detector that also scores its boxes against targets, at the model's own opset.

    Each target is paired with the prediction of its image that has the best `metric`. The new
    inputs are `targets` (B, T, 4) and the boolean `target_mask` (B, T), false for padding. The
    new outputs are `loss` and `matches` (B, T), the prediction's index or -1. A name that the
    model already uses gets a suffix, such as `loss_2`.

    Parameters
    ----------
    model : ModelProto or path
        From a path, external data is loaded into the result. A `ModelProto` keeps its references.
    output : str, optional
        The output that holds the boxes, if that is not plain from the shapes.
    layout : {"rows", "yolo"}, optional
        "rows" is (B, N, 4 + more), and "yolo" is (B, 4 + classes, N). B may be left out.
    fmt : str, optional
        Of the predictions: "cxcywh" for "yolo" and "xyxy" for "rows", unless given.
    min_score : float, optional
        For "yolo": leave out the predictions whose best class score is lower.
    miss_loss : float, optional
        The loss of a target with no prediction to pair with. By default that of two boxes far
        apart, which is infinite for a loss with no bound.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model if isinstance(model, onnx.ModelProto) else onnx.load(model))
    opset = max((o.version for o in result.opset_import if o.domain in ("", "ai.onnx")), default=0)
    if opset < _OLDEST_OPSET:
        raise ValueError(
            f"the model has opset {opset}, but {_OLDEST_OPSET} or later is needed: "
            "export it again, or use onnx.version_converter"
        )
    formula, similarity = as_box_loss(loss), as_metric(metric)
    check_reduction(formula, reduction)
    source = _box_output(result, output)
    yolo, rank = _layout(source, layout) == "yolo", len(_shape(source))
    if min_score is not None and not yolo:
        raise ValueError('min_score needs class scores, which only layout="yolo" has')
    if min_score is not None and _shape(source)[-2] == 4:
        raise ValueError(f"min_score needs class scores, but output {source.name!r} has only boxes")
    miss_loss = _worst_loss(formula) if miss_loss is None else miss_loss

    wide = source.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    builder = Builder("float64" if wide else "float32", _names_in(result.graph))
    op, last = builder.op, builder.integers(rank - 1)
    shape = [*[builder.unique("target_batch")] * (rank - 2), builder.unique("target_count")]

    builder.scope = "boxes"
    rows = builder.cast(source.name)
    if yolo:
        rows = op("Transpose", rows, perm=[*range(rank - 2), rank - 1, rank - 2])
    given = op("Slice", rows, builder.integers(0), builder.integers(4), last)
    pred_fmt = check_placed("fmt", fmt or ("cxcywh" if yolo else "xyxy"))
    pred = print_nodes(builder, as_corners(A, pred_fmt, invalid), builder.columns(given, rank))
    targets = builder.columns(builder.input("targets", [*shape, 4]), rank)
    targets = print_nodes(
        builder, as_corners(A, check_placed("target_fmt", target_fmt), invalid), targets
    )
    present = builder.input("target_mask", shape, bool)

    builder.scope = "matching"
    confident = None
    if min_score is not None:
        scores = op("Slice", rows, builder.integers(4), builder.integers(2**31), last)
        top = builder.squeeze(builder.best(scores, rank)[0])
        confident = builder.unsqueeze(op("GreaterOrEqual", top, builder.constant(min_score)), -2)
    down, along = across(builder, targets, pred)
    graph = fixed_graph(similarity, similarity.definition.graph, "xyxy", "empty")
    [values] = print_nodes(builder, [graph], along, down, matrix=True)
    place = best_columns(builder, values, down[0], confident, -builder.precision.largest, rank)[1]
    place = builder.squeeze(place)
    found = op("And", op("Greater", place, builder.constant(0, np.int64)), present)

    # ArgMax may pass over NaN, so one anywhere among an image's boxes is added to its losses.
    coordinates = op("Mul", op("Sum", *pred), builder.constant(0))
    zero_or_nan = op("ReduceSum", coordinates, builder.integers(rank - 2))
    matched = [
        op("GatherElements", op("Concat", zero_or_nan, x, axis=rank - 2), place, axis=rank - 2)
        for x in pred
    ]
    losses = print_losses(builder, formula, matched, targets, normalized=reduction == "normalized")
    taint = op("Add", op("Mul", op("Sum", *targets), builder.constant(0)), zero_or_nan)
    charged = op("Add", op("Where", found, losses.values, builder.constant(miss_loss)), taint)
    normalizer = losses.normalizer and weighed(builder, losses.normalizer, builder.cast(found))
    losses = losses._replace(values=charged, normalizer=normalizer)
    value, _, _ = reduce(builder, losses, builder.cast(present), reduction)
    builder.output("loss", value, shape if reduction == "none" else [])
    index = op("Sub", place, builder.constant(1, np.int64))
    builder.output(
        "matches", op("Where", found, index, builder.constant(-1, np.int64)), shape, np.int64
    )

    tensors = {"targets": builder.inputs[0].name, "target_mask": present}
    recipe = recipe_for(
        "attached", formula, fmt=target_fmt, invalid=invalid, reduction=reduction, tensors=tensors
    )
    builder.append_to(result, recipe)
    return result
