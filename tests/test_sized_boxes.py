"""Boxes given by a place and a size, which float32 corners would lose far from the origin."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import boxloss

from . import oracle
from .helpers import awkward_sized_pairs, far_sized_pairs, named

pytestmark = pytest.mark.parametrize("fmt", ["xywh", "cxcywh"])


@pytest.fixture
def run():
    pytest.importorskip("onnxruntime")
    return lambda model, **inputs: boxloss.onnx.Scorer(model, "cpu").run(**inputs)


def test_arrays_are_widened_only_where_they_must_be(fmt):
    a, b, c = (np.float32([[500_000, 5e6, side, side]]) for side in (0.2, 1.3, 1.7))
    assert boxloss.pairwise(a, fmt=fmt).item() == 1
    assert boxloss.pairwise(np.float16([[4096, 4096, 1e-4, 1e-4]]), fmt=fmt).item() == 1
    assert_allclose(boxloss.aligned(b, c, fmt=fmt), (1.3 / 1.7) ** 2, 1e-6)
    assert boxloss.pairwise(np.float32([[500.3, 50.1, 7.7, 9.1]]), fmt=fmt).dtype == np.float32


@pytest.mark.parametrize("name", oracle.LOSSES)
def test_a_float32_graph_keeps_far_sizes(run, name, fmt):
    far, near = far_sized_pairs()
    model = boxloss.onnx.build_loss(named(name), fmt=fmt, grad=True)
    found = run(model, pred=far[0], target=far[1])
    values, gradient = boxloss.box_loss(*near, named(name), fmt=fmt, grad=True)
    assert_allclose(found["loss"], values, rtol=1e-5, atol=1e-5)
    assert_allclose(found["grad"], gradient, rtol=1e-4, atol=1e-4)


def test_a_graph_matrix_is_exact_for_equal_and_nested_boxes(run, fmt):
    boxes = np.float32([[500_000, 5e6, 0.2, 0.2], [0, 0, 2e7, 2e7]])
    iou, iof = (
        run(boxloss.onnx.build_metric(name, fmt=fmt), boxes1=boxes, boxes2=boxes)["values"]
        for name in ("iou", "iof")
    )
    assert iou.diagonal().tolist() == iof[0].tolist() == [1, 1]


@pytest.mark.parametrize("invalid", ["empty", "reorder"])
@pytest.mark.parametrize("name", ["iou", "giou", "eiou", "mpdiou"])
def test_ties_and_inverted_boxes_are_as_between_corners(run, name, invalid, fmt):
    pred, target = awkward_sized_pairs()
    options = {"fmt": fmt, "invalid": invalid, "grad": True}
    found = run(
        boxloss.onnx.build_loss(named(name), dtype="float64", **options), pred=pred, target=target
    )
    values, gradient = boxloss.box_loss(pred, target, named(name), **options)
    assert_allclose(found["loss"], values, atol=1e-12)
    assert_allclose(found["grad"], gradient, atol=1e-12)


@pytest.mark.parametrize("column", range(4))
def test_nan_passes_through_a_graph(fmt, column):
    runtime = pytest.importorskip("onnxruntime")
    good = np.float32([[1, 2, 3, 4]])
    bad = np.where(np.arange(4) == column, np.nan, good)
    model = boxloss.onnx.build_metric("iou", fmt=fmt)
    for node in model.graph.node:
        if node.op_type == "Relu":  # the CPU's passes NaN on, but not every provider's does
            node.op_type = "ThresholdedRelu"
            node.attribute.append(onnx.helper.make_attribute("alpha", 0.0))
    model = model.SerializeToString()
    session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for first, second in ((good, bad), (bad, good)):
        assert np.isnan(session.run(None, {"boxes1": first, "boxes2": second})[0]).all()
