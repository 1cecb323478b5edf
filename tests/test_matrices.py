"""Shapes, layouts, formats and errors of `pairwise`, `aligned`, `grouped` and `convert`."""

import inspect
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss

from . import oracle
from .cases import CASE_METRICS
from .helpers import DTYPES, FORMATS, mixed_boxes, random_boxes

A, B = random_boxes(23, 1).round(), random_boxes(17, 2).round()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("threads", [1, 3])
def test_every_shape_of_tile(dtype, threads):
    sizes = (1, 3, 7, 8, 15, 16, 17, 64, 300, 511, 512, 513, 1100)
    for n, m in (*itertools.product(sizes, sizes), (2, 150_001), (150_001, 3)):
        a, b = random_boxes(n, n, dtype), random_boxes(m, m + 1, dtype)
        expected = boxloss.aligned(a[:, None], b, "giou")
        assert_array_equal(boxloss.pairwise(a, b, "giou", threads=threads), expected)
        fenced = np.full(n * m + 64, 7, dtype)
        boxloss.pairwise(a, b, "giou", threads=threads, out=fenced[32:-32].reshape(n, m))
        assert_array_equal(fenced, np.concatenate([[7] * 32, expected.ravel(), [7] * 32]))


def test_batch_axes_broadcast():
    a, b = random_boxes(30, 1).reshape(2, 1, 15, 4), random_boxes(21, 2).reshape(3, 7, 4)
    result = boxloss.pairwise(a, b[:, ::-1])
    assert result.shape == (2, 3, 15, 7)
    for i, j in np.ndindex(2, 3):
        assert_array_equal(result[i, j], boxloss.pairwise(a[i, 0], b[j, ::-1]))
    with pytest.raises(ValueError, match="leading axes"):
        boxloss.pairwise(a[:, 0], b)


@pytest.mark.parametrize("code", "bBhHiIlLqQefd")
def test_every_dtype_is_widened(code):
    small = A // 2
    result = boxloss.pairwise(small.astype(code), small.astype(code)[:5], "diou")
    dtype = np.float32 if code in "ef" else np.float64
    assert result.dtype == dtype
    assert_array_equal(
        result, boxloss.pairwise(small.astype(dtype), small[:5].astype(dtype), "diou")
    )
    assert boxloss.pairwise(small.astype(code), B).dtype == np.float64


def test_every_container(tmp_path):
    np.save(tmp_path / "a.npy", A)
    unaligned = np.frombuffer(b"." + A.tobytes(), offset=1).reshape(A.shape)
    wider = np.hstack([A, A])
    for boxes in (
        A.tolist(),
        [tuple(box) for box in A],
        np.asfortranarray(A),
        wider[:, :4],
        A[::-1].copy()[::-1],
        A.repeat(2, axis=1)[:, ::2],
        A.astype(">f8"),
        A.astype(object),
        np.ma.array(A),
        unaligned,
        np.load(tmp_path / "a.npy", mmap_mode="r"),
        pytest.importorskip("pandas").DataFrame(A),
    ):
        assert_array_equal(boxloss.pairwise(boxes, B), boxloss.pairwise(A, B))
        assert_array_equal(np.asarray(boxes), A)


def test_tensors(torch):
    expected = boxloss.pairwise(A.astype(np.float32))
    with torch.no_grad():
        assert_array_equal(boxloss.pairwise(torch.tensor(A).float().requires_grad_()), expected)
    assert_array_equal(boxloss.pairwise(torch.tensor(A).bfloat16()), expected)


def test_empty_inputs():
    assert boxloss.pairwise([], B).shape == (0, 17)
    assert boxloss.pairwise(A, np.empty((0, 4))).shape == (23, 0)
    assert boxloss.pairwise(np.empty((0, 5, 4)), B).shape == (0, 5, 17)
    assert boxloss.aligned([], []).shape == (0,)
    assert boxloss.convert([], "xywh", "xyxy").shape == (0, 4)
    assert len(boxloss.grouped([], [], groups1=[], groups2=[])) == 0
    assert boxloss.grouped([], B[:1], groups1=[], groups2=["a"])["a"].shape == (0, 1)


@pytest.mark.parametrize("fmt", FORMATS)
def test_formats(fmt):
    a, b = oracle.stored_as(fmt, A), oracle.stored_as(fmt, B)
    assert_array_equal(boxloss.pairwise(a, b, "ciou", fmt=fmt), boxloss.pairwise(A, B, "ciou"))
    for other in FORMATS:
        assert_array_equal(boxloss.convert(a, fmt, other), oracle.stored_as(other, A))


def test_conversion_keeps_sizes_far_from_the_origin():
    boxes = np.array([[4e6, 4e6, 0.1, 0.3]], np.float32)
    assert_array_equal(boxloss.convert(boxes, "xywh", "cxcywh")[:, 2:], boxes[:, 2:])


