"""Seeded boxes for the benchmarks, and the way to the real ones."""

import os
from pathlib import Path

import numpy as np

DATA = Path(os.environ["BOXLOSS_TEST_DATA"]) if os.environ.get("BOXLOSS_TEST_DATA") else None


def image_boxes(count, seed, dtype=np.float32, extent=600):
    """Boxes of 10 to 200 pixels a side."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, extent, (count, 2))
    return np.hstack([corner, corner + rng.uniform(10, 200, (count, 2))]).astype(dtype)


def jittered(boxes, seed, amount=0.1):
    """Each edge moved by up to `amount` of the box's size."""
    size = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    noise = np.random.default_rng(seed).uniform(-amount, amount, boxes.shape)
    return (boxes + size * noise).astype(boxes.dtype)


def scene_side(count):
    """The side of the square in which `count` scattered boxes have about 3 overlaps each."""
    return (count * 40**2 / 3) ** 0.5


def scattered(count, seed, dtype=np.float32):
    """Boxes of 10 to 30 units a side, spread evenly and in no order."""
    rng = np.random.default_rng(seed)
    boxes = rng.random((count, 4), dtype)
    boxes[:, :2] *= scene_side(count)
    boxes[:, 2:] *= 20
    boxes[:, 2:] += boxes[:, :2] + 10
    return boxes


def to_xywh(boxes):
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
