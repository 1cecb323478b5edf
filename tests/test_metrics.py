"""The values of the metrics, on both engines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxloss

from . import oracle
from .cases import BOX_CASES, CASE_METRICS
from .helpers import DTYPES, TOLERANCE, box_arrays, mixed_boxes, named, random_boxes


@pytest.mark.parametrize("engine", ["cython", "numba"])
@pytest.mark.parametrize("case", BOX_CASES)
def test_hard_cases(case, engine):
    dtype, box1, box2, expected = BOX_CASES[case]
    a, b = np.array([box1], dtype), np.array([box2], dtype)
    narrow = dtype in ("float16", "float32")
    for metric, value in zip(CASE_METRICS, expected, strict=True):
        for function in (boxloss.pairwise, boxloss.aligned):
            result = function(a, b, metric, engine=engine)
            assert result.dtype == (np.float32 if narrow else np.float64)
            assert result.item() == pytest.approx(value, abs=2e-6 if narrow else 1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", oracle.METRICS)
def test_engines_agree_bit_for_bit_and_with_exact_arithmetic(name, dtype):
    a, b = mixed_boxes(16, 1, dtype), mixed_boxes(38, 2, dtype)
    matrix = boxloss.pairwise(a, b, named(name), engine="cython")
    assert_allclose(matrix, oracle.pairwise(name, a, b), rtol=0, atol=TOLERANCE[dtype])
    assert boxloss.pairwise(a, b, named(name), engine="numba").tobytes() == matrix.tobytes()
    assert boxloss.aligned(a[:, None], b, named(name)).tobytes() == matrix.tobytes()


@pytest.mark.parametrize(
    ("name", "parameters"), [("ciou", {"gate": 0.2}), ("siou", {"theta": 2.5}), ("nwd", {"k": 40})]
)
def test_parameters(name, parameters):
    a, b = mixed_boxes(20, 1, float), mixed_boxes(9, 2, float)
    result = boxloss.pairwise(a, b, boxloss.formula(name, **parameters))
    assert_allclose(result, oracle.pairwise(name, a, b, **parameters), rtol=0, atol=1e-12)
    assert not np.allclose(result, boxloss.pairwise(a, b, name))


def test_against_torchvision(torch, torchvision):
    a, b = random_boxes(50, 1) * 100, random_boxes(70, 2) * 100
    ops = torchvision.ops
    peers = ops.box_iou, ops.generalized_box_iou, ops.distance_box_iou, ops.complete_box_iou
    for name, peer in zip(CASE_METRICS, peers, strict=False):
        expected = peer(torch.from_numpy(a), torch.from_numpy(b))
        assert_allclose(
            boxloss.pairwise(a, b, name), expected, atol=1e-7 if name == "ciou" else 1e-11
        )


@given(st.sampled_from(DTYPES).flatmap(box_arrays), st.sampled_from(oracle.METRICS))
def test_symmetry_range_and_identity(boxes, name):
    metric = named(name)
    matrix = boxloss.pairwise(boxes, metric=metric)
    if name != "iof":
        assert_array_equal(matrix, matrix.T)
    assert (matrix <= 1).all()
    assert (matrix >= metric.definition.lower_bound).all()
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert (matrix.diagonal()[has_area] == 1).all()
    if metric.definition.disjoint == "nonpositive":
        assert (matrix <= boxloss.pairwise(boxes)).all()


@given(box_arrays(), st.sampled_from([*CASE_METRICS, "iof", "ios", "siou"]), st.floats(1e-9, 1e9))
def test_scale_invariance(boxes, name, scale):
    boxes = boxes.round()
    expected = boxloss.pairwise(boxes, metric=name)
    assert_allclose(boxloss.pairwise(boxes * scale, metric=name), expected, atol=1e-9)


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 1e18), (np.float64, 1e153)])
@pytest.mark.parametrize("name", oracle.METRICS)
def test_finite_up_to_the_coordinate_limit(name, dtype, limit):
    boxes = np.array([[-1, -1, 1, 1], [-1, -1, -1, -1], [1, 1, 1, 1], [0, -1, 1, 0]], dtype)
    assert np.isfinite(boxloss.pairwise(boxes * dtype(limit), metric=named(name))).all()
