"""A seeded, made-up detection dataset, for trying boxloss with no files at hand."""

from pathlib import Path

import numpy as np

from ._files.catalog import Catalog, texts
from ._files.table import BoxTable
from ._files.writing import to_arrow, write_tables
from ._machine import check_fits
from ._types import Array

IMAGE_SIZE = (640, 480)
_CLASSES = 80
_TRUE_BOXES_PER_IMAGE = 7


def _boxes(rng: np.random.Generator, count: int) -> Array:
    size = np.exp(rng.uniform(np.log(12), np.log(300), (count, 1))) * rng.uniform(
        0.6, 1.5, (count, 2)
    )
    corner = rng.random((count, 2)) * (IMAGE_SIZE - size)
    return np.hstack([corner, corner + size])


def make_dataset(
    detections: int, images: int, seed: int = 0
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The columns of the true boxes and of the detections, each sorted by image.

    Most detections are shaky copies of a true box, and shakier ones score lower.
    """
    rng, count = np.random.default_rng(seed), images * _TRUE_BOXES_PER_IMAGE
    truth = {
        "xyxy": _boxes(rng, count).round(2),
        "image": np.sort(rng.integers(0, images, count)),
        "label": (_CLASSES * rng.random(count) ** 2).astype(np.int64),
        "crowd": rng.random(count) < 0.01,
    }
    source = np.sort(rng.integers(0, count, detections))
    boxes, labels = truth["xyxy"][source], truth["label"][source]
    shake = 0.02 + 0.4 * rng.random(detections) ** 2
    size = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes += size * shake[:, None] * rng.uniform(-1, 1, (detections, 4))
    stray = np.flatnonzero(rng.random(detections) < 0.15)
    boxes[stray], labels[stray] = _boxes(rng, len(stray)), rng.integers(0, _CLASSES, len(stray))
    shake[stray] = 0.4
    scores = (1 - 2 * shake) * rng.uniform(0.6, 1, detections)
    found = {
        "xyxy": boxes.round(2),
        "image": truth["image"][source],
        "label": labels,
        "score": scores.round(4),
    }
    return truth, found


def demo_tables(detections: int = 1_000_000) -> tuple[BoxTable, BoxTable]:
    """The truth and the detections of `boxloss demo`: 60,000 images for a million detections."""
    images = max(detections * 6 // 100, 1)
    check_fits(400 * detections, f"{detections:,} detections", "Ask for fewer.")
    image_names = texts([f"{number:06}.jpg" for number in range(images)])
    class_names = texts([f"class {number}" for number in range(_CLASSES)])
    truth, found = (
        BoxTable(
            source,
            columns["xyxy"],
            Catalog(columns["image"], names=image_names),
            Catalog(columns["label"], names=class_names),
            crowd=columns.get("crowd", np.zeros(len(columns["xyxy"]), bool)),
            ignore=np.zeros(len(columns["xyxy"]), bool),
            score=columns.get("score"),
            sizes=np.tile(np.array(IMAGE_SIZE, float), (images, 1)),
        )
        for source, columns in zip(
            ("made-up truth", "made-up detections"), make_dataset(detections, images), strict=True
        )
    )
    return truth, found


def save_demo(folder: str, **tables: BoxTable) -> None:
    if Path(folder).exists():
        raise ValueError(f"{folder} exists: the demo's files go in a new folder")
    Path(folder).mkdir()
    for name, table in tables.items():
        columns = {"image": table.image, "label": table.label, "crowd": table.crowd}
        columns |= zip(("x1", "y1", "x2", "y2"), table.xyxy.T, strict=True)
        columns |= {} if table.score is None else {"score": table.score}
        write_tables([to_arrow(columns)], Path(folder, f"{name}.parquet"))
