"""Recognising a detector's head, and the whole detection loss attached to it."""

import numpy as np
import onnx
import pytest
from boxloss._onnx_ops.recognition import find_head
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss.onnx import Scorer, attach_loss, build_loss, build_metric

from . import oracle
from .helpers import named, random_boxes, run_python
from .stand_ins import HEADS, SIDE, constant, head_outputs, with_shapes

pytest.importorskip("onnxruntime")
NAMES = dict(enumerate("abc"))


@pytest.mark.parametrize(
    ("shapes", "metadata", "layout", "classes"),
    [
        ({"output0": [1, 84, 8400]}, {}, "yolo", None),
        ({"output0": ["b", 7, "n"]}, {"names": NAMES}, "yolo", 3),
        ({"output0": [1, 116, 8400], "output1": [1, 32, 160, 160]}, {}, "yolo", 80),
        ({"output0": [1, 56, 8400]}, {"names": {0: "person"}, "task": "pose"}, "yolo", 1),
        ({"output0": [1, 25200, 85]}, {}, "yolov5", None),
        ({"output0": [1, 25200, 6]}, {}, "yolov5", None),
        ({"output0": [1, 300, 6]}, {}, "end2end", None),
        ({"output0": [1, 300, 38]}, {"args": {"nms": True}, "names": NAMES}, "end2end", None),
        ({"logits": ["b", 100, 92], "pred_boxes": ["b", 100, 4]}, {}, "detr", None),
        ({"logits": ["b", 300, 80], "pred_boxes": ["b", 300, 4]}, {}, "detr_sigmoid", None),
        ({"1": ["n", 4], "labels": ["n"], "3": ["n"]}, {}, "torchvision", None),
        ({"boxes": ["b", "n", 4]}, {}, "rows", None),
    ],
)
def test_heads_are_recognised(shapes, metadata, layout, classes):
    head = find_head(with_shapes(shapes, **metadata))
    assert (head.layout_name, head.classes) == (layout, classes)


@pytest.mark.parametrize(
    ("shapes", "layout", "advice"),
    [
        ({"output0": [1, 25200, 85]}, "yolo", "Pass layout='yolov5'"),
        ({"output0": [1, 300, 6]}, "yolo", "Pass layout='end2end'"),
        ({"output0": [1, 84, 8400]}, "yolov5", "Pass layout='yolo'"),
        ({"output0": [1, 84, 8400]}, "detr", "Pass layout='yolo'"),
        ({"output0": ["b", "n", 85]}, "yolo", "layout='yolov5'"),
        ({"output0": [1, 500, 9]}, None, "layout='yolov5'.* or layout='rows'"),
        ({"boxes": [1, 9, 4], "scores": [1, 9, 5]}, None, "layout='detr'"),
    ],
)
def test_a_doubtful_or_contradicted_layout_is_refused_with_one_that_fits(shapes, layout, advice):
    with pytest.raises(ValueError, match=advice):
        attach_loss(with_shapes(shapes), layout=layout)


def scene(seed, layout):
    rng, batch = np.random.default_rng(seed), 1 if layout == "torchvision" else 2
    boxes = random_boxes(batch * 27, seed, extent=30, size=25).reshape(batch, 27, 4)
    pred = boxes[:, :20], rng.uniform(0.05, 0.95, (batch, 20)), rng.integers(0, 3, (batch, 20))
    return pred, (boxes[:, 20:], rng.random((batch, 7)) > 0.2, rng.integers(0, 3, (batch, 7)))


def run(layout, pred, truth, **options):
    model = attach_loss(constant(head_outputs(layout, *pred)), layout=layout, **options)
    onnx.checker.check_model(model, full_check=True)
    inputs = {"targets": truth[0] / (SIDE if "detr" in layout else 1), "target_mask": truth[1]}
    if options.get("class_aware") or options.get("class_loss"):
        inputs["target_labels"] = np.where(truth[1], truth[2], -1)
    return Scorer(model, "cpu").run(**inputs)


def greedy(values, allowed):
    """For each column, its row: the best pair that is left, each time."""
    values, rows = np.where(allowed, values, -np.inf), np.full(values.shape[1], -1)
    while values.max(initial=-np.inf) > -np.inf:
        row, column = np.unravel_index(values.argmax(), values.shape)
        rows[column], values[row], values[:, column] = row, -np.inf, -np.inf
    return rows


@pytest.mark.parametrize("layout", HEADS)
@settings(max_examples=6)
@given(seed=st.integers(0, 9999), class_aware=st.booleans())
def test_matches_and_counts_against_brute_force(layout, seed, class_aware):
    pred, truth = scene(seed, layout)
    outputs = run(layout, pred, truth, class_aware=class_aware)
    for image, (boxes, scores, labels, targets, mask, wanted) in enumerate(
        zip(*pred, *truth, strict=True)
    ):
        confident = scores >= (0.5 if layout == "detr" else 0.25)
        allowed = confident[:, None] & mask & (oracle.pairwise("iou", boxes, targets) > 0)
        giou = oracle.pairwise("giou", boxes, targets)
        rows = greedy(giou, allowed & ((labels[:, None] == wanted) | (not class_aware)))
        assert_array_equal(outputs["matches"][image], rows)
        expected = np.where(rows < 0, 2, 1 - giou[rows, range(7)]) * mask
        assert_allclose(outputs["loss"][image], expected, atol=1e-5)
        assert outputs["missed"][image] == mask.sum() - (rows >= 0).sum()
        assert outputs["false_positives"][image] == confident.sum() - (rows >= 0).sum()


