"""Add matching and a loss to a detector's own graph."""

import os
from collections.abc import Iterator
from typing import Literal

import numpy as np
import onnx

from boxloss._arrays.losses import box_loss
from boxloss._formulas.catalog import FormulaLike, as_box_loss, as_metric, check_reduction, formula
from boxloss._formulas.definition import Formula
from boxloss._formulas.encodings import check_upright
from boxloss._formulas.kinds import LOSS, A
from boxloss._formulas.whole import as_corners
from boxloss._graph.nodes import Node

from .builder import OLDEST_OPSET, Builder
from .head_nodes import as_class_loss, class_losses, read_head
from .heads import TO_THE_END, Head
from .losses import print_losses, reduce
from .matching import match_greedily
from .metrics import across
from .printer import fixed_graph, print_nodes
from .recipe import recipe_for
from .recognition import filled_batch, find_head, metadata_of, shape_of
from .sessions import load_model


def _names_in(graph: onnx.GraphProto) -> Iterator[str]:
    for values in (graph.input, graph.output, graph.value_info, graph.initializer, graph.node):
        yield from (value.name for value in values)
    yield from (tensor.values.name for tensor in graph.sparse_initializer)
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            for inner in (*attribute.graphs, *[attribute.g] * attribute.HasField("g")):
                yield from _names_in(inner)


def _miss_loss(loss: Formula) -> float:
    """No less than any hit can cost."""
    definition = loss.definition
    if definition.worst_loss is not None:
        return definition.worst_loss
    if definition.built_in and definition.kind is LOSS:
        return float(box_loss([0, 0, 0, 0], [1, 1, 1, 1], loss))  # two points apart
    return 1 - definition.lower_bound


def _least_score(head: Head, min_score: float | str | None) -> float:
    if min_score == "auto":
        return head.layout.confident if head.layout.scores else 0.0
    if min_score and not head.layout.scores:
        raise ValueError(f"min_score needs scores, which the layout {head.layout_name} lacks")
    if not 0 <= float(min_score or 0) <= 1:
        raise ValueError(f"min_score must be from 0 to 1, not {min_score}")
    return float(min_score or 0)


