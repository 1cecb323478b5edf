"""Box losses: values, gradients, weights and reductions."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxloss

from . import oracle
from .helpers import DTYPES, FORMATS, TOLERANCE, box_arrays, mixed_pairs, named, random_boxes

PRED, TARGET = random_boxes(12, 1, extent=9, size=12), random_boxes(12, 2, extent=9, size=12)
OTHER_PARAMETERS = {
    "focal_eiou": {"gamma": 1.3},
    "alpha_iou": {"p": 1.7},
    "log_iou": {"floor": 0.1},
    "smooth_l1": {"beta": 3.5},
    "focal_l1": {"beta": 0.4},
    "siou": {"theta": 2.5},
    "ciou": {"gate": 0.1},
}
VARIANTS = [*((name, {}) for name in oracle.LOSSES), *OTHER_PARAMETERS.items()]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "parameters"), VARIANTS)
def test_values_and_engines(name, parameters, dtype):
    (pred, target), loss = mixed_pairs(dtype), named(name, **parameters)
    values, gradient = boxloss.box_loss(pred, target, loss, grad=True)
    expected = oracle.losses(name, pred, target, **parameters)
    assert_allclose(values, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])
    assert_array_equal(boxloss.box_loss(pred, target, loss), values)
    assert values.dtype == gradient.dtype == dtype
    assert np.isfinite(gradient).all()
    by_numba = boxloss.box_loss(pred, target, loss, grad=True, engine="numba")
    assert (by_numba[0].tobytes(), by_numba[1].tobytes()) == (values.tobytes(), gradient.tobytes())
    wide = boxloss.box_loss(pred.astype(float), target.astype(float), loss, grad=True)[1]
    assert_allclose(gradient, wide, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("fmt", [*FORMATS, "ltrb"])
@pytest.mark.parametrize(("name", "parameters"), VARIANTS)
class TestGradients:
    def setup_case(self, name, parameters, fmt):
        pred, target = oracle.stored_as(fmt, PRED), oracle.stored_as(fmt, TARGET)
        _, gradient = boxloss.box_loss(pred, target, named(name, **parameters), grad=True, fmt=fmt)
        layout = "xyxy" if name in oracle.OFFSET_LOSSES else fmt

        def loss(a, b, xp):
            boxes = oracle.corners(layout, a), oracle.corners(layout, b)
            return oracle.loss(name, *boxes, xp, **parameters)

        return pred, target, gradient, loss

    def test_against_autograd(self, torch, name, parameters, fmt):
        pred, target, gradient, loss = self.setup_case(name, parameters, fmt)
        leaf = torch.tensor(pred, requires_grad=True)
        loss(leaf.T, torch.tensor(target).T, oracle.Autograd(torch)).sum().backward()
        assert_allclose(gradient, leaf.grad, rtol=0, atol=1e-12)

    def test_against_finite_differences(self, name, parameters, fmt):
        pred, target, gradient, loss = self.setup_case(name, parameters, fmt)
        steps = np.eye(4, dtype=object) * Fraction(1, 10**6)
        for a, b, row in zip(oracle.exact(pred), oracle.exact(target), gradient, strict=True):
            loss(a, b, base := oracle.Exact())
            ahead, behind = (
                np.array([loss(box, b, oracle.Exact(base.recorded)) for box in boxes])
                for boxes in (a + steps, a - steps)
            )
            assert_allclose(row, ((ahead - behind) * 500_000).astype(float), rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "peer"), [("giou", "generalized"), ("diou", "distance"), ("ciou", "complete")]
)
def test_against_torchvision(torch, torchvision, name, peer):
    leaf = torch.tensor(PRED, requires_grad=True)
    expected = getattr(torchvision.ops, f"{peer}_box_iou_loss")(leaf, torch.tensor(TARGET), eps=0)
    expected.sum().backward()
    values, gradient = boxloss.box_loss(PRED, TARGET, name, grad=True)
    assert_allclose(values, expected.detach(), atol=1e-12)
    assert_allclose(gradient, leaf.grad, atol=1e-12)


@pytest.mark.parametrize("name", oracle.LOSSES)
@given(boxes=st.sampled_from(DTYPES).flatmap(box_arrays))
def test_identical_boxes_are_at_rest_and_all_others_finite(name, boxes):
    values, gradient = boxloss.box_loss(boxes, boxes, named(name), grad=True)
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert not values[has_area].any()
    assert not gradient[has_area].any()
    for result in (gradient, *boxloss.box_loss(boxes, boxes[::-1], named(name), grad=True)):
        assert np.isfinite(result).all()


def test_diou_tells_apart_nested_boxes_that_giou_cannot():
    nested, outer = [[0, 0, 2, 2], [0.5, 0.5, 2.5, 2.5], [1, 1, 3, 3]], [[0, 0, 4, 4]] * 3
    assert boxloss.box_loss(nested, outer, "iou").tolist() == [0.75] * 3
    assert boxloss.box_loss(nested, outer, "giou").tolist() == [0.75] * 3
    assert boxloss.box_loss(nested, outer, "diou").tolist() == [0.8125, 0.765625, 0.75]


def test_focal_l1_takes_offsets_in_any_order():
    values = boxloss.box_loss([[0.5, 0, 0, 0], [0, 0, -2, 0]], np.zeros((2, 4)), "focal_l1")
    assert_allclose(values, [0.384987736, 1.271536839], atol=1e-9)


@pytest.mark.parametrize("invalid", ["empty", "reorder"])
def test_gradient_through_a_repaired_box(invalid):
    pred, target = np.array([[7.0, 1, 2, 5]]), [[1, 2, 8, 7]]
    _, gradient = boxloss.box_loss(pred, target, "diou", grad=True, invalid=invalid)
    for column, step in enumerate(np.eye(4) * 1e-6):
        ahead, behind = (
            boxloss.box_loss(p, target, "diou", invalid=invalid) for p in (pred + step, pred - step)
        )
        assert gradient[0, column] == pytest.approx((ahead - behind).item() / 2e-6, abs=1e-8)


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywh"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "normalized"])
def test_weights_and_reductions(reduction, fmt):
    pred, target = (random_boxes(60_000, seed).reshape(3, -1, 4) for seed in (1, 2))
    weights = np.random.default_rng(0).integers(0, 3, 20_000) / 2
    values, gradient = boxloss.box_loss(pred, target, "focal_eiou", grad=True, fmt=fmt)
    focal_weights = boxloss.aligned(pred, target, fmt=fmt) ** 0.5 * weights
    divisor = {"mean": 3 * weights.sum(), "normalized": focal_weights.sum()}.get(reduction, 1)
    expected = values * weights if reduction == "none" else (values * weights).sum() / divisor

    pred[0, weights == 0], target[1, weights == 0] = np.nan, [9, 9, -1, -1]
    options = {"weights": weights, "reduction": reduction, "grad": True, "fmt": fmt}
    loss, slope = boxloss.box_loss(pred, target, "focal_eiou", **options)
    assert_allclose(loss, expected, rtol=1e-12)
    assert_allclose(slope, gradient * weights[:, None] / divisor, rtol=1e-12)


def test_the_mean_of_nothing_is_zero():
    assert boxloss.box_loss([], [], reduction="mean") == 0
    assert boxloss.box_loss(PRED, TARGET, weights=0, reduction="mean") == 0
    loss, gradient = boxloss.box_loss(
        PRED, TARGET + 99, "focal_eiou", reduction="normalized", grad=True
    )
    assert loss == 0
    assert not gradient.any()


def test_sums_accumulate_in_float64_without_temporaries():
    pred, target = (
        np.broadcast_to(np.float16(box), (20_000_000, 4)) for box in ([0, 0, 1, 1], [0, 0, 1, 10])
    )
    boxloss.box_loss(pred[:1], target[:1])
    tracemalloc.start()
    mean = boxloss.box_loss(pred, target, reduction="mean")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert mean == np.float32(0.9)
    assert peak < 200_000


def test_counts_past_two_to_the_31():
    count = 2**31 + 2**20
    ones = np.broadcast_to(np.ones(1024), (count // 1024, 1024))
    zeros = np.broadcast_to(np.zeros(1024), ones.shape)
    assert boxloss.squared_error(ones, zeros, from_logits=False, reduction="sum") == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": TARGET[:1]}, r"pred and target must have one shape"),
        ({"weights": [1] * 11 + [-1]}, r"weights\[11\] is -1"),
        ({"weights": [np.nan] * 12}, r"weights\[0\] is nan"),
        ({"weights": [1, 1]}, "do not broadcast"),
        ({"reduction": "avg"}, "'mean'"),
        ({"reduction": "normalized"}, "focal_eiou alone"),
        ({"target": -TARGET, "weights": np.arange(12)}, r"target\[1\].*11 of 12"),
        ({"pred": PRED * np.inf, "loss": "l1"}, r"pred\[0\].*not finite"),
    ],
)
def test_errors_name_the_place(options, message):
    with pytest.raises(ValueError, match=message):
        boxloss.box_loss(**{"pred": PRED, "target": TARGET, **options})
