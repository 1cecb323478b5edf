"""ONNX graphs on onnxruntime's CPU provider, against torchvision's functions exported."""

from functools import partial

import onnxruntime
import torch
import torchvision.ops
from boxloss._onnx_ops.recipe import read_recipe

import boxloss
from boxloss._formulas.catalog import METRIC_NAMES
from boxloss.onnx import Scorer, build_loss, build_metric

from .harness import COMPARISON, Peer, compare, table
from .scenes import image_boxes, jittered


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, a, b):
        return self.function(a, b)


def _runner(model, *inputs):
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    feeds = dict(zip((value.name for value in session.get_inputs()), inputs, strict=True))
    return lambda: session.run(None, feeds)[0]


def _comparisons():
    matrix, target = (image_boxes(2000, 1), image_boxes(2000, 2)), image_boxes(1_000_000, 3)
    pairs = jittered(target, 4, 0.3), target
    for case, model, function, inputs in (
        ("pairwise iou, 2000 x 2000", build_metric("iou"), torchvision.ops.box_iou, matrix),
        (
            "pairwise ciou, 2000 x 2000",
            build_metric("ciou"),
            torchvision.ops.complete_box_iou,
            matrix,
        ),
        ("ciou loss, 1M pairs", build_loss("ciou"), torchvision.ops.complete_box_iou_loss, pairs),
    ):
        exported = torch.onnx.export(
            Wrapped(function).eval(), tuple(map(torch.from_numpy, inputs)), verbose=False
        )
        peers = {"torchvision, exported": Peer(_runner(exported.model_proto, *inputs))}
        yield compare(case, _runner(model, *inputs), peers)
        feeds = dict(zip((value.name for value in model.graph.input), inputs, strict=True))
        run = partial(Scorer(model, "cpu").run, **feeds)
        yield compare(
            "the same through `Scorer`, with its checks", lambda run=run: run().popitem()[1], peers
        )


def _matrix_nodes(name):
    size = {"image_width": 640, "image_height": 480} if name == "mpdiou" else {}
    model = build_metric(boxloss.formula(name, **size))
    return read_recipe({entry.key: entry.value for entry in model.metadata_props}).large_nodes


def run():
    counts = [("N x M nodes", *map(_matrix_nodes, METRIC_NAMES))]
    return (
        table(COMPARISON, _comparisons()) + "\n" + table(("Pairwise graph", *METRIC_NAMES), counts)
    )