@pytest.mark.parametrize("name", ["focal", "cross_entropy"])
@pytest.mark.parametrize("layout", ["yolo", "yolov5", "detr", "detr_sigmoid"])
def test_the_class_loss_by_hand(layout, name):
    boxes = np.array([[[0.0, 0, 20, 20], [30, 30, 50, 50], [0, 40, 20, 60]]])
    pred = boxes, np.array([[0.9, 0.1, 0.6]]), np.array([[0, 1, 2]])
    outputs = run(
        layout,
        pred,
        (boxes[:, :2], np.ones((1, 2), bool), pred[2][:, :2]),
        class_loss=name,
        reduction="mean",
    )
    right = np.array([0.9, 0.1, 0.4])  # a hit, a miss that claims its faint box, and a false alarm
    each = -np.log(right)
    if name == "focal":
        each *= (1 - right) ** 2 * (1 if layout == "detr" else np.array([0.25, 0.25, 0.75]))
    assert outputs["class_loss"] == pytest.approx(each.sum() / 2, rel=1e-4)
    assert (outputs["missed"].tolist(), outputs["false_positives"].tolist()) == ([1], [1])


@pytest.mark.parametrize("name", oracle.LOSSES)
def test_a_miss_never_costs_less_than_a_hit(name):
    (boxes, scores, labels), truth = scene(1, "yolo")
    found, silent = (
        run("yolo", (boxes, own, labels), truth, loss=named(name))["loss"]
        for own in (scores, scores * 0)
    )
    assert (silent >= found).all()
    assert silent.sum() > found[found < np.inf].sum() > 0


def test_wrong_units_formats_labels_and_batches_are_refused():
    pred, (targets, mask, labels) = scene(2, "detr")
    for layout, truth, options, message in (
        ("detr", (targets * SIDE, mask), {}, "normalised"),
        ("yolo", (targets / SIDE, mask), {}, "pixels"),
        ("detr", (targets, mask), {"fmt": "xyxy"}, r"pred_boxes\[.*inverted"),
        ("detr", (targets, mask, labels + 1), {"class_aware": True}, "from 0 to 2"),
    ):
        with pytest.raises(ValueError, match=message):
            run(layout, pred, truth, **options)
    model = constant(head_outputs("yolo", *pred), ["batch", 3, 8, 8])
    scorer, images = Scorer(attach_loss(model, layout="yolo"), "cpu"), np.zeros((2, 3, 8, 8), "f")
    with pytest.raises(ValueError, match="targets is for 1 images, but the batch of images has 2"):
        scorer.run(images=images, targets=targets[:1], target_mask=mask[:1])
    with pytest.raises(ValueError, match=r"images must have shape \(batch, 3, 8, 8\)"):
        scorer.run(images=images[0], targets=targets, target_mask=mask)


def test_a_sigmoid_head_is_not_taken_for_a_softmax():
    boxes = random_boxes(60, 0, extent=30, size=25)[None]
    model = constant(
        head_outputs("detr_sigmoid", boxes, np.full((1, 60), 0.1), np.zeros((1, 60), int))
    )
    with pytest.raises(ValueError, match="layout='detr_sigmoid'"):
        Scorer(attach_loss(model), "cpu").run(
            targets=boxes / SIDE, target_mask=np.ones((1, 60), bool)
        )


def test_a_string_output_comes_through():
    model = constant({"boxes": np.float32([[[0, 0, 9, 9]]]), "name": np.array(["cat"], object)})
    outputs = Scorer(attach_loss(model), "cpu").run(targets=[[[0, 0, 9, 9]]], target_mask=[[True]])
    assert (outputs["name"].tolist(), outputs["loss"].item()) == (["cat"], 0)


@pytest.mark.parametrize("opset", [13, 17, 21])
def test_graphs_at_other_opsets(opset):
    a, b = (random_boxes(5, seed).astype("f") for seed in (1, 2))
    model = build_loss("ciou", reduction="mean", opset=opset)
    assert model.opset_import[0].version == opset
    expected = boxloss.box_loss(a, b, "ciou", reduction="mean")
    assert Scorer(model, "cpu").run(pred=a, target=b)["loss"] == pytest.approx(expected)
    best = Scorer(build_metric("giou", mode="best_match", opset=opset), "cpu").run(
        boxes1=a, boxes2=b
    )
    assert_array_equal(best["indices"], boxloss.top_k(a, b, "giou").indices[:, 0])
    with pytest.raises(ValueError, match="opset must be from 13"):
        build_loss("iou", opset=12)


def test_telemetry_is_off_unless_chosen_and_threads_are_ours():
    script = """
        import os
        del os.environ["ORT_DISABLE_TELEMETRY"]
        os.environ.update({chosen}, BOXLOSS_THREADS="1")
        from boxloss.onnx import Scorer, build_loss
        options = Scorer(build_loss("iou"), "cpu")._session.get_session_options()
        print(os.environ["ORT_DISABLE_TELEMETRY"], options.intra_op_num_threads)
    """
    assert run_python(script.format(chosen={})).split() == ["1", "1"]
    chosen = {"ORT_DISABLE_TELEMETRY": "true"}
    assert run_python(script.format(chosen=chosen)).split() == ["true", "1"]
