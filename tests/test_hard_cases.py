"""Inputs that take the searches' other paths, and ids, scores and machines that are unusual."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

import boxloss
from boxloss import _machine

from .helpers import random_boxes
from .test_heads import greedy


def squares(halves):
    return np.stack([-halves, -halves, halves, halves], 1)


@pytest.mark.parametrize("threshold", [0, 1e-9, 0.75])
@pytest.mark.parametrize("scene", ["pile", "ties"])
def test_a_greedy_match_that_displaces_rows_often(scene, threshold):
    a, b = squares(np.linspace(100, 101, 330)), squares(np.r_[99.9, np.linspace(110, 120, 299)])
    if scene == "ties":
        a, b = (random_boxes(400, seed, extent=500, size=12).round() for seed in (1, 2))
    matrix, found = boxloss.pairwise(a, b), boxloss.match(a, b, threshold=threshold)
    rows = np.full(len(b), -1)
    rows[found.cols] = found.rows
    assert_array_equal(rows, greedy(matrix, matrix >= threshold))
    assert_array_equal(found.values, matrix[found.rows, found.cols])


@pytest.mark.parametrize("seed", range(4))
def test_an_optimal_match_on_a_long_chain(seed):
    rng = np.random.default_rng(seed)
    lefts = (np.arange(n) * 2.0 + rng.random(n).round(seed) * 3 for n in (700, 640))
    a, b = (np.stack([x, 0 * x, x + 10, 0 * x + 10], 1) for x in lefts)
    matrix = boxloss.pairwise(a, b)
    matrix *= matrix >= 0.3
    found = boxloss.match(a, b, threshold=0.3, method="optimal")
    assert len(set(found.cols)) == len(found.cols)
    assert found.values.sum() == pytest.approx(
        matrix[linear_sum_assignment(matrix, True)].sum(), 1e-12
    )


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(("metric", "side"), [("nwd", 10), ("diou", 0)])
def test_top_k_where_far_boxes_tie(metric, side, k):
    rng = np.random.default_rng(0)
    corners = rng.random((1500, 2)) * 60_000
    corners[-200:] = corners[700:900]
    boxes, groups = np.float32(np.hstack([corners, corners + side])), rng.integers(0, 2, 1500)
    matrix = np.where(groups[:, None] == groups, boxloss.pairwise(boxes, None, metric), -9)
    np.fill_diagonal(matrix, -9)
    expected = np.argsort(-matrix, 1, "stable")[:, :k]
    assert_array_equal(boxloss.top_k(boxes, None, metric, k=k, groups1=groups).indices, expected)


def test_odd_group_ids():
    two = [[0, 0, 1, 1]] * 2
    for own in ([np.uint64(2**53 + 1), np.int64(1)], [2**53 + 1, 1.0]):
        assert boxloss.overlaps(two, two, groups1=own, groups2=[2**53, 1]).rows.tolist() == [1]
    missing = [np.ma.array(["a", "b"], mask=[0, 1])]
    if hasattr(np.dtypes, "StringDType"):
        missing.append(np.array(["a", np.nan], np.dtypes.StringDType(na_object=np.nan)))
    for own in missing:
        with pytest.raises(ValueError, match=r"groups1\[1\]"):
            boxloss.overlaps(two, groups1=own)


def test_integer_scores_past_float64():
    two, scores = [[0, 0, 1, 1]] * 2, np.array([2**60, 2**60 + 1])
    assert boxloss.nms(two, scores).tolist() == [1]
    assert boxloss.match(two, two[:1], scores=scores).rows.tolist() == [1]


def test_a_traced_built_in_needs_pixels_too():
    table = boxloss.read_boxes(
        {"x1": [0.1], "y1": [0.1], "x2": [0.5], "y2": [0.5]}, layout="normalized"
    )
    with pytest.raises(ValueError, match="needs pixels"):
        boxloss.score(table, table, loss=boxloss.formula(boxloss.ops.ciou))


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/a/b",
            {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": "5000"},
        ),
        (
            "4:cpu,cpuacct:/docker/x\n7:memory:/docker/x",
            {
                "cpu/cpu.cfs_quota_us": "200000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/docker/x/memory.limit_in_bytes": "5000",
            },
        ),
    ],
)
def test_limits_of_nested_and_old_control_groups(tmp_path, monkeypatch, groups, files):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_machine, "_GROUP_ROOT", tmp_path)
    assert (_machine._container_cpus.__wrapped__(), _machine.available_memory()) == (2, 5000)
