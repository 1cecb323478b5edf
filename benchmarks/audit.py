"""Plant label errors in VOC2007, and count how many `audit` puts first."""

from collections import Counter

import numpy as np

import boxloss

from .harness import table
from .scenes import DATA

KINDS = ("missing", "class", "loose", "duplicate")
IMAGES, EACH = 2000, 50
SEEDS = range(100, 110)  # the constants of the audit were chosen on seeds 0 to 4


def _loosened(box, rng):
    """Each edge moves by up to 40% of its side, until the IoU is from 0.3 to 0.6."""
    while True:
        moved = box + np.tile(box[2:] - box[:2], 2) * rng.uniform(-0.4, 0.4, 4)
        if 0.3 <= boxloss.aligned(box, moved) <= 0.6:
            return moved


def planted(truth, seed):
    """A sample of the images, a table of their spoiled labels, and the kind planted on each."""
    rng = np.random.default_rng(seed)
    images = rng.choice(truth.images.titles, IMAGES, replace=False)
    rows = np.flatnonzero(np.isin(truth.image.astype(str), images.astype(str)))
    boxes, image, label, ignore = (
        truth[name][rows] for name in ("xyxy", "image", "label", "ignore")
    )
    kinds = dict(zip(images, np.repeat(KINDS, EACH), strict=False))
    kept, copies = np.ones(len(rows), bool), []
    for name, kind in kinds.items():
        row = rng.choice(np.flatnonzero((image == name) & ~ignore))
        if kind == "missing":
            kept[row] = False
        elif kind == "class":
            label[row] = rng.choice([own for own in truth.labels.titles if own != label[row]])
        elif kind == "loose":
            boxes[row] = _loosened(boxes[row], rng)
        else:
            copies.append(row)
    rows = np.append(np.flatnonzero(kept), copies)
    boxes = boxes[rows]
    sides = np.tile(boxes[-EACH:, 2:] - boxes[-EACH:, :2], 2)
    boxes[-EACH:] += sides * rng.uniform(-0.05, 0.05, sides.shape)
    listed = {
        name: {"boxes": boxes[own], "labels": label[rows][own], "ignore": ignore[rows][own]}
        for name in images
        for own in [np.flatnonzero(image[rows] == name)]
    }
    return images, listed, kinds


def found(truth, pred, seed):
    """How many of each kind are among as many images as were planted, from the top."""
    images, spoiled, kinds = planted(truth, seed)
    rows = np.isin(pred.image.astype(str), images.astype(str))
    own = boxloss.BoxTable.from_arrays(
        pred.xyxy[rows], **{name: pred[name][rows] for name in ("image", "label", "score")}
    )
    ranking = list(dict.fromkeys(boxloss.audit(spoiled, own)["suspects"]["image"]))
    return Counter(kinds[image] for image in ranking[: len(kinds)] if image in kinds)


def _rows():
    truth = boxloss.read_boxes(DATA / "arrays/voc07test_gt.npz")
    for model in ("yolov2", "yolov3"):
        pred = boxloss.read_boxes(DATA / f"arrays/voc07test_{model}.npz")
        counts = np.array(
            [[own[kind] for kind in KINDS] for seed in SEEDS for own in [found(truth, pred, seed)]]
        )
        shares = counts.sum(axis=1) / (EACH * len(KINDS))
        by_kind = (f"{own.mean():.0f} ({own.min()})" for own in counts.T)
        yield f"YOLO{model[4:]}", f"{shares.mean():.0%} ({shares.min():.0%})", *by_kind


def run():
    return table(
        ("Detector", "Planted, of the first 200", *map(str.capitalize, KINDS)),
        _rows() if DATA else [],
    )
