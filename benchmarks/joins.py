"""Pairs, top-k, NMS and matching."""

from functools import partial

import hotcoco
import lsnms
import numpy as np
import powerboxes
import shapely
import torch
import torchvision.ops
from geoindex_rs import rtree

import boxloss
from boxloss._demo import make_dataset

from .harness import COMPARISON, Peer, compare, duration, race, run_python, table
from .scenes import coco_documents, detections, scattered, uneven

UNEVEN = (
    "scene-sized boxes",
    "1,000 long thin boxes",
    "only thin boxes, both ways",
    "a far outlier",
    "1,000 tight clusters",
)


def _geoindex(a, b):
    def tree(boxes):
        builder = rtree.RTreeBuilder(len(boxes), coord_type=boxes.dtype.name)
        builder.add(boxes)
        return builder.finish()

    joined = rtree.tree_join(tree(a), tree(b))
    return joined["left"].to_numpy(), joined["right"].to_numpy()


def _shapely(a, b):
    return shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T))


def _scored(join, a, b):
    rows, cols = join(a, b)
    p, q = a.take(rows, axis=0).T, b.take(cols, axis=0).T
    width, height = (np.minimum(p[k + 2], q[k + 2]) - np.maximum(p[k], q[k]) for k in (0, 1))
    shared = width * height
    return (
        rows,
        cols,
        shared / ((p[2] - p[0]) * (p[3] - p[1]) + (q[2] - q[0]) * (q[3] - q[1]) - shared),
    )


def _in_our_order(found):
    rows, cols, values = (array[found[2] > 0] for array in found)
    order = np.lexsort((cols, rows))
    return rows[order], cols[order], values[order]


def _best(join, a, b):
    rows, _, values = _scored(join, a, b)
    best = np.zeros(len(a), a.dtype)
    np.maximum.at(best, rows, values)
    return best


def _nms(case, boxes, scores):
    wide = boxes.astype(float), scores.astype(float)
    peers = {
        "powerboxes rtree_nms": Peer(partial(powerboxes.rtree_nms, boxes, wide[1], 0.5, 0.0)),
        "lsnms": Peer(partial(lsnms.nms, *wide, 0.5)),
    }
    if len(boxes) < 50_000:  # these are quadratic, and take many seconds beyond
        tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
        peers["torchvision"] = Peer(partial(torchvision.ops.nms, *tensors, 0.5))
        peers["powerboxes nms"] = Peer(partial(powerboxes.nms, boxes, wide[1], 0.5, 0.0))

    def agree(ours, theirs):  # a peer in float64 may fall the other way on a few near-ties
        return len(np.setxor1d(ours, theirs)) <= len(ours) // 10_000

    return compare(case, partial(boxloss.nms, boxes, scores), peers, agree=agree)


def single_threshold(truth, found):
    """hotcoco's evaluator, set to one threshold and one area range, with no cap."""
    evaluator = hotcoco.COCOeval(truth, found, "bbox")
    params = evaluator.params
    params.iouThrs, params.maxDets = [0.5], [10**6]
    params.areaRng, params.areaRngLbl = [[0, 1e10]], ["all"]
    evaluator.params = params
    return evaluator


def _match():
    truth, found = make_dataset(1_000_000, 60_000)
    document, results = coco_documents(truth, found)
    coco = hotcoco.COCO(document)
    evaluator = single_threshold(coco, coco.loadRes(results))
    ours = partial(
        boxloss.match,
        found["xyxy"],
        truth["xyxy"],
        scores=found["score"],
        crowd=truth["crowd"],
        groups1=(found["image"], found["label"]),
        groups2=(truth["image"], truth["label"]),
    )

    def matched(_):
        images = filter(None, evaluator.evalImgs)
        return sum(
            np.count_nonzero(np.array(e["dtMatches"]) * ~np.array(e["dtIgnore"], bool))
            for e in images
        )

    peers = {"hotcoco `evaluate()`": Peer(evaluator.evaluate, matched)}
    case = "match, 1M detections on 60,000 images"
    return compare(case, ours, peers, agree=lambda result, count: len(result.rows) == count)


def _comparisons():
    a, b = scattered(1_000_000, 1), scattered(1_000_000, 2)
    joins = {"geoindex-rs and NumPy": _geoindex, "shapely and NumPy": _shapely}
    peers = {
        name: Peer(partial(_scored, join, a, b), _in_our_order) for name, join in joins.items()
    }
    yield compare("overlaps, 1M x 1M", partial(boxloss.overlaps, a, b), peers)
    peers = {name: Peer(partial(_best, join, a, b)) for name, join in joins.items()}
    yield compare("top_k, 1M x 1M", lambda: boxloss.top_k(a, b).values[:, 0], peers)
    yield _nms("nms, 1,000 boxes, 10 an object", *detections(1000, 1, extent=600))
    yield _nms("nms, 1,000 scattered boxes", *detections(1000, 1, per_object=1))
    yield _nms("nms, 200,000 boxes, 10 an object", *detections(200_000, 1))
    yield _nms("nms, 200,000 scattered boxes", *detections(200_000, 1, per_object=1))
    yield _match()


def _uneven_scenes():
    even = scattered(1_000_000, 1), scattered(1_000_000, 2)
    scenes = {"even, 1M x 1M": even, "even, 10M x 10M": (scattered(10**7, 1), scattered(10**7, 2))}
    scenes |= {kind: (uneven(kind, 10**6, 1), uneven(kind, 10**6, 2)) for kind in UNEVEN}
    for name, scene in scenes.items():
        cells = [name, f"{len(boxloss.overlaps(*scene).rows) / 1e6:.1f}M"]
        for function in (boxloss.overlaps, boxloss.top_k):
            times = race({"this": partial(function, *scene), "even": partial(function, *even)}, 3)
            cells += [duration(times["this"]), f"{times['this'] / times['even']:.1f}"]
        yield cells


_PEAK = """
import time, numpy as np, boxloss
from benchmarks.scenes import *
{setup}
status = lambda key: 1024 * int(open("/proc/self/status").read().split(key + ":")[1].split()[0])
open("/proc/self/clear_refs", "w").write("5")
before, start = status("VmRSS"), time.perf_counter()
{call}
print(time.perf_counter() - start, status("VmHWM") - before)
"""


def _peaks():
    scene = "a, b = scattered(10**7, 1), scattered(10**7, 2)"
    shuffled = "a = image_boxes(16 * 10**6, 1)\n"
    shuffled += "ids = np.random.default_rng(0).integers(0, 2 * 10**6, len(a))"
    for case, setup, call in (
        ("overlaps, 10M x 10M", scene, "boxloss.overlaps(a, b)"),
        ("top_k, 10M x 10M", scene, "boxloss.top_k(a, b)"),
        (
            "near-duplicates, 16M boxes on 2M images, shuffled",
            shuffled,
            "boxloss.overlaps(a, threshold=0.8, groups1=ids)",
        ),
    ):
        seconds, peak = run_python("-c", _PEAK.format(setup=setup, call=call)).output.split()
        yield case, duration(float(seconds)), f"{int(peak) / 1e9:.2f} GB"


def run():
    scenes = ("Scene", "Pairs", "overlaps", "Over the even 1M", "top_k", "Over the even 1M")
    peaks = ("Case", "First call in a process", "Peak memory beyond the inputs, result included")
    tables = (COMPARISON, _comparisons()), (scenes, _uneven_scenes()), (peaks, _peaks())
    return "\n".join(table(*parts) for parts in tables)
