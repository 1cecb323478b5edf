"""Generated input gives a result or a clear error, never a crash."""

import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import boxloss
from boxloss._cli.main import main

from . import oracle
from . import sample_files as samples
from .helpers import FORMATS, box_arrays, named
from .test_rotated_files import SOURCES as ROTATED_SOURCES

FRAGMENTS = st.sampled_from(
    [
        b"",
        b",",
        b";",
        b"\n",
        b'"',
        b"-",
        b"1e999",
        b"nan",
        b"null",
        b"[",
        b"}",
        b"<",
        b"\xff",
        b"\0",
        b" ",
        b"9" * 30,
    ]
)
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.sampled_from([0, 1, 4, 30, 10**6]), FRAGMENTS | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module", params=samples.WRITERS)
def sample(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    path = samples.write(request.param, folder / "truth", samples.TRUTH)
    file = min(path.iterdir()) if path.is_dir() else path
    assert main(["score", str(path), str(samples.coco(folder, samples.PRED)), "--json"]) == 0
    return path, file, file.read_bytes(), samples.coco(folder, samples.PRED)


def damaged(content, edits):
    for position, length, replacement in edits:
        at = int(position * len(content))
        content = content[:at] + replacement + content[at + length :]
    return content


@given(edits=EDITS)
def test_damaged_files(sample, edits):
    path, file, content, pred = sample
    file.write_bytes(damaged(content, edits))
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        status = main(["score", str(path), str(pred)])
    assert status == 0 or (status == 2 and str(file.parents[1]) in errors.getvalue()), (
        errors.getvalue()
    )


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


RESULT = {"image_id": 1, "category_id": 2, "bbox": [1, 2, 30, 40], "score": 0.5}
LVIS = {
    "images": [{"id": 1, "neg_category_ids": [3], "not_exhaustive_category_ids": [2]}],
    "categories": [{"id": k, "name": f"c{k}", "frequency": "r"} for k in (2, 3)],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 2, "bbox": [1, 2, 30, 40], "area": 9}],
}
# What the samples leave out, as `(content, layout)`.
OTHER_SOURCES = ROTATED_SOURCES | {
    "results.json": ([RESULT] * 3, None),
    "lvis.json": (LVIS, None),
    "lines.jsonl": (2 * (json.dumps({"image": "a", "xyxy": [1, 2, 30, 40]}) + "\n"), None),
    "gt.txt": ("1,1,10,10,20,40,1,1,1.0\n2,1,12,10,20,40,0,7,0.5\n", None),
    "tabs.tsv": ("image\tx1\ty1\tx2\ty2\na\t1\t2\t30\t40\n", None),
    "kaggle.csv": ("image_id,PredictionString\na,cat 0.9 1 2 30 40\n", "label score xyxy"),
    "plain/a.txt": ("fox 0.9 1 2 30 40\nbarn owl 0.8 1 2 4 6\n", "label score xyxy"),
    "segments/a.txt": ("0 .1 .1 .5 .1 .6 .4 .3 .6 .1 .4\n", None),
    "boxes.npy": (saved(np.float32([[1, 2, 30, 40]] * 3)), "xyxy"),
}


@pytest.fixture(scope="module", params=OTHER_SOURCES)
def other_sample(request, tmp_path_factory):
    (content, layout), folder = OTHER_SOURCES[request.param], tmp_path_factory.mktemp("fuzz")
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    file, source = folder / request.param, folder / request.param.partition("/")[0]
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    assert boxloss.read_boxes(source, layout=layout).count
    return source, file, content, layout


@given(edits=EDITS)
def test_other_damaged_files(other_sample, edits):
    source, file, content, layout = other_sample
    file.write_bytes(damaged(content, edits))
    try:
        table = boxloss.read_boxes(source, layout=layout)
    except (boxloss.BadFileError, MemoryError) as error:
        assert str(source) in str(error)
    else:
        assert np.isfinite(table.xyxy).all()


