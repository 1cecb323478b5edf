"""`overlaps`, `top_k`, `match` and `nms` equal brute force, with and without the index."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

import boxloss
from boxloss import ops
from boxloss._arrays import largest_sum, pairs, scenes, suppression

from . import brute_force, oracle
from .helpers import DTYPES, named, needs_memory_cap, random_boxes, run_python

METRICS = [
    *map(named, oracle.METRICS),
    boxloss.formula(lambda a, b: ops.iof(b, a) - abs(a.x1 - b.y1) / 99),
    boxloss.formula(lambda a, b: ops.iou(a, b) * (a.width - b.width), disjoint="zero"),
]
THRESHOLDS = st.sampled_from([-2.0, -0.7, -0.2, 0.0, 1e-50, 0.1, 0.25, 1 / 3, 0.5, 0.7, 1.0])
LAYOUTS = ("even", "grid", "pile", "clusters", "thin", "giants", "outlier", "utm", "line", "points")


def laid_out(layout, count, rng):
    corner, size = rng.uniform(0, 200, (count, 2)), rng.uniform(1, 25, (count, 2))
    few = rng.random((count, 1)) < 0.05
    match layout:
        case "grid":  # ties, touching edges and zero sizes
            corner, size = corner // 20, size // 7
        case "pile":
            corner, size = corner // 150, size // 20 + 5
        case "clusters":
            corner = corner / 9 + rng.integers(0, 3, (count, 2)) * 1e4
        case "thin":
            size = size * rng.permuted(np.tile([30, 0.02], (count, 1)), axis=1)
        case "giants":
            size = np.where(few, size * 20, size)
        case "outlier":
            corner = np.where(few, corner * 1e12, corner)
        case "utm":
            corner = corner + np.array([5e5, 4.1e6])
        case "line":
            corner, size = corner * [1, 0], size * np.where(few, 1, [1, 0])
        case "points":
            size = size * few
    return np.hstack([corner, corner + size])


class Case:
    def __init__(self, layout, n, m, groups, dtype, metric, single, indexed, seed):
        rng = np.random.default_rng(seed)
        self.description = layout, n, m, groups, dtype, metric, single, indexed, seed
        self.metric, self.single, self.indexed, self.dtype = metric, single, indexed, dtype
        self.a, self.ids = laid_out(layout, n, rng).astype(dtype), rng.integers(0, groups, n)
        self.b, ids2 = laid_out(layout, m, rng).astype(dtype), rng.integers(0, groups, m)
        if seed % 2:
            self.ids.sort()
        self.options = {"groups1": self.ids, "groups2": ids2} if groups > 1 else {}
        if single:
            self.b, ids2 = self.a, self.ids
            self.options.pop("groups2", None)
        self.arguments = self.a, None if single else self.b, metric
        self.matrix = boxloss.pairwise(self.a, self.b, metric)
        self.same_group = self.ids[:, None] == ids2
        self.scores = rng.integers(-4, 5, n) / 4
        self.crowd = rng.random(len(self.b)) < rng.choice([0, 0.1])

    def __repr__(self):
        return f"Case{self.description}"

    def run(self, function, *arguments, **options):
        cost = 0 if self.indexed else 10**9
        with (
            mock.patch.object(scenes, "_PAIRS_PER_INDEXED_BOX", cost),
            mock.patch.object(suppression, "_WORTH_INDEXING", cost),
        ):
            return function(*arguments, **options)


def cases(single=None):
    size = st.sampled_from([0, 1, 5, 16, 17, 70, 257, 600])
    return st.builds(
        Case,
        st.sampled_from(LAYOUTS),
        size,
        size,
        st.sampled_from([1, 1, 3, 40]),
        st.sampled_from(DTYPES),
        st.sampled_from(METRICS),
        st.booleans() if single is None else st.just(single),
        st.sampled_from([True, True, False]),
        st.integers(0, 999),
    )


@pytest.mark.parametrize("threshold", [None, -0.6, 0.0, 0.25, 0.5])
@given(case=cases())
def test_overlaps(case, threshold):
    wanted = (
        brute_force.intersecting(case.a, case.b) if threshold is None else case.matrix >= threshold
    )
    wanted &= case.same_group
    wanted = np.triu(wanted, 1) if case.single else wanted
    expected = *wanted.nonzero(), case.matrix[wanted]
    found = case.run(boxloss.overlaps, *case.arguments, threshold=threshold, **case.options)
    assert_array_equal(found, expected)
    assert_array_equal(found.to_scipy().toarray(), np.where(wanted, case.matrix, 0))

    def in_chunks():
        options = {"threshold": threshold, "chunk_size": 999, **case.options}
        return list(boxloss.iter_overlaps(*case.arguments, **options))

    with mock.patch.object(pairs, "_FEW_PAIRS", 100):
        chunks = case.run(in_chunks)
    assert all(0 < len(chunk.rows) <= 999 for chunk in chunks)
    assert_array_equal(np.hstack([np.empty((3, 0)), *chunks]), expected)


@pytest.mark.parametrize("k", [1, 2, 9, 300])
@given(case=cases())
def test_top_k(case, k):
    allowed, definition = case.same_group.copy(), case.metric.definition
    if definition.disjoint == "zero":
        allowed &= brute_force.intersecting(case.a, case.b)
    if case.single:
        np.fill_diagonal(allowed, False)
    found = case.run(boxloss.top_k, *case.arguments, k=k, **case.options)
    assert_array_equal(found, brute_force.top_k(case.matrix, allowed, k, definition.lower_bound))


@pytest.mark.parametrize("rule", ["scores", "values", "optimal"])
@given(case=cases(single=False), threshold=THRESHOLDS)
def test_match(case, threshold, rule):
    options = {"scores": {"scores": case.scores}, "values": {}, "optimal": {"method": rule}}[rule]
    with mock.patch.object(largest_sum, "_SMALL_MATRIX", 64):
        found = case.run(
            boxloss.match,
            *case.arguments,
            threshold=threshold,
            crowd=case.crowd,
            **options,
            **case.options,
        )
    allowed = (case.matrix >= case.dtype(threshold)) & case.same_group & ~case.crowd
    matches = dict(zip(found.rows, found.cols, strict=True))
    if rule == "scores":
        assert matches == brute_force.match_by_score(case.matrix, allowed, case.scores)
    elif rule == "values":
        assert matches == brute_force.match_by_value(case.matrix, allowed)
    else:
        gains = np.where(allowed, case.matrix, 0).clip(0).astype(float)
        best = gains[linear_sum_assignment(gains, maximize=True)].sum()
        assert found.values.sum(dtype=float) == pytest.approx(best, abs=1e-9)
        assert allowed[found.rows, found.cols].all()
        assert len(set(found.cols)) == len(found.cols)
    assert_array_equal(found.values, case.matrix[found.rows, found.cols])

    covered = boxloss.pairwise(case.a, case.b, "iof") >= case.dtype(threshold)
    if threshold <= 0 and case.metric.definition.disjoint != "zero":
        covered = brute_force.intersecting(case.a, case.b)
    on_crowd = (covered & case.same_group & case.crowd).any(axis=1)
    left = np.setdiff1d(np.arange(len(case.a)), found.rows)
    assert_array_equal(found.ignored_rows, left[on_crowd[left]])
    assert_array_equal(found.unmatched_rows, left[~on_crowd[left]])
    assert_array_equal(found.unmatched_cols, np.setdiff1d(np.flatnonzero(~case.crowd), found.cols))


@pytest.mark.parametrize("threshold", [-0.5, 0.0, 0.25, 0.5])
@given(case=cases(single=True))
def test_nms(case, threshold):
    options = {"groups": case.options.get("groups1"), "return_clusters": True}
    kept, clusters = case.run(boxloss.nms, case.a, case.scores, threshold, case.metric, **options)
    expected = brute_force.nms((case.matrix > threshold) & case.same_group, case.scores)
    assert_array_equal(kept, expected[0])
    assert_array_equal(clusters, expected[1])
    assert kept.dtype == np.int64


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["iou", "giou", "diou", "nwd"])
def test_a_deep_index(layout, name):
    rng = np.random.default_rng(5)
    a, b = (laid_out(layout, count, rng).astype(np.float32) for count in (400, 20_000))
    matrix = boxloss.pairwise(a, b, name)
    wanted = matrix >= 0.3
    assert_array_equal(
        boxloss.overlaps(a, b, name, threshold=0.3), (*wanted.nonzero(), matrix[wanted])
    )
    assert_array_equal(boxloss.top_k(a, b, name).values[:, 0], matrix.max(axis=1))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("height", "threshold"), [(5, 0.5), (7, 0.7), (3, 0.3)])
def test_a_value_at_the_threshold_pairs_and_matches_but_is_not_suppressed(dtype, height, threshold):
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, height]], dtype)
    assert len(boxloss.overlaps(boxes, threshold=threshold).rows) == 1
    assert len(boxloss.match(boxes[:1], boxes[1:], threshold=threshold).rows) == 1
    assert boxloss.nms(boxes, [1, 2], threshold).tolist() == [1, 0]


@pytest.mark.parametrize("count", [900, 9000])
def test_nms_gives_torchvisions_indices(torch, torchvision, count):
    boxes = random_boxes(count, 1, np.float32, extent=600)
    scores, labels = np.random.default_rng(0).permutation(count).astype("f"), np.arange(count) % 3
    tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
    assert_array_equal(boxloss.nms(boxes, scores, 0.4), torchvision.ops.nms(*tensors, 0.4))
    batched = torchvision.ops.batched_nms(*tensors, torch.from_numpy(labels), 0.4)
    assert_array_equal(boxloss.nms(boxes, scores, 0.4, groups=labels), batched)


def test_progress_reports_and_can_cancel():
    pile, calls = np.tile(np.float32([0, 0, 1, 1]), (300_000, 1)), []
    for function in (boxloss.overlaps, boxloss.top_k, boxloss.match):
        function(pile[:9], pile[:9], progress=lambda *report: calls.append(report))
        assert calls[-1][0] == calls[-1][1] > 0

    def cancel(done, total):
        assert done < total
        raise TimeoutError

    with pytest.raises(TimeoutError):
        boxloss.top_k(pile, progress=cancel)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: boxloss.nms(b, [1, np.nan]), r"scores\[1\] is nan"),
        (lambda b: boxloss.nms(b, [1]), "one value per box"),
        (lambda b: boxloss.match(b, b, crowd=[0, 2]), r"crowd\[1\] is 2"),
        (lambda b: boxloss.match(b, b, scores=[1, 2], method="optimal"), "greedy"),
        (lambda b: boxloss.overlaps(b, threshold=np.nan), "NaN"),
        (lambda b: boxloss.overlaps(b, b, groups1=[1, 2]), "both groups1 and groups2"),
        (lambda b: boxloss.top_k(b, k=0), "k must be"),
        (lambda b: boxloss.top_k(b, k=10**13), "smaller k"),
        (lambda b: boxloss.top_k(np.broadcast_to(b[0], (2**32, 4))), "at most 4,294,967,295"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        call(random_boxes(2))


@needs_memory_cap
def test_a_pile_needs_only_linear_memory():
    script = """
        import numpy as np, boxloss
        from tests.helpers import cap_memory, random_boxes
        pile = random_boxes(40_000, 0, np.float32, extent=1, size=2) + np.float32([0, 0, 50, 50])
        cap_memory(400e6)
        print(len(boxloss.nms(pile, pile[:, 0])), (boxloss.top_k(pile, k=3).indices >= 0).all())
        print(len(boxloss.match(pile[:9000], pile, scores=pile[:9000, 0]).rows))
        print(len(next(boxloss.iter_overlaps(pile)).rows))
        try:
            boxloss.overlaps(pile)
        except MemoryError as error:
            print("iter_overlaps" in str(error))
    """
    assert run_python(script, BOXLOSS_THREADS="2").split() == [
        "1",
        "True",
        "9000",
        "1048576",
        "True",
    ]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [3, 12, 900])
def test_more_pairs_than_the_log_holds(dtype, columns):
    rows = 2_000_000 // columns
    a, b = (random_boxes(n, n, dtype, extent=4, size=30) for n in (rows, columns))
    matrix = boxloss.pairwise(a, b)
    assert_array_equal(boxloss.overlaps(a, b), (*matrix.nonzero(), matrix[matrix > 0]))


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("layout", ["even", "grid", "points"])
@pytest.mark.parametrize("columns", [1, 16, 40])
def test_many_rows_against_a_few_columns(metric, layout, columns):
    case = Case(layout, 1100, columns, 1, np.float32, metric, False, True, columns)
    allowed, definition = case.same_group, metric.definition
    if definition.disjoint == "zero":
        allowed = brute_force.intersecting(case.a, case.b)
    for k in (1, 2):
        expected = brute_force.top_k(case.matrix, allowed, k, definition.lower_bound)
        assert_array_equal(boxloss.top_k(*case.arguments, k=k), expected)
    wanted = case.matrix >= np.float32(0.1)
    found = boxloss.overlaps(*case.arguments, threshold=0.1)
    assert_array_equal(found, (*wanted.nonzero(), case.matrix[wanted]))
