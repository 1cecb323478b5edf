"""Inputs that defeat an index or a greedy rule, each at two sizes ten times apart."""

from functools import partial

import numpy as np

import boxloss

from .harness import duration, race, table
from .scenes import detections


def _spread(count, gap, side, seed=0):
    corners = np.random.default_rng(seed).random((count, 2)) * gap * count**0.5
    return np.hstack([corners, corners + side]).astype(np.float32)


def _scores(count):
    return np.random.default_rng(1).random(count)


def _padded(count):
    boxes = _spread(count, 30, 10)
    boxes[::2] = 0
    return boxes


def _concentric(count):
    """Each row prefers the same column, and the next row displaces it."""
    halves = np.linspace(100, 101, count), np.r_[99.9, np.linspace(110, 120, count - 1)]
    return partial(boxloss.match, *(np.stack([-x, -x, x, x], 1) for x in halves))


def _sparse(count):
    return partial(boxloss.match, _spread(count, 30, 10), _spread(count, 30, 10, 1), threshold=0)


def _chain(count):
    rng = np.random.default_rng(0)
    lefts = (np.arange(count) * 2.0 + shift + rng.random(count) / 2 for shift in (0, 1))
    boxes = (np.stack([x, 0 * x, x + 10, 0 * x + 10], 1) for x in lefts)
    return partial(boxloss.match, *boxes, method="optimal")


def _tiles(count):
    options = {"method": "enclose", "sources": np.arange(count) % 4}
    return partial(boxloss.merge, *detections(count, 1, per_object=3), 0.1, "ios", **options)


# The case, its smaller size, how the work that it needs grows, and its call.
CASES = (
    ("`match`, concentric boxes, every pair overlapping", 1600, 100, _concentric),
    ("`match` at threshold 0, sparse", 50_000, 10, _sparse),
    ('`match`, `"optimal"`, on one long chain', 30_000, 10, _chain),
    (
        "`nms`, half of it padding",
        50_000,
        10,
        lambda n: partial(boxloss.nms, _padded(n), _scores(n)),
    ),
    (
        "`top_k` under NWD, far apart",
        50_000,
        10,
        lambda n: partial(boxloss.top_k, _spread(n, 5000, 10), None, "nwd"),
    ),
    (
        "`top_k` under DIoU, on points",
        50_000,
        10,
        lambda n: partial(boxloss.top_k, _spread(n, 30, 0), None, "diou"),
    ),
    ("`soft_nms`, one scene", 50_000, 10, lambda n: partial(boxloss.soft_nms, *detections(n, 1))),
    (
        "`soft_nms`, half of it padding",
        50_000,
        10,
        lambda n: partial(boxloss.soft_nms, _padded(n), _scores(n)),
    ),
    ("`merge`, one scene", 50_000, 10, lambda n: partial(boxloss.merge, *detections(n, 1))),
    (
        "`merge`, half of it padding",
        50_000,
        10,
        lambda n: partial(boxloss.merge, _padded(n), _scores(n)),
    ),
    ("`merge` of fragments, by tile", 50_000, 10, _tiles),
)


def _rows():
    for name, count, needed, make in CASES:
        small, large = race({"small": make(count), "large": make(10 * count)}, 3).values()
        yield name, f"{count:,}", duration(small), duration(large), f"{large / small:.0f}", needed


def run():
    return table(("Case", "Boxes", "Time", "At 10x", "Growth", "Growth of the job"), _rows())