ANY_DTYPE = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()
SHAPES = st.sampled_from(
    [(0, 4), (1, 4), (5, 4), (5, 4), (70, 4), (4,), (), (5,), (2, 5, 4), (5, 3)]
)
ANY_ARRAY = st.builds(
    lambda array, flip: array[::-1] if flip and array.ndim else array,
    arrays.arrays(ANY_DTYPE, SHAPES) | box_arrays(),
    st.booleans(),
)
CALLS = {
    "pairwise": lambda a, b, m, o: boxloss.pairwise(a, b, m, **o),
    "aligned": lambda a, b, m, o: boxloss.aligned(a, b, m, **o),
    "grouped": lambda a, b, m, o: (
        boxloss.grouped(a, b, m, groups1=first(a), groups2=first(b), **o).buffer
    ),
    "overlaps": lambda a, b, m, o: boxloss.overlaps(a, b, m, threshold=-1, **o).values,
    "top_k": lambda a, b, m, o: boxloss.top_k(a, b, m, k=3, **o).indices,
    "match": lambda a, b, m, o: boxloss.match(a, b, m, scores=first(a), **o).values,
    "nms": lambda a, b, m, o: boxloss.nms(a, first(a), 0.3, m, **o),
    "best": lambda a, b, m, o: boxloss.top_k(a, b, m, **o).indices,
    "soft_nms": lambda a, b, m, o: boxloss.soft_nms(a, first(a) > 0, 0.3, m, **o).scores,
    "average": lambda a, b, m, o: boxloss.merge(a, first(a) > 0, 0.3, m, **o).boxes,
    "enclose": lambda a, b, m, o: (
        boxloss.merge(a, first(a) > 0, 0.3, m, method="enclose", sources=first(a) > 1, **o).boxes
    ),
    "box_loss": lambda a, b, m, o: boxloss.box_loss(a, np.flip(a, 0), m, grad=True, **o)[1],
    "binary": lambda a, b, m, o: boxloss.binary_focal_loss(a, a > 0, weights=b, grad=True)[1],
    "softmax": lambda a, b, m, o: boxloss.focal_loss(a, first(a) > 0, grad=True)[1],
}


def first(array):
    return array[..., 0] if array.ndim else array


@pytest.mark.parametrize("name", CALLS)
@given(
    a=ANY_ARRAY,
    b=ANY_ARRAY,
    metric=st.sampled_from(oracle.METRICS),
    options=st.fixed_dictionaries(
        {"fmt": st.sampled_from(FORMATS), "invalid": st.sampled_from(["raise", "empty", "reorder"])}
    ),
)
def test_array_entry_points(name, a, b, metric, options):
    before = a.tobytes(), b.tobytes()
    with contextlib.suppress(ValueError, TypeError):
        assert not np.isnan(CALLS[name](a, b, named(metric), options)).any()
    assert (a.tobytes(), b.tobytes()) == before


@pytest.mark.parametrize("name", CALLS)
@given(boxes=box_arrays(), metric=st.sampled_from(oracle.METRICS), fmt=st.sampled_from(FORMATS))
def test_valid_arrays_give_a_result(name, boxes, metric, fmt):
    boxes = boxes.round() if name == "grouped" else boxes  # a column serves as the ids
    other = np.abs(boxes) if name == "binary" else boxes[::-1]
    result = CALLS[name](boxes, other, named(metric), {"fmt": fmt, "invalid": "reorder"})
    assert isinstance(result, np.ndarray) and np.isfinite(result).all()
    if name in ("pairwise", "aligned", "top_k", "best", "box_loss", "binary", "softmax"):
        assert len(result) == len(boxes)


@pytest.mark.parametrize("name", [name for name in CALLS if name not in ("binary", "softmax")])
@given(data=st.data(), fmt=st.sampled_from(["cxcywh_deg", "quad"]))
def test_any_numbers_as_rotated_boxes(name, data, fmt):
    numbers = st.integers(-3, 9).map(float) | st.floats(-1e5, 1e5, width=32)
    shape = data.draw(st.sampled_from([1, 20])), 8 if fmt == "quad" else 5
    boxes = data.draw(arrays.arrays(np.float32, shape, elements=numbers))
    boxes = boxes.round() if name == "grouped" else boxes
    result = CALLS[name](boxes, boxes[::-1], "iou", {"fmt": fmt, "invalid": "reorder"})
    assert np.isfinite(result).all()