class _Attachment:
    """The new nodes. Predictions are (..., N), targets (..., T), and matrices (..., T, N)."""

    def __init__(
        self, builder: Builder, head: Head, target_fmt: str, invalid: str, by_class: bool
    ) -> None:
        self.builder, self.rank = builder, 2 + head.batched
        self.predictions = read_head(builder, head)
        self.shape = [
            *[builder.unique("target_batch")] * head.batched,
            builder.unique("target_count"),
        ]
        builder.scope = "boxes"
        given = self.predictions.boxes, builder.input("targets", [*self.shape, 4])
        self.pred, self.targets = (
            print_nodes(builder, as_corners(A, fmt, invalid), builder.columns(boxes, self.rank))
            for boxes, fmt in zip(given, (head.fmt, target_fmt), strict=True)
        )
        self.present = builder.input("target_mask", self.shape, bool)
        self.labels = None
        if by_class:
            self.labels = builder.cast(builder.input("target_labels", self.shape, np.int64))
        self.down, self.along = across(builder, self.targets, self.pred)
        self.no_match = builder.constant(0, np.int64)

    def matrix(self, formula: Formula, graph: Node) -> str:
        whole = fixed_graph(formula, graph, "xyxy", "empty")
        return print_nodes(self.builder, [whole], self.along, self.down, matrix=True)[0]

    def count(self, flags: str) -> str:
        axis = self.builder.integers(self.rank - 2)
        return self.builder.op("ReduceSum", self.builder.cast(flags), axis, keepdims=0)

    def match(self, similarity: Formula, min_score: float, iou: float) -> None:
        builder, op, (_, scores, labels, _) = self.builder, self.builder.op, self.predictions
        builder.scope = "matching"
        self.values = self.matrix(similarity, similarity.definition.graph)
        allowed = builder.unsqueeze(self.present)
        if scores:
            self.confident = op("GreaterOrEqual", scores, builder.constant(min_score or -np.inf))
            allowed = op("And", allowed, builder.unsqueeze(self.confident, -2))
        if scores or iou:
            overlap = self.matrix(formula("iou"), formula("iou").definition.graph)
            near = op("GreaterOrEqual" if iou else "Greater", overlap, builder.constant(iou))
            allowed = op("And", allowed, near)
        if self.labels and labels:
            alike = op("Equal", builder.unsqueeze(self.labels), builder.unsqueeze(labels, -2))
            allowed = op("And", allowed, alike)
        self.place = match_greedily(builder, self.values, self.down[0], allowed, self.rank)
        self.found = op("Greater", self.place, self.no_match)

        # ArgMax may pass over NaN, so one anywhere in an image's head is added to its losses.
        numbers = op("Sum", *self.pred, *[scores] if scores else [])
        axis = builder.integers(self.rank - 2)
        self.zero_or_nan = op("ReduceSum", op("Mul", numbers, builder.constant(0)), axis)

    def box_losses(self, loss: Formula, miss_loss: float, reduction: str) -> str:
        builder, op, axis = self.builder, self.builder.op, self.rank - 2
        matched = [
            op(
                "GatherElements",
                op("Concat", self.zero_or_nan, x, axis=axis),
                self.place,
                axis=axis,
            )
            for x in self.pred
        ]
        hits = print_losses(
            builder, loss, matched, self.targets, normalized=reduction == "normalized"
        )
        taint = op(
            "Add", op("Mul", op("Sum", *self.targets), builder.constant(0)), self.zero_or_nan
        )
        charged = op(
            "Add", op("Where", self.found, hits.values, builder.constant(miss_loss)), taint
        )
        normalizer = hits.normalizer and op(
            "Where", self.found, hits.normalizer, builder.constant(1)
        )
        losses = hits._replace(values=charged, normalizer=normalizer)
        return reduce(builder, losses, builder.cast(self.present), reduction)[0]

    def _by_prediction(self, place: str, values: str) -> str:
        """Each target's value at its prediction, and 0 at the others."""
        builder, op, axis = self.builder, self.builder.op, self.rank - 2
        zeros = builder.filled_like(op("Concat", self.zero_or_nan, self.pred[0], axis=axis), 0)
        spread = op("ScatterElements", zeros, place, values, axis=axis)
        return op("Slice", spread, *map(builder.integers, (1, TO_THE_END, axis)))

    def class_loss(self, loss: Formula, reduction: str) -> str:
        """A missed target claims the nearest spare prediction, or silence would cost nothing."""
        builder, op, scores = self.builder, self.builder.op, self.predictions.class_scores
        assert self.labels is not None
        assert scores is not None
        builder.scope = "classes"
        taken = self._by_prediction(self.place, builder.cast(self.found))
        spare = builder.unsqueeze(op("Equal", taken, builder.constant(0)), -2)
        missed = builder.unsqueeze(op("And", self.present, op("Not", self.found)))
        claims = match_greedily(
            builder, self.values, self.down[0], op("And", missed, spare), self.rank
        )
        wanted = self._by_prediction(
            op("Add", self.place, claims), op("Add", self.labels, builder.constant(1))
        )
        by_image = class_losses(builder, loss, scores, wanted, self.rank)
        if reduction == "none":
            return by_image
        total = op("ReduceSum", by_image, keepdims=0)
        targets = op("ReduceSum", builder.cast(self.present), keepdims=0)
        return (
            total
            if reduction == "sum"
            else op("Div", total, op("Max", targets, builder.constant(1)))
        )


