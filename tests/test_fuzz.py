"""Generated input gives a result or a clear error, never a crash."""

import contextlib
import io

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


@given(edits=EDITS)
def test_damaged_files(sample, edits):
    path, file, content, pred = sample
    for position, length, replacement in edits:
        at = int(position * len(content))
        content = content[:at] + replacement + content[at + length :]
    file.write_bytes(content)
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        status = main(["score", str(path), str(pred)])
    assert status == 0 or (status == 2 and str(file.parents[1]) in errors.getvalue()), (
        errors.getvalue()
    )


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
    if name in ("pairwise", "aligned", "top_k", "box_loss", "binary", "softmax"):
        assert len(result) == len(boxes)
