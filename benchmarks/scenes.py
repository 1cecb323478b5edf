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


def uneven(kind, count, seed):
    """Scattered boxes, changed in a way that troubles a spatial index."""
    boxes, rng, side = scattered(count, seed), np.random.default_rng(seed + 99), scene_side(count)
    if kind == "scene-sized boxes":
        boxes[rng.integers(count)] = [0, 0, side, side]
    elif kind == "1,000 long thin boxes":
        for row, axis in zip(rng.integers(0, count, 1000), rng.integers(0, 2, 1000), strict=True):
            boxes[row, axis + 2] = boxes[row, axis] + side / 4
            boxes[row, 3 - axis] = boxes[row, 1 - axis] + 1
    elif kind == "only thin boxes, both ways":
        boxes[:, 2:] = boxes[:, :2] + rng.permuted(np.tile([54, 1], (count, 1)), axis=1)
    elif kind == "a far outlier":
        boxes[rng.integers(count)] = [1e15, 1e15, 2e15, 2e15]
    elif kind == "1,000 tight clusters":
        centres = np.random.default_rng(0).uniform(0, 1e6, (1000, 2))[rng.integers(0, 1000, count)]
        shift = centres + boxes[:, :2] / 1000**0.5 - boxes[:, :2]
        boxes += np.tile(shift, 2)
    return boxes


def detections(count, seed, per_object=10, extent=None):
    """Raw detector output: several jittered boxes around each object, and distinct scores."""
    rng, objects = np.random.default_rng(seed), count // per_object
    truth = image_boxes(objects, seed, extent=extent) if extent else scattered(objects, seed)
    boxes = jittered(truth[rng.integers(0, objects, count)], seed, 0.2)
    return boxes, ((rng.permutation(count) + 1) / count).astype(np.float32)


def coco_documents(truth, found):
    """The demo dataset as a COCO annotation document and a results list."""

    def records(columns, **extra):
        fields = {
            "image_id": columns["image"] + 1,
            "category_id": columns["label"] + 1,
            "bbox": to_xywh(columns["xyxy"]).round(2),
            **extra,
        }
        rows = zip(*(values.tolist() for values in fields.values()), strict=True)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    area = to_xywh(truth["xyxy"])[:, 2:].prod(axis=1).round(2)
    images = range(1, max(truth["image"].max(), found["image"].max()) + 2)
    document = {
        "images": [
            {"id": i, "file_name": f"{i:012}.jpg", "width": 640, "height": 480} for i in images
        ],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(1, truth["label"].max() + 2)],
        "annotations": records(
            truth, id=np.arange(len(area)) + 1, area=area, iscrowd=truth["crowd"] * 1
        ),
    }
    return document, records(found, score=found["score"])
