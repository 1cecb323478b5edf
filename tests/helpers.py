"""Inputs that several test modules use."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import boxloss

DTYPES = (np.float32, np.float64)
TOLERANCE = {np.float32: 2e-6, np.float64: 1e-12}
FORMATS = ("xyxy", "xywh", "cxcywh", "yxyx", "xyxy_inclusive")
DEGENERATE = np.array(
    [
        [5, 5, 5, 5],
        [0, 5, 10, 5],
        [5, 0, 5, 10],
        [0, 0, 10, 10],
        [10, 0, 20, 10],
        [2, 2, 8, 8],
        [30, 5, 40, 5],
    ]
)
needs_memory_cap = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's address-space limit, which AddressSanitizer's shadow memory exceeds",
)


def named(name, **parameters):
    """A built-in formula, with the image size that the oracle gives MPDIoU."""
    size = {"image_width": 640, "image_height": 480} if name == "mpdiou" else {}
    return boxloss.formula(name, **size, **parameters)


def random_boxes(count, seed=0, dtype=np.float64, extent=100, size=60):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, extent, (count, 2))
    return np.hstack([corner, corner + rng.uniform(1, size, (count, 2))]).astype(dtype)


def mixed_boxes(count, seed, dtype):
    return np.vstack([random_boxes(count, seed), DEGENERATE]).astype(dtype)


def mixed_pairs(dtype):
    """Random pairs, then every pairing of the degenerate boxes."""
    size = len(DEGENERATE)
    pred = np.vstack([random_boxes(70, 1, extent=30), DEGENERATE.repeat(size, axis=0)])
    target = np.vstack([random_boxes(70, 2, extent=30), np.tile(DEGENERATE, (size, 1))])
    return pred.astype(dtype), target.astype(dtype)


def far_sized_pairs():
    """Pairs in float32 at map coordinates, and the very same pairs in float64 at the origin."""
    rng = np.random.default_rng(0)
    near = np.dstack([rng.integers(0, 3, (2, 40, 2)) / 2, rng.uniform(0.1, 2, (2, 40, 2))])
    near[1, :4] = near[0, :4]
    near = near.astype(np.float32)
    return near + np.float32([500_000, 5e6, 0, 0]), near.astype(np.float64)


@st.composite
def box_arrays(draw, dtype=np.float64):
    coordinate = st.integers(-6, 6) | st.floats(-1e4, 1e4, width=32).map(lambda x: round(x, 4))
    rows = draw(st.lists(st.tuples(*[coordinate] * 4), min_size=1, max_size=20))
    return np.sort(np.array(rows, dtype).reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def run_python(code, **environment):
    """The output of a script in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def cap_memory(spare):
    """Limit this process's address space to `spare` bytes beyond what it has now."""
    import resource

    with open("/proc/self/statm") as file:
        limit = int(file.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + int(spare)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def assert_same_findings(spread, whole, worst=100):
    """A cluster's result against the single machine's."""
    assert spread.summary.keys() == whole.summary.keys()
    for name, value in whole.summary.items():
        is_number = isinstance(value, float) or (isinstance(value, dict) and name != "errors")
        assert spread.summary[name] == (pytest.approx(value, rel=1e-12) if is_number else value), (
            name
        )
    assert list(spread) == list(whole)
    for name in whole:
        is_whole = name in ("classes", "sizes", "confusion", "curves", "objects")
        expected = whole.table(name, None if is_whole else worst)
        assert list(spread[name]) == list(expected)
        for key, column in spread[name].items():
            values = expected[key].tolist()
            assert column.tolist() == pytest.approx(values, nan_ok=True), (name, key)


def put(path, content):
    """Write text, or anything else as JSON."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path
