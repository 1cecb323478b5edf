"""Users' own formulas, and the functions that the kernels compute as arithmetic."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss import ops

from .helpers import DTYPES, mixed_boxes

A, B = mixed_boxes(20, 1, float), mixed_boxes(30, 2, float)


@boxloss.formula(lower_bound=0, disjoint="zero")
def tversky(a, b, *, weight=0.5):
    shared = ops.intersection(a, b)
    return shared / (shared + weight * (a.area - shared) + (1 - weight) * (b.area - shared))


def test_own_metric_with_parameters():
    iou = boxloss.pairwise(A, B)
    assert_allclose(boxloss.pairwise(A, B, tversky), 2 * iou / (1 + iou))
    only_a = boxloss.formula(tversky, weight=1)
    assert_allclose(boxloss.pairwise(A, B, only_a), boxloss.pairwise(A, B, "iof"))
    assert_allclose(boxloss.box_loss(A, B[3:30], tversky), 1 - boxloss.aligned(A, B[3:30], tversky))


def test_a_bare_function_sees_changes_to_what_it_reads():
    settings = {"scale": 1}

    def scaled(a, b):
        return ops.iou(a, b) * settings["scale"]

    before = boxloss.pairwise(A, B, scaled)
    settings["scale"] = 2
    assert_array_equal(boxloss.pairwise(A, B, scaled), 2 * before)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: 3, lambda a, b: 3),
        (lambda a, b: a.x1, lambda a, b: a[0]),
        (lambda a, b: b.y2 * np.float32(2), lambda a, b: b[3] * 2),
        (
            lambda a, b: ops.where(a.x1 > 9, b.x1, -a.y1),
            lambda a, b: np.where(a[0] > 9, b[0], -a[1]),
        ),
        (lambda a, b: (a.x1 != b.x1) & ~(b.y1 >= 5), lambda a, b: (a[0] != b[0]) & (b[1] < 5)),
    ],
)
def test_formulas_that_use_little_of_the_boxes(function, expected):
    values = np.broadcast_to(expected(A.T[:, :, None], B.T[:, None]), (len(A), len(B)))
    assert_array_equal(boxloss.pairwise(A, B, function), values)


def test_formulas_pickle():
    for metric in (boxloss.formula("ciou", gate=0.1), boxloss.formula(lambda a, b, k=2: k * a.x1)):
        copy = pickle.loads(pickle.dumps(metric))
        assert_array_equal(boxloss.pairwise(A, B, copy), boxloss.pairwise(A, B, metric))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: boxloss.formula(lambda a, b: 1 if a.area > 0 else 0), "ops.where"),
        (lambda: boxloss.formula(lambda a, b: max(a.x1, b.x1)), "ops.maximum"),
        (lambda: boxloss.formula(lambda a, b: math.exp(a.x1)), "in place of math"),
        (lambda: boxloss.formula(lambda a, b: None), "not on NoneType"),
        (lambda: boxloss.formula(lambda a: a.x1), "two boxes"),
        (lambda: boxloss.formula("focal_eiou", gama=1), "'gamma'"),
        (lambda: boxloss.formula("focal_eiou", gamma=-1), "gamma must be from 0"),
        (lambda: boxloss.formula("nwd", k=math.nan), "k must be"),
        (lambda: boxloss.formula("iou", k=1), "no parameters"),
        (lambda: boxloss.pairwise(A, B, tversky, engine="cython"), "only built-in"),
        (lambda: boxloss.box_loss(A, A, ops.iou), 'kind="loss"'),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def _signed(values):
    return np.concatenate([values, -values, [0]])


WIDE = np.geomspace(1e-44, 1e18, 999)
FUNCTIONS = {
    "exp": (
        lambda a, b: ops.exp(a.x1),
        lambda x, y: np.exp(x),
        _signed(np.geomspace(1e-9, 86, 999)),
    ),
    "log": (lambda a, b: ops.log(a.x1), lambda x, y: np.log(x), _signed(np.append(WIDE, 1.001))),
    "log1p": (lambda a, b: ops.log1p(a.x1), lambda x, y: np.log1p(x), np.append(WIDE, -0.99)),
    "atan2": (
        lambda a, b: ops.atan2(a.x1, a.y1),
        np.arctan2,
        _signed(np.geomspace(1e-3, 1e3, 999)),
    ),
    "softplus": (
        lambda a, b: ops.softplus(a.x1),
        lambda x, y: np.logaddexp(0, x),
        np.linspace(-80, 99, 999),
    ),
    "pow": (lambda a, b, p=1.5: a.x1 ** (2 * p), lambda x, y: x**3, np.linspace(-2, 2, 41)),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_accurate_to_a_few_ulps(name, dtype):
    function, expected, x = FUNCTIONS[name]
    x = x.astype(dtype)
    y = np.random.default_rng(0).permutation(x)
    boxes = np.stack([x, y, x, y], axis=1)
    with np.errstate(all="ignore"):
        truth = expected(x.astype(np.longdouble), y.astype(np.longdouble)).astype(dtype)
    rtol = np.finfo(dtype).eps * (8 if name == "pow" else 4)
    assert_allclose(boxloss.aligned(boxes, boxes, function), truth, rtol=rtol, atol=1e-44)


def test_gradient_of_an_own_loss():
    @boxloss.formula(kind="loss")
    def own(a, b):
        bent = ops.atan2(a.x1 - b.x2, a.y1) * ops.stop_gradient(b.width)
        return bent + ops.log1p(a.area) + ops.sigmoid(a.x2 / 50) ** (a.y2 / 40)

    pred, target = A[:20], B[:20]
    _, gradient = boxloss.box_loss(pred, target, own, grad=True)
    for column, step in enumerate(np.eye(4) * 1e-6):
        change = boxloss.box_loss(pred + step, target, own) - boxloss.box_loss(
            pred - step, target, own
        )
        assert_allclose(gradient[:, column], change / 2e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: a.area * ops.exp(1), math.e),
        (lambda a, b: a.area * ops.sigmoid(1), 1 / (1 + 1 / math.e)),
        (lambda a, b: a.area * ops.log1p(1e-9), math.log1p(1e-9)),
        (lambda a, b, p=-1: (a.x1 - b.x1) ** p, -0.5),
        (lambda a, b: (a.x1 - b.x1) ** 17, -(2**17)),
        (lambda a, b: (a.x1 - b.x1) ** 1.5, math.nan),
    ],
)
def test_functions_of_constants(function, expected, dtype):
    assert_allclose(
        boxloss.aligned(dtype([0, 0, 1, 1]), dtype([2, 0, 3, 1]), function), expected, 2e-6
    )
