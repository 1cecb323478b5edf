"""Rotated boxes, in float32. Peers that get a few pairs wrong still race."""

from functools import partial

import cv2
import numpy as np
import powerboxes
import shapely
import torch
import torchvision.ops

import boxloss

from .harness import COMPARISON, Peer, compare, table

DEG = "cxcywh_deg"


def _boxes(count, seed, extent, copies=1):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 20, 10, -90], [extent, extent, 80, 40, 90], (count // copies, 5))
    return np.float32(boxes.repeat(copies, 0) + rng.normal(0, 1.5, (count, 5)) * (copies > 1))


def _nearly(ours, theirs):
    return np.mean(np.abs(ours - theirs) > 1e-3) < 0.001


def _shapely_pairs(a, b):
    first, second = (shapely.polygons(own.reshape(-1, 4, 2)) for own in (a, b))
    rows, cols = shapely.STRtree(second).query(first, "intersects")
    shared = shapely.area(shapely.intersection(first[rows], second[cols]))
    return rows, cols, shared / (shapely.area(first)[rows] + shapely.area(second)[cols] - shared)


def _shapely_matrix(a, b):
    rows, cols, values = _shapely_pairs(a, b)
    matrix = np.zeros((len(a), len(b)))
    matrix[rows, cols] = values
    return matrix


def _peer_survives(boxes, scores):
    try:
        powerboxes.rtree_rotated_nms(boxes.astype(float), scores.astype(float), 0.5, 0)
    except BaseException as error:  # Rust's panics are no Exception
        if type(error).__name__ != "PanicException":
            raise
        return False
    return True


def _rows():
    for name, extent in (("a tenth overlapping", 250), ("sparse", 4000)):
        a, b = _boxes(1000, 1, extent), _boxes(1000, 2, extent)
        tensors = [torch.from_numpy(boxloss.convert(x, DEG, "cxcywh_deg_ccw")) for x in (a, b)]
        wide = a.astype(float), b.astype(float)
        peers = {
            "powerboxes": Peer(partial(powerboxes.rotated_iou_distance, *wide), lambda d: 1 - d),
            "torchvision": Peer(partial(torchvision.ops.box_iou, *tensors, fmt="cxcywhr")),
        }
        ours = partial(boxloss.pairwise, a, b, fmt=DEG)
        yield compare(f"iou 1000 x 1000, {name}", ours, peers, agree=_nearly)

    for count in (2000, 100_000):
        scores = np.random.default_rng(4).random(count, np.float32)
        scenes = (_boxes(count, seed, 40 * count**0.5, copies=10) for seed in range(60))
        if (boxes := next((own for own in scenes if _peer_survives(own, scores)), None)) is None:
            yield f"rotated nms, {count:,} boxes", "", "powerboxes", "crashed on 60 scenes", ""
            continue
        wide = boxes.astype(float), scores.astype(float)
        peers = {"powerboxes": Peer(partial(powerboxes.rtree_rotated_nms, *wide, 0.5, 0))}
        if count < 10_000:
            rects = [((x, y), (w, h), angle) for x, y, w, h, angle in boxes.tolist()]
            peers["OpenCV"] = Peer(partial(cv2.dnn.NMSBoxesRotated, rects, scores.tolist(), 0, 0.5))
            peers["powerboxes, plain"] = Peer(partial(powerboxes.rotated_nms, *wide, 0.5, 0))
        yield compare(
            f"rotated nms, {count:,} boxes",
            partial(boxloss.nms, boxes, scores, fmt=DEG),
            peers,
            agree=lambda ours, theirs: len(set(ours) ^ set(theirs)) < 0.01 * len(ours),
        )

    a, b = (_boxes(1_000_000, seed, 80_000) for seed in (5, 6))
    corners = [boxloss.convert(x.astype(float), DEG, "quad") for x in (a, b)]
    yield compare(
        "rotated overlaps, 1M x 1M",
        partial(boxloss.overlaps, a, b, fmt=DEG),
        {"shapely": Peer(partial(_shapely_pairs, *corners), tuple)},
        agree=lambda ours, theirs: abs(ours.values.sum(dtype=float) / theirs[2].sum() - 1) < 1e-4,
        rounds=1,
    )
    a, b = (boxloss.convert(_boxes(1000, seed, 250), DEG, "quad") for seed in (1, 2))
    yield compare(
        "quadrilaterals 1000 x 1000, a tenth overlapping",
        partial(boxloss.pairwise, a, b, fmt="quad"),
        {"shapely": Peer(partial(_shapely_matrix, a, b))},
        rounds=2,
    )


def run():
    return table(COMPARISON, _rows())
