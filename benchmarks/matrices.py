"""Dense matrices, one matrix per image, and the time to a first result."""

from functools import partial

import cython_bbox
import fastbbox
import hotcoco
import numpy as np
import powerboxes
import pycocotools.mask
import supervision
import torch
import torchvision.ops

import boxloss

from .harness import COMPARISON, Peer, compare, duration, race_processes, table
from .scenes import DATA, image_boxes, to_xywh

TORCHVISION = {
    "iou": torchvision.ops.box_iou,
    "giou": torchvision.ops.generalized_box_iou,
    "diou": torchvision.ops.distance_box_iou,
    "ciou": torchvision.ops.complete_box_iou,
}
FASTBBOX = {
    "iou": fastbbox.bbox_overlaps,
    "giou": fastbbox.generalized_iou,
    "diou": fastbbox.distance_iou,
    "ciou": fastbbox.complete_iou,
    "eiou": fastbbox.efficient_iou,
}


def _inclusive(boxes):
    return boxes.astype(np.float64) - [0, 0, 1, 1]


def matrix_peers(a, b, metric):
    """Every peer gets its own format and dtype, prepared outside the timing."""
    peers = {}
    if a.dtype == np.float32:
        peers["fastbbox"] = Peer(partial(FASTBBOX[metric], a, b))
    for name in (f"{metric}_distance", f"parallel_{metric}_distance"):
        if hasattr(powerboxes, name):
            call = partial(getattr(powerboxes, name), a, b)
            peers[f"powerboxes {name}"] = Peer(call, lambda distance: 1 - distance)
    if metric in TORCHVISION:
        torch.compiler.reset()
        tensors = torch.from_numpy(a), torch.from_numpy(b)
        peers["torchvision"] = Peer(partial(TORCHVISION[metric], *tensors))
        peers["torchvision, compiled"] = Peer(partial(torch.compile(TORCHVISION[metric]), *tensors))
    if metric == "iou":
        coco = to_xywh(a.astype(float)), to_xywh(b.astype(float)), [False] * len(b)
        peers["cython_bbox"] = Peer(
            partial(cython_bbox.bbox_overlaps, _inclusive(a), _inclusive(b))
        )
        peers["pycocotools"] = Peer(partial(pycocotools.mask.iou, *coco))
        peers["hotcoco"] = Peer(partial(hotcoco.mask.bbox_iou, *coco))
        peers["supervision"] = Peer(partial(supervision.box_iou_batch, a, b))
    return peers


def _matrix(n, m, metric="iou", dtype=np.float32, engine="auto"):
    a, b = image_boxes(n, 1, dtype), image_boxes(m, 2, dtype)
    notes = ", float64" * (dtype == np.float64) + ", Numba" * (engine == "numba")
    options = {} if engine == "auto" else {"engine": engine}
    ours = partial(boxloss.pairwise, a, b, metric, **options)
    return compare(f"{metric} {n} x {m}{notes}", ours, matrix_peers(a, b, metric))


def _against_filling():
    a, b = image_boxes(5000, 1), image_boxes(5000, 2)
    fill = {"NumPy": Peer(partial(np.full, (5000, 5000), 0.5, np.float32))}
    case = "iou 5000 x 5000, against only allocating and filling the result"
    return compare(case, partial(boxloss.pairwise, a, b), fill, agree=lambda *_: True)


def _per_image(case, a, images1, b, images2, metric="iou", **options):
    ours = partial(boxloss.grouped, a, b, metric, groups1=images1, groups2=images2, **options)
    result = ours()
    parts = [(a[result.rows(i)], b[result.cols(i)]) for i in result if result[i].size]

    def loop(function, inputs, transform=np.asarray):
        def flatten(matrices):
            return transform(np.concatenate([matrix.ravel() for matrix in matrices]))

        return Peer(lambda: [function(p, q) for p, q in inputs], flatten)

    peers = {"a loop over fastbbox": loop(FASTBBOX[metric], parts)}
    if metric == "iou":
        inclusive = [(_inclusive(p), _inclusive(q)) for p, q in parts]
        peers["a loop over cython_bbox"] = loop(cython_bbox.bbox_overlaps, inclusive)
        peers["a loop over powerboxes"] = loop(powerboxes.iou_distance, parts, lambda d: 1 - d)
    return compare(case, lambda: ours().buffer, peers)


def _grouped():
    rng = np.random.default_rng(0)
    many, few = (np.arange(50_000).repeat(rng.poisson(mean, 50_000)) for mean in (100, 7))
    a, b = image_boxes(len(many), 1), image_boxes(len(few), 2)
    yield _per_image("grouped, 50,000 images of about 100 x 7", a, many, b, few)
    yield _per_image("grouped, 50,000 images of about 7 x 100", b, few, a, many)
    if DATA:
        truth, found = (np.load(DATA / f"arrays/voc07test_{name}.npz") for name in ("gt", "yolov2"))
        ids = [np.array(file["image_names"]).astype(int)[file["image"]] for file in (found, truth)]
        a, b = (file["xyxy"].astype(np.float32) for file in (found, truth))
        yield _per_image("grouped, VOC2007 test against YOLOv2", a, ids[0], b, ids[1])


def _start_up():
    first = "import boxloss; boxloss.pairwise([[0, 0, 2, 2]], [[0, 0, 2, 1]], 'ciou')"
    runs = race_processes({"ours": ["-c", first], "numpy": ["-c", "import numpy"]}, 15)
    ours, numpy = runs["ours"].seconds, runs["numpy"].seconds
    case = "A new process, to its first CIoU"
    return case, duration(ours), "`import numpy` alone", duration(numpy), f"{numpy / ours:.2f}x"


def _rows():
    for n, m in ((10, 10), (13, 9), (100, 100), (87, 131), (1000, 1000), (1211, 877)):
        yield _matrix(n, m)
    yield _matrix(1000, 1000, dtype=np.float64)
    yield _matrix(1000, 1000, engine="numba")
    yield _matrix(5000, 5000)
    yield _against_filling()
    for metric in ("giou", "diou", "ciou", "eiou"):
        yield _matrix(1000, 1000, metric)
    yield from _grouped()
    yield _start_up()


def run():
    return table(COMPARISON, _rows())