def attach_loss(
    model: onnx.ModelProto | str | os.PathLike[str],
    loss: FormulaLike = "giou",
    *,
    layout: str | None = None,
    class_loss: str | None = None,
    class_aware: bool = False,
    min_score: float | Literal["auto"] | None = "auto",
    output: str | None = None,
    classes: int | None = None,
    fmt: str | None = None,
    target_fmt: str = "xyxy",
    metric: FormulaLike = "giou",
    iou: float = 0.0,
    miss_loss: float | None = None,
    reduction: str = "none",
    invalid: str = "raise",
) -> onnx.ModelProto:
    """A copy of a detector that also scores its boxes against targets, at the model's own opset.

    Targets and confident predictions are paired one to one, the best `metric` first. docs/onnx.md
    lists the new inputs and outputs. A name that the model already uses gets a suffix: `loss_2`.

    Parameters
    ----------
    model : ModelProto or path
        From a path, external data is loaded into the result. A `ModelProto` keeps its references.
    layout : {"yolo", "yolov5", "end2end", "detr", "detr_sigmoid", "torchvision", "rows"}, optional
        The head, if its shapes, names and metadata do not settle it.
    class_loss : {"focal", "cross_entropy"}, optional
        Add that loss on the class scores, and match by class.
    class_aware : bool
        Match by class, with no such loss.
    min_score : float or "auto"
        Predictions with a lower score do not count. "auto" is 0.25, or 0.5 for "detr".
    output, classes, fmt : optional
        The output that holds the boxes, the number of classes where mask or keypoint channels
        follow them, and the predictions' format if it is not the layout's.
    iou : float
        The least IoU of a pair. If the head has scores, a pair must in any case overlap.
    miss_loss : float, optional
        The loss of a target with no partner. By default the most that a pair can cost, which is
        infinite for a loss with no bound.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model if isinstance(model, onnx.ModelProto) else load_model(model, True))
    opset = max((o.version for o in result.opset_import if o.domain in ("", "ai.onnx")), default=0)
    if opset < OLDEST_OPSET:
        raise ValueError(
            f"the model has opset {opset}, but {OLDEST_OPSET} or later is needed: "
            "export it again, or use onnx.version_converter"
        )
    box_formula, similarity = as_box_loss(loss), as_metric(metric)
    check_reduction(box_formula, reduction)
    head = find_head(result, layout, output, fmt, classes)
    if head.rotated:
        raise ValueError("the model gives rotated boxes: score it with Detector, or use build_loss")
    if filled := filled_batch(metadata_of(result)):
        for value in (own for own in result.graph.input if len(shape_of(own)) == 4):
            value.type.tensor_type.shape.dim[0].dim_value = filled  # so that more are refused
    class_formula = None if class_loss is None else as_class_loss(class_loss, head)
    least, by_class = _least_score(head, min_score), class_aware or class_loss is not None
    if by_class and not head.layout.scores:
        raise ValueError(
            f"matching by class needs classes, which the layout {head.layout_name} lacks"
        )

    [boxes] = (value for value in result.graph.output if value.name == head.outputs[0])
    wide = boxes.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    builder = Builder("float64" if wide else "float32", _names_in(result.graph))
    nodes = _Attachment(builder, head, check_upright("target_fmt", target_fmt), invalid, by_class)
    nodes.match(similarity, least, iou)
    op, shape = builder.op, nodes.shape
    miss_loss = _miss_loss(box_formula) if miss_loss is None else miss_loss
    losses = nodes.box_losses(box_formula, miss_loss, reduction)
    builder.output("loss", losses, shape if reduction == "none" else [])
    builder.output(
        "matches", op("Sub", nodes.place, builder.constant(1, np.int64)), shape, np.int64
    )
    if head.layout.scores:
        for name, flags in (("missed", nodes.present), ("false_positives", nodes.confident)):
            left_over = op("Sub", nodes.count(flags), nodes.count(nodes.found))
            builder.output(name, builder.cast(left_over, np.int64), shape[:-1], np.int64)
    if class_formula:
        losses = nodes.class_loss(class_formula, reduction)
        builder.output("class_loss", losses, shape[:-1] if reduction == "none" else [])

    roles = ("targets", "target_mask", "target_labels")
    recipe = recipe_for(
        "attached",
        box_formula,
        fmt=target_fmt,
        invalid=invalid,
        reduction=reduction,
        tensors={role: value.name for role, value in zip(roles, builder.inputs, strict=False)},
        head=head,
        min_score=least,
        added_outputs=[value.name for value in builder.outputs],
    )
    builder.append_to(result, recipe)
    return result