def test_ltrb_is_for_aligned_calls():
    assert boxloss.aligned([1, 1, 1, 1], [1, 1, 3, 1], fmt="ltrb") == 0.5
    with pytest.raises(ValueError, match="aligned"):
        boxloss.pairwise(A, B, fmt="ltrb")


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize(
    ("invalid", "repaired"), [("empty", [50, 10, 50, 40]), ("reorder", [20, 10, 50, 40])]
)
def test_inverted_boxes(fmt, invalid, repaired):
    boxes, b = oracle.stored_as(fmt, [[0, 0, 1, 1], [50, 10, 20, 40]]), oracle.stored_as(fmt, B)
    with pytest.raises(ValueError, match=r"boxes1\[1\].*inverted.*1 of 2 rows.*fmt="):
        boxloss.pairwise(boxes, b, fmt=fmt)
    result = boxloss.pairwise(boxes, b, "eiou", fmt=fmt, invalid=invalid)
    assert_array_equal(result[1:], boxloss.pairwise([repaired], B, "eiou"))
    converted = boxloss.convert(boxes, fmt, "cxcywh", invalid=invalid)
    assert_array_equal(converted[1], oracle.stored_as("cxcywh", repaired))


@pytest.mark.parametrize("invalid", ["raise", "empty", "reorder"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 2e18, -2e18])
@pytest.mark.parametrize("column", range(4))
def test_bad_coordinates_are_refused_everywhere(invalid, value, column):
    good = random_boxes(700, 1, np.float32)
    bad, ids = good.copy(), np.arange(700)
    bad[[613, 650], column] = value
    for call in (
        lambda: boxloss.pairwise(good[:3], bad, invalid=invalid),
        lambda: boxloss.pairwise(good, bad, "iof", invalid=invalid),
        lambda: boxloss.pairwise(good[:0], bad, invalid=invalid),
        lambda: boxloss.aligned(good, bad, invalid=invalid),
        lambda: boxloss.grouped(good, bad, groups1=ids, groups2=-ids, invalid=invalid),
        lambda: boxloss.overlaps(good, bad, invalid=invalid),
        lambda: boxloss.iter_overlaps(good, bad, invalid=invalid),
        lambda: boxloss.top_k(good, bad, invalid=invalid),
        lambda: boxloss.match(good, bad, crowd=ids > 600, invalid=invalid),
    ):
        with pytest.raises(ValueError, match=r"boxes2\[613\].*(not finite|too large).*2 of 700"):
            call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes1": [0, 0, 1, 1]}, "for one box"),
        ({"boxes1": np.zeros((3, 5))}, r"boxes1\[..., :4\]"),
        ({"boxes1": [[0, 0, 1, 1], [0]]}, "not a rectangular"),
        ({"boxes1": [["0", "0", "1", "1"]]}, "real numbers"),
        ({"boxes1": A.astype(complex)}, "real numbers"),
        ({"boxes1": np.ma.masked_greater(A, 100)}, "not finite"),
        ({"metric": "IoU"}, "'giou'"),
        ({"metric": "l1"}, "box_loss"),
        ({"metric": "mpdiou"}, "image_width"),
        ({"fmt": "coco"}, "'xywh'"),
        ({"invalid": "skip"}, "'reorder'"),
        ({"engine": "c"}, "'numba'"),
        ({"threads": 0}, "positive integer"),
        ({"out": np.empty((23, 17), np.float32)}, "dtype float64"),
        ({"out": np.empty((17, 23))}, r"shape \(23, 17\)"),
        ({"out": np.broadcast_to(0.0, (23, 17))}, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(np.empty(99), (23, 17), (8, 8))}, "itself"),
        ({"out": []}, "NumPy array"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boxloss.pairwise(**{"boxes1": A, "boxes2": B, **arguments})


def test_out_may_have_any_layout(tmp_path):
    a, b = random_boxes(1500, 1), random_boxes(1600, 2)
    disk = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float64, (1500, 1600))
    for out in (disk, np.empty((1600, 1500)).T, np.empty((1500, 1700))[::-1, 50:-50]):
        assert boxloss.pairwise(a, b, out=out) is out
        assert_array_equal(out, boxloss.pairwise(a, b))


def test_refused_calls_leave_out_and_the_boxes_alone():
    out, boxes = np.zeros((24, 17)), A[:4].copy()
    with pytest.raises(ValueError, match="inverted"):
        boxloss.pairwise([*A, [1, 1, 0, 0]], B, out=out)
    with pytest.raises(ValueError, match="shares memory"):
        boxloss.pairwise(boxes, out=boxes)
    assert not out.any()
    assert_array_equal(boxes, A[:4])


def test_a_result_too_large_for_memory_is_refused():
    boxes, ids = np.broadcast_to(np.float32(0), (2_000_000, 4)), np.zeros(2_000_000, int)
    with pytest.raises(MemoryError, match=r"16 TB.*out=.*overlaps or top_k"):
        boxloss.pairwise(boxes)
    with pytest.raises(MemoryError, match="16 TB"):
        boxloss.grouped(boxes, boxes, groups1=ids, groups2=ids)


