"""Each public function on unusual input, against the same call on plain input."""

from functools import partial
from itertools import chain

import numpy as np

import boxloss

from . import sweep_interfaces
from .harness import burst, duration, table
from .scenes import jittered, scattered

SLOW = 3  # times the plain call
SIZES = (10, 3000, 700_000)


def _calls(n):
    """Functions of two box arrays, their ids and the options."""
    side, scores = min(n, 1300), np.random.default_rng(7).random(n, np.float32)

    def both(ids):
        return {"groups1": ids, "groups2": ids}

    return {
        "pairwise": lambda a, b, ids, o: boxloss.pairwise(a[:side], b[:side], **o),
        "aligned": lambda a, b, ids, o: boxloss.aligned(a, b, **o),
        "box_loss": lambda a, b, ids, o: boxloss.box_loss(a, b, "ciou", grad=True, **o),
        "overlaps": lambda a, b, ids, o: boxloss.overlaps(a, b, **o),
        "top_k": lambda a, b, ids, o: boxloss.top_k(a, b, k=2, **o),
        "nms": lambda a, b, ids, o: boxloss.nms(a, scores, **o),
        "grouped": lambda a, b, ids, o: boxloss.grouped(a, b, **both(ids), **o),
        "iter_overlaps by id": lambda a, b, ids, o: list(
            boxloss.iter_overlaps(a, b, **both(ids), **o)
        ),
        "match by id": lambda a, b, ids, o: boxloss.match(a, b, scores=scores, **both(ids), **o),
        "nms by id": lambda a, b, ids, o: boxloss.nms(a, scores, groups=ids, **o),
    }


def _variants(a, b, ids):
    def boxes(change, **options):
        return change(a), change(b), ids, options

    return {
        "float64": boxes(np.float64),
        "int32": boxes(np.int32),
        "xywh": boxes(partial(boxloss.convert, in_fmt="xyxy", out_fmt="xywh"), fmt="xywh"),
        'invalid="reorder"': boxes(np.asarray, invalid="reorder"),
        "strided": boxes(lambda x: np.hstack([x, x[:, :2]])[:, :4]),
        "Fortran order": boxes(np.asfortranarray),
        "lists": boxes(np.ndarray.tolist),
        "Numba": boxes(np.asarray, engine="numba"),
        "shuffled ids": (a, b, np.random.default_rng(3).permutation(ids), {}),
        "sparse ids": (a, b, ids * 10**9, {}),
        "string ids": (a, b, np.char.add("image", ids.astype("U7")), {}),
        "a tuple of ids": (a, b, (ids // 5, ids % 5), {}),
    }


def _neighbours():
    """Pairs of a call and its plain neighbour that the grid above does not cover."""
    many, rng = scattered(1_000_000, 11), np.random.default_rng(5)
    others, close = scattered(1_000_000, 12), jittered(many, 13)
    aligned = partial(boxloss.aligned, many, close)
    for n, m in ((1, 10**6), (10**6, 1), (10**6, 3), (3, 10**6)):
        for function in (boxloss.pairwise, boxloss.overlaps, boxloss.top_k):
            yield (
                function.__name__,
                f"{n:,} x {m:,}, against `aligned` on 1M",
                partial(function, many[:n], close[:m]),
                aligned,
            )
    for name in ("giou", "ciou", "nwd"):
        yield (
            "top_k",
            f"{name} against iou, 1M",
            *(partial(boxloss.top_k, many, others, m) for m in (name, "iou")),
        )
    greedy = partial(boxloss.match, many, close)
    yield "match", "optimal against greedy, 1M", partial(greedy, method="optimal"), greedy
    huge = scattered(10**7, 14)
    yield (
        "convert",
        "10M, against a copy",
        partial(boxloss.convert, huge, "xyxy", "cxcywh"),
        huge.copy,
    )
    loss = partial(boxloss.box_loss, many, close, grad=True)
    yield (
        "box_loss",
        "weighted mean, 1M",
        partial(loss, weights=rng.random(10**6), reduction="mean"),
        loss,
    )
    for name in ("siou", "log_iou", "focal_l1"):
        yield "box_loss", f"{name} against ciou, 1M", partial(loss, name), partial(loss, "ciou")
    logits, labels = rng.normal(0, 3, (70_000, 91)).astype("f"), rng.integers(0, 91, 70_000)
    focal, targets = boxloss.binary_focal_loss, (logits > 3).astype("f")
    plain = partial(focal, logits, targets)
    yield "binary_focal_loss", "gamma=1.5", partial(plain, gamma=1.5), plain
    yield "binary_focal_loss", "boolean targets", partial(focal, logits, logits > 3), plain
    plain = partial(boxloss.cross_entropy, logits, labels)
    yield (
        "cross_entropy",
        "logits beyond ±35",
        partial(boxloss.cross_entropy, logits * 30, labels),
        plain,
    )
    yield (
        "cross_entropy",
        "Fortran order",
        partial(boxloss.cross_entropy, np.asfortranarray(logits), labels),
        plain,
    )


def _measurements():
    def seconds(call):
        call()
        return burst(call, 0.03, pause=0)

    for n in SIZES:
        a, ids = scattered(n, n), np.arange(n) // 13
        plain = a, jittered(a, 1), ids, {}
        variants = _variants(*plain[:3])
        for name, call in _calls(n).items():
            base = seconds(partial(call, *plain))
            for variant, inputs in variants.items():
                if ("ids" not in variant or name.endswith(("id", "grouped"))) and (
                    variant != "lists" or n < 10**4
                ):
                    yield name, f"{variant}, {n:,} boxes", seconds(partial(call, *inputs)), base
    for name, variant, call, plain in chain(_neighbours(), sweep_interfaces.cases()):
        yield name, variant, seconds(call), seconds(plain)


def run():
    measured = sorted(_measurements(), key=lambda row: row[3] / row[2])
    slow = [
        (*row[:2], duration(row[2]), f"{row[2] / row[3]:.1f}")
        for row in measured
        if row[2] > SLOW * row[3]
    ]
    count = f"Of {len(measured)} cases, these {len(slow)} are over {SLOW} times slower.\n\n"
    return count + table(("Function", "Case", "Time", "Over its neighbour"), slow)
