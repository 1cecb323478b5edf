"""Boxes given by a place and a size, which float32 corners would lose far from the origin."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss import ops

from . import oracle
from .helpers import far_sized_pairs, named, random_boxes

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
def test_far_boxes_that_tie_touch_or_are_inverted(run, name, invalid, fmt):
    near = np.random.default_rng(0).integers(-1, 5, (2, 600, 4)) / [2, 2, 8, 8]
    far = np.float32(near + np.array([5e6, -5e6, 0, 0]))
    options = {"fmt": fmt, "invalid": invalid, "grad": True}
    found = run(boxloss.onnx.build_loss(named(name), **options), pred=far[0], target=far[1])
    values, gradient = boxloss.box_loss(*near, named(name), **options)
    assert_allclose(found["loss"], values, atol=1e-6)
    assert_allclose(found["grad"], gradient, atol=1e-5)


def spelt_otherwise(a, b):
    """IoU, by other steps than the built-in takes."""
    width = ops.minimum(b.x2, a.x2) - ops.maximum(a.x1, b.x1)
    height = ops.where(a.y2 < b.y2, a.y2, b.y2) - ops.where(a.y1 > b.y1, a.y1, b.y1)
    meet = (ops.stop_gradient(a.x1) < b.x2) & (b.x1 < a.x2) & (height > 0)
    shared = ops.where(meet, width * height, 0)
    return shared / (a.area + b.area - shared)


def test_a_users_formula_keeps_far_sizes(run, fmt):
    far, near = far_sized_pairs()
    found = run(boxloss.onnx.build_metric(spelt_otherwise, fmt=fmt), boxes1=far[0], boxes2=far[1])
    assert_allclose(found["values"], boxloss.pairwise(*near, fmt=fmt), atol=1e-6)


@pytest.mark.parametrize("metric", ["iof", "diou", spelt_otherwise])
def test_ordinary_boxes_give_the_bits_of_their_corners(run, metric, fmt):
    boxes = boxloss.convert(random_boxes(200, dtype=np.float32, extent=600), "xyxy", fmt)
    corners = boxloss.convert(boxes, fmt, "xyxy")
    found = run(boxloss.onnx.build_metric(metric, fmt=fmt), boxes1=boxes, boxes2=boxes)
    expected = run(boxloss.onnx.build_metric(metric), boxes1=corners, boxes2=corners)
    assert_array_equal(found["values"], expected["values"])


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
