"""`soft_nms`, `merge` and `assign`, against their plain definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import boxloss

from .helpers import random_boxes
from .test_joins import LAYOUTS, laid_out
from .test_rotated import DEG, rectangles


@pytest.mark.parametrize("method", ["gaussian", "linear"])
@pytest.mark.parametrize(("fmt", "metric"), [("xyxy", "iou"), ("xyxy", "diou"), (DEG, "iou")])
@settings(max_examples=4)
@given(seed=st.integers(0, 999), count=st.sampled_from([0, 40, 800]))
def test_soft_nms_against_the_papers_loop(method, fmt, metric, seed, count):
    rng = np.random.default_rng(seed)
    boxes = (rectangles if fmt == DEG else random_boxes)(count, seed, extent=count / 8, size=30)
    scores, groups = rng.random(count).round(2), rng.integers(0, 2, count)
    values = boxloss.pairwise(boxes, None, metric, fmt=fmt).clip(0) * (groups[:, None] == groups)
    factors = np.exp(-(values**2) / 0.5) if method == "gaussian" else 1 - values * (values > 0.3)
    left, expected = scores.copy(), {}
    while left.max(initial=0) >= 0.05:
        best = left.argmax()
        expected[best], left[best] = left[best], 0
        left *= factors[best]
    found = boxloss.soft_nms(
        boxes, scores, 0.3, metric, method=method, min_score=0.05, groups=groups, fmt=fmt
    )
    assert found.indices.tolist() == list(expected)
    assert_allclose(found.scores, list(expected.values()))


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_fusion_against_the_papers_loop(seed):
    rng = np.random.default_rng(seed)
    boxes = (
        random_boxes(12, seed, extent=50, size=60).repeat(5, 0)
        + rng.normal(0, 2, (60, 4)).cumsum(1).clip(-9, 9) * 0.2
    )
    boxes[:, 2:] += 8
    scores, groups, sources = rng.random(60), rng.integers(0, 2, 60), np.arange(60) % 3
    clusters = []
    for row in np.argsort(-scores):
        own = [rows for rows in clusters if groups[rows[0]] == groups[row]]
        values = boxloss.pairwise(
            boxes[[row]], [np.average(boxes[rows], 0, scores[rows]) for rows in own]
        )[0]
        if values.max(initial=0) > 0.55:
            own[values.argmax()].append(row)
        else:
            clusters.append([row])
    merged = boxloss.merge(boxes, scores, groups=groups, sources=sources)
    assert 12 <= len(merged.boxes) == len(clusters) < 60
    assert (np.diff(merged.scores) <= 0).all()
    for rows in clusters:
        [at] = set(merged.clusters[rows])
        assert_allclose(merged.boxes[at], np.average(boxes[rows], 0, scores[rows]))
        assert merged.scores[at] == pytest.approx(scores[rows].mean() * min(len(rows), 3) / 3)


def test_fragments_join_but_one_tiles_own_boxes_do_not():
    fragments = [[0, 0, 50, 20], [40, 0, 90, 20], [80, 0, 120, 20], [5, 5, 15, 15]]
    merged = boxloss.merge(
        fragments, [0.5, 0.9, 0.6, 0.7], 0.1, "ios", method="enclose", sources=[0, 1, 2, 0]
    )
    assert merged.boxes.tolist() == [[0, 0, 120, 20], [5, 5, 15, 15]]
    assert (merged.scores.tolist(), merged.clusters.tolist()) == ([0.9, 0.7], [0, 0, 0, 1])
    assert len(boxloss.merge(fragments, [1] * 4, 0.1, "ios", method="enclose").boxes) == 1


@pytest.mark.parametrize("seed", range(3))
def test_enclosing_against_joining_the_best_pair_each_time(seed):
    boxes, sources = random_boxes(150, seed, extent=120, size=30), np.arange(150) % 4
    values, clusters = boxloss.pairwise(boxes, None, "iou"), [{k} for k in range(150)]
    pairs = zip(*np.nonzero(np.triu(values > 0.1, 1)), strict=True)
    for row, col in sorted(pairs, key=lambda pair: -values[pair]):
        both = clusters[row] | clusters[col]
        if len(set(sources[list(both)])) == len(both):
            clusters = [both if k in both else own for k, own in enumerate(clusters)]
    found = boxloss.merge(boxes, np.ones(150), 0.1, method="enclose", sources=sources).clusters
    assert [set(np.flatnonzero(found == own)) for own in found] == clusters


@pytest.mark.parametrize("method", ["average", "enclose"])
@pytest.mark.parametrize("fmt", [DEG, "quad"])
def test_one_shape_written_three_ways_merges_to_itself(fmt, method):
    boxes = boxloss.convert([[9, 9, 8, 2, 30], [9, 9, 2, 8, 120], [9, 9, 8, 2, -150]], DEG, fmt)
    merged = boxloss.merge(boxes, [0.9, 0.5, 0.7], method=method, fmt=fmt)
    assert_allclose(merged.boxes, boxes[:1])
    assert boxloss.merge(boxes[:0], [], method=method, fmt=fmt).boxes.shape == (0, boxes.shape[1])


@pytest.mark.parametrize("function", [boxloss.merge, boxloss.soft_nms])
def test_logits_are_refused(function):
    with pytest.raises(ValueError, match=r"scores\[1\] is -2"):
        function([[0, 0, 1, 1]] * 2, [1, -2])


def test_assign_against_every_permutation():
    costs = np.random.default_rng(0).normal(size=(3, 5, 4))
    mask = np.arange(4) < np.array([[4], [2], [0]])
    rows, cols = boxloss.assign(np.where(mask[:, None], costs, np.nan), mask=mask)
    for own, count, i, j in zip(costs, mask.sum(1).tolist(), rows, cols, strict=True):
        least = min(
            own[list(picks), range(count)].sum()
            for picks in itertools.permutations(range(5), count)
        )
        assert own[i[:count], j[:count]].sum() == pytest.approx(least)
        assert (j[count:] == -1).all()
    assert_array_equal(boxloss.assign(costs, mask=mask[:, None]), (rows, cols))
    with pytest.raises(ValueError, match=r"costs\[0, 1\] is nan"):
        boxloss.assign([[1, np.nan]])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.55])
def test_an_index_changes_no_fusion(layout, threshold, monkeypatch):
    rng = np.random.default_rng(1)
    boxes, scores = np.float32(laid_out(layout, 5000, rng)), rng.integers(0, 9, 5000)
    groups = rng.choice(3, 5000, p=[0.6, 0.35, 0.05])
    indexed = boxloss.merge(boxes, scores, threshold, groups=groups)
    monkeypatch.setattr("boxloss._arrays.merging._WORTH_INDEXING", 10**9)
    plain = boxloss.merge(boxes, scores, threshold, groups=groups)
    for own, expected in zip(indexed, plain, strict=True):
        assert_array_equal(own, expected)