def test_no_temporary_is_as_large_as_the_result():
    a = random_boxes(2000).astype(np.int32)
    tracemalloc.start()
    result = boxloss.pairwise(a, a, "ciou", fmt="xywh")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.01 * result.nbytes


ID_KINDS = {
    "small integers": lambda n: n - 3,
    "large integers": lambda n: n * 2**58,
    "unsigned": lambda n: np.uint64(2**64 - 1) - n.astype(np.uint64),
    "floats": lambda n: n.astype(float),
    "strings": lambda n: np.array([f"image {i}.jpg" for i in n]),
    "a list of strings": lambda n: [f"é{i}" for i in n],
    "a tuple": lambda n: (n // 4 * 10**9, (n % 4).astype(str)),
}


@pytest.mark.parametrize("kind", ID_KINDS)
@pytest.mark.parametrize("order", ["shuffled", "sorted", "runs"])
def test_grouped(kind, order):
    rng = np.random.default_rng(0)
    a, b = mixed_boxes(2993, 1, float), mixed_boxes(1193, 2, float)
    n1, n2 = rng.integers(0, 14, 3000).clip(0, 9), rng.integers(3, 20, 1200).clip(9) % 13
    if order != "shuffled":
        n1, n2 = (np.sort(n.reshape(1 if order == "sorted" else 3, -1)).ravel() for n in (n1, n2))
    make = ID_KINDS[kind]
    result = boxloss.grouped(a, b, "iof", groups1=make(n1), groups2=make(n2), threads=2)
    assert list(result) == sorted(result)
    assert len(result) == len({*n1, *n2})
    for number in {*n1, *n2}:
        ids = make(np.array([number]))
        key = tuple(part[0] for part in ids) if kind == "a tuple" else ids[0]
        assert_array_equal(result[key], boxloss.pairwise(a[n1 == number], b[n2 == number], "iof"))
        assert_array_equal(result.rows(key), np.flatnonzero(n1 == number))
        assert_array_equal(result.cols(key), np.flatnonzero(n2 == number))
        assert result[key].base is result.buffer


@pytest.mark.parametrize(
    ("groups1", "message"),
    [
        ([1, 2], r"groups1 must have one value per box"),
        (["1", "1", "2"], "integer and str ids"),
        ([1, 1, 1.5], r"groups1\[2\] is 1.5"),
        ([1, 1, None], r"groups1\[2\] is None"),
        (([1, 1, 1], [1, 1, 1]), "same number of id arrays"),
        ([[1, 1]] * 3, "tuple of arrays"),
    ],
)
def test_bad_group_ids(groups1, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boxloss.grouped(A[:3], B[:3], groups1=groups1, groups2=[1, 2, 3])


def test_voc2007_against_yolov3(data):
    truth, found = (
        dict(np.load(data / f"arrays/voc07test_{name}.npz")) for name in ("gt", "yolov3")
    )
    a, b = found["xyxy"], truth["xyxy"]
    ids = {
        "groups1": found["image_names"][found["image"]],
        "groups2": truth["image_names"][truth["image"]],
    }
    inverted = np.flatnonzero((a[:, 2:] < a[:, :2]).any(axis=1))
    with pytest.raises(ValueError, match=rf"row {inverted[0]}\b.*inverted.* 3 of 87,765"):
        boxloss.grouped(a, b, **ids)
    emptied = np.hstack([a[:, :2], np.maximum(a[:, 2:], a[:, :2])])
    for name in CASE_METRICS:
        result = boxloss.grouped(a, b, name, invalid="empty", **ids)
        assert len(result) == 4952
        for image in (*ids["groups1"][inverted], *list(result)[:8]):
            rows, cols = emptied[ids["groups1"] == image], b[ids["groups2"] == image]
            assert_allclose(result[image], oracle.pairwise(name, rows, cols), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["iou", "giou", "diou", "ciou", "eiou", "iof", "siou"])
@pytest.mark.parametrize("scale", [1, 1e-21, 1e15])
@pytest.mark.parametrize("engine", ["cython", "numba"])
def test_a_tiles_shortcuts_change_no_bit(name, scale, engine):
    rng = np.random.default_rng(0)
    corners = rng.integers(-3, 3, (90, 2))
    boxes = (np.hstack([corners, corners + rng.integers(0, 3, (90, 2))]) * scale).astype("f")
    plainly = boxloss.aligned(boxes[:, None], boxes, name)
    assert boxloss.pairwise(boxes, boxes, name, engine=engine).tobytes() == plainly.tobytes()


def test_pairwise_is_still_a_function_to_other_tools():
    assert pickle.loads(pickle.dumps(boxloss.pairwise)) is boxloss.pairwise
    assert list(inspect.signature(boxloss.pairwise).parameters)[:3] == [
        "boxes1",
        "boxes2",
        "metric",
    ]
    assert boxloss.pairwise.__doc__.startswith("The metric of every box")
