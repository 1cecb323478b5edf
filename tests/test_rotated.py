"""Rotated rectangles and quadrilaterals, through the array functions, graphs and PyTorch."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss import ops

from . import rotated_oracle as oracle
from .helpers import DTYPES, random_boxes

DEG, RAD = "cxcywh_deg", "cxcywh_rad"
LIMIT = {np.float64: 1e-12, np.float32: 3e-5}


def rectangles(count, seed, extent=30, size=30):
    rng = np.random.default_rng(seed)
    return rng.uniform([0, 0, 1, 1, -180], [extent, extent, size, size, 180], (count, 5))


def quads(count, seed, extent=30):
    """Star-shaped about a centre, so simple, but often not convex; every other one is reversed."""
    rng = np.random.default_rng(seed)
    turns = np.arange(4) / 4 + rng.uniform(0, 0.2, (count, 4)) + rng.random((count, 1))
    points = rng.uniform(2, 20, (count, 4)) * np.exp(2j * np.pi * turns)
    points[::2] = points[::2, ::-1]
    return (points + rng.uniform(0, extent, (count, 2)).view(complex)).view(float)


def boxes_as(fmt, count, seed, extent=30):
    return quads(count, seed, extent) if fmt == "quad" else rectangles(count, seed, extent)


def families(count=60):
    a, other, rng = rectangles(count, 1), rectangles(count, 2), np.random.default_rng(3)
    along = np.column_stack(
        [np.cos(np.radians(a[:, 4])), np.sin(np.radians(a[:, 4])), np.zeros((count, 3))]
    )
    thin = a * [0.01, 0.01, 0, 0, 1] + [0, 0, 1000, 1, 0]
    return {
        "random": (a, other),
        "shared edges": (a, a + along * a[:, 2:3] * rng.choice([0.25, 1], (count, 1))),
        "nearly parallel": (a, a + [0, 0, 0, 0, 57] * 10 ** rng.uniform(-7, -2, (count, 1))),
        "nested": (a, a * [1, 1, 0, 0, 0] + other * [0, 0, 0.02, 0.02, 1]),
        "map": (a + np.array([5e5, 4.6e6, 0, 0, 0]), other + np.array([5e5, 4.6e6, 0, 0, 0])),
        "swapped": (a, a[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, 90]),
        "wrapped": (a, a + np.array([0, 0, 0, 0, 720])),
        "thin": (thin, thin + rng.normal(0, [0.2, 0.2, 9, 0.1, 0.02], (count, 5))),
        "flat": (a * [1, 1, 1, 0, 1], other),
    }


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fmt", [DEG, RAD, "cxcywh_deg_ccw"])
@pytest.mark.parametrize("family", families())
def test_rectangles_against_rational_clipping(family, fmt, dtype):
    unit = {DEG: 1, RAD: math.pi / 180}.get(fmt, -1)
    a, b = ((own * [1, 1, 1, 1, unit]).astype(dtype) for own in families()[family])
    values = boxloss.aligned(a, b, fmt=fmt)
    assert_allclose(
        values, [oracle.iou(*pair, fmt) for pair in zip(a, b, strict=True)], 0, LIMIT[dtype]
    )
    assert_array_equal(boxloss.pairwise(a, b, fmt=fmt).diagonal(), values)
    assert_array_equal(boxloss.aligned(b, b, fmt=fmt), 1)
    assert np.isfinite(boxloss.box_loss(a, b, fmt=fmt, grad=True)[1]).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", ["stars", *sorted(families().keys() - {"map", "thin"})])
def test_quadrilaterals_against_rational_clipping(family, dtype):
    pairs = (quads(60, 1), quads(60, 2)) if family == "stars" else families()[family]
    a, b = (
        boxloss.convert(own, "quad" if family == "stars" else DEG, "quad").astype(dtype)
        for own in pairs
    )
    values = boxloss.pairwise(a, b, fmt="quad").diagonal()
    expected = np.array([oracle.iou(*pair, "quad") for pair in zip(a, b, strict=True)])
    assert_allclose(values, expected, 0, LIMIT[dtype])
    assert not values[expected == 0].any()
    assert_array_equal(boxloss.pairwise(b, fmt="quad").diagonal(), 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((50, 40, 110, 60, 58), (50, 40, 110, 60, 58), 1),
        ((0, 0, 4, 2, 0), (4, 0, 4, 2, 0), 0),
        ((0, 0, 8, 2, 30), (3**0.5, 1, 4, 2, 30), 0.5),
        ((5e5, 4.6e6, 4, 2, 0), (5e5, 4.6e6, 4, 2, 90), 1 / 3),
        ((0, 0, 1e-7, 1e-7, 20), (50, 50, 9, 9, 0), 0),
        ((100, 0, 90, 90, 65), (100, 0, 90, 90, 155), 1),
        ((0, 0, 1000, 1, 0), (0, 9, 80, 1, 5), 0),
        ((0, 0, 4, 4, 0), (0, 0, 4, 4, 45), 0.5**0.5),
    ],
)
def test_inputs_that_break_other_libraries(a, b, expected, dtype):
    matrix = boxloss.pairwise(np.array([a, b], dtype), fmt=DEG)
    assert_allclose([matrix[0, 1], matrix[1, 0]], expected, LIMIT[dtype])


@pytest.mark.parametrize(
    "name", ["iou", "iof", "ios", "giou", "diou", "probiou", "kfiou", "gwd", "kld"]
)
def test_at_angle_0_they_are_the_upright_formulas(name):
    a, b = (random_boxes(40, seed, extent=20, size=20) for seed in (1, 2))
    turned = boxloss.box_loss(*(boxloss.convert(x, "xyxy", RAD) for x in (a, b)), name, fmt=RAD)
    assert_allclose(turned, boxloss.box_loss(a, b, name), atol=1e-13)


@pytest.mark.parametrize("name", ["probiou", "kfiou", "gwd", "kld"])
def test_gaussian_formulas_against_their_matrices(name):
    a, b = rectangles(50, 1), rectangles(50, 2)
    losses = boxloss.box_loss(a, b, name, fmt=RAD)
    expected = [oracle.gaussian(name, *pair) for pair in zip(a, b, strict=True)]
    assert_allclose(1 - losses if "iou" in name else losses, expected, atol=1e-11)
    assert_allclose(boxloss.box_loss(a, a, name, fmt=RAD), 2 / 3 * (name == "kfiou"))
    flat = boxloss.box_loss(a * [1, 1, 0, 1, 1], b, name, fmt=RAD, grad=True)
    assert (flat[0] == 1).all()
    assert np.isfinite(flat[1]).all()


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize(
    ("name", "fmt"),
    [*((name, DEG) for name in ("iou", "giou", "diou", "probiou", "kld")), ("iou", "quad")],
)
def test_gradients_against_finite_differences(name, fmt, upright):
    a, b = boxes_as(fmt, 30, 1), boxes_as(fmt, 30, 2)
    if upright:  # parallel and vertical edges
        a, b = (
            boxloss.convert(random_boxes(30, k, extent=9, size=20), "xyxy", fmt) for k in (1, 2)
        )
    weights, steps = np.linspace(0, 2, 30), np.eye(a.shape[1]) * 1e-6
    gradient = boxloss.box_loss(a, b, name, fmt=fmt, weights=weights, grad=True)[1]
    ahead, behind = (
        np.array([boxloss.box_loss(a + step, b, name, fmt=fmt, weights=weights) for step in own])
        for own in (steps, -steps)
    )
    assert_allclose(gradient, (ahead - behind).T / 2e-6, atol=2e-6)


@pytest.mark.parametrize(("fmt", "metric"), [(DEG, "iou"), (DEG, "giou"), ("quad", "iou")])
@settings(max_examples=5)
@given(seed=st.integers(0, 999), grouped=st.booleans(), dtype=st.sampled_from(DTYPES))
def test_searches_equal_brute_force(fmt, metric, seed, grouped, dtype):
    a, b = (boxes_as(fmt, 900, seed + k, extent=400).astype(dtype) for k in (0, 1))
    rng, options = np.random.default_rng(seed), {"fmt": fmt}
    groups, scores = rng.integers(0, 1 + grouped, 900), rng.random(900)
    both, same = {"groups1": groups, "groups2": groups, **options}, groups[:, None] == groups
    matrix = np.where(same, boxloss.pairwise(a, b, metric, **options), -9)
    found = boxloss.overlaps(a, b, metric, threshold=0.125, **both)
    assert_array_equal(found[:2], np.nonzero(matrix >= 0.125))
    assert_array_equal(found.values, matrix[matrix >= 0.125])
    assert_array_equal(
        boxloss.overlaps(a, b, metric, **both)[:2],
        np.nonzero(same & (boxloss.pairwise(a, b, **options) > 0)),
    )
    assert_array_equal(boxloss.top_k(a, b, metric, **both).values[:, 0], matrix.max(axis=1))
    if not grouped:
        assert_array_equal(boxloss.grouped(a, b, metric, **both)[0], matrix)

    kept, pairs, own = [], {}, np.where(same, boxloss.pairwise(a, None, metric, **options), -9)
    for row in np.argsort(-scores):
        kept += [row] * (not (own[kept, row] > 0.125).any())
        if matrix[row].max() >= 0.125:
            pairs[row] = 899 - matrix[row, ::-1].argmax()
            matrix[:, pairs[row]] = -9
    assert_array_equal(boxloss.nms(a, scores, 0.125, metric, groups=groups, **options), kept)
    matches = boxloss.match(a, b, metric, threshold=0.125, scores=scores, **both)
    assert dict(zip(matches.rows, matches.cols, strict=True)) == pairs


def test_a_users_formula_and_both_engines():
    dice = boxloss.formula(lambda a, b: 2 * ops.intersection(b, a) / (a.area + b.area))
    for fmt in (DEG, "quad"):
        a, b = boxes_as(fmt, 20, 1), boxes_as(fmt, 33, 2)
        iou = boxloss.pairwise(a, b, fmt=fmt)
        assert_array_equal(boxloss.pairwise(a, b, fmt=fmt, engine="numba"), iou)
        copy = pickle.loads(pickle.dumps(dice))
        assert_allclose(boxloss.pairwise(a, b, copy, fmt=fmt), 2 * iou / (1 + iou), atol=1e-12)


def test_conversions():
    a = rectangles(20, 0)
    corners = boxloss.convert(a, DEG, "quad")
    assert_allclose(
        corners, [np.ravel(oracle.polygon(box, DEG)).astype(float) for box in a], atol=1e-12
    )
    assert_allclose(boxloss.convert(corners, "quad", DEG), a, atol=1e-10)
    assert_allclose(boxloss.convert(a, DEG, "cxcywh_deg_ccw"), a * [1, 1, 1, 1, -1])
    assert boxloss.convert([[50, 50, 80, 10, 90]], DEG, "xyxy").tolist() == [[45, 10, 55, 90]]


BOW_TIES = [[0, 0, 2, 2, 2, 0, 0, 2], [0, 0, 2, 0, 0, 2, 2, 2]]


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        ([[0, 0, 1, 1, 0], [0, 0, 1, 1, math.nan]], {"fmt": RAD}, "row 1.*not finite"),
        ([[0, 0, -1, 1, 0]], {"fmt": DEG}, "row 0.*negative"),
        ([[0, 0, 1, 1, 1e9]], {"fmt": DEG}, "row 0.*angle"),
        (BOW_TIES, {"fmt": "quad"}, "row 0.*crosses itself.*2 of 2"),
        ([[0, 0, 1, 1]], {"fmt": DEG}, r"shape \(N, 5\)"),
        ([[0, 0, 1, 1, 0]], {"fmt": "xywhr"}, "cxcywh_rad.*Ultralytics"),
        ([[0, 0, 1, 1, 0]], {"fmt": DEG, "metric": "ciou"}, "no meaning.*probiou"),
        ([[0, 0, 1, 1, 0]], {"fmt": DEG, "metric": lambda a, b: a.x1 - b.x1}, "no meaning"),
        (BOW_TIES, {"fmt": "quad", "metric": "giou"}, "no meaning.*iou, iof, ios"),
    ],
)
def test_mistakes_are_named(boxes, options, message):
    for function in (boxloss.pairwise, boxloss.overlaps):
        with pytest.raises(ValueError, match=message):
            function(boxes, **options)


def test_bow_ties_can_be_untangled_or_emptied():
    square = [[0, 0, 2, 0, 2, 2, 0, 2]]
    for invalid, expected in (("reorder", 1), ("empty", 0)):
        assert_allclose(boxloss.pairwise(BOW_TIES, square, fmt="quad", invalid=invalid), expected)


@pytest.mark.parametrize(
    ("name", "fmt"), [("iou", DEG), ("giou", RAD), ("probiou", RAD), ("iou", "quad")]
)
def test_graphs(name, fmt):
    pytest.importorskip("onnxruntime")
    from boxloss.onnx import Scorer, build_loss, build_metric

    a, b, options = boxes_as(fmt, 20, 1), boxes_as(fmt, 20, 2), {"fmt": fmt, "dtype": "float64"}
    values = Scorer(build_metric(name, **options)).run(boxes1=a, boxes2=b)["values"]
    assert_allclose(values, boxloss.pairwise(a, b, name, fmt=fmt), atol=1e-12)
    outputs = Scorer(build_loss(name, grad=True, **options)).run(pred=a, target=b)
    assert_allclose(
        outputs["grad"], boxloss.box_loss(a, b, name, fmt=fmt, grad=True)[1], atol=1e-11
    )


def test_dask():
    pytest.importorskip("dask")
    a = rectangles(50, 1)
    assert_array_equal(
        boxloss.dask.pairwise(a, block=16, fmt=DEG).compute(), boxloss.pairwise(a, fmt=DEG)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradients_are_finite_between_nearly_parallel_edges(dtype):
    angles, sides = np.meshgrid(np.geomspace(np.finfo(dtype).tiny, 1, 400), [0, 1e-6, 3, 1e4, 1e9])
    for shift in (0, 0.3):
        target = np.stack([sides * shift, 0 * sides, sides, sides / 2, angles], -1).astype(dtype)
        pred = target * dtype([0, 0, 1, 1, 0])
        assert np.isfinite(boxloss.box_loss(pred, target, fmt=DEG, grad=True)[1]).all()
