"""The sweep's cases beyond upright NumPy boxes. Each is (function, case, call, plain neighbour)."""

import contextlib
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import boxloss
import boxloss.torch as bt
from boxloss._cli.main import main
from boxloss._demo import make_dataset
from boxloss.onnx import Detector, Scorer, build_loss, build_metric
from tests.stand_ins import red_finder

from .scenes import coco_documents, detections, image_boxes, jittered, scattered

DEG = "cxcywh_deg"


def _grid(calls, plain, variants, note):
    for name, call in calls.items():
        for variant, inputs in variants.items():
            yield name, f"{variant}, {note}", partial(call, *inputs), partial(call, *plain)


def _rotated(n):
    rng, side = np.random.default_rng(n), min(n, 900)
    scores, angles = rng.random(n), rng.uniform(-90, 90, (n, 1))
    upright = scattered(n, n)
    a, b = (
        np.float32(np.hstack([boxloss.convert(own, "xyxy", "cxcywh"), angles]))
        for own in (upright, jittered(upright, 1))
    )
    calls = {
        "pairwise": lambda a, b, fmt: boxloss.pairwise(a[:side], b[:side], fmt=fmt),
        "box_loss": lambda a, b, fmt: boxloss.box_loss(a, b, grad=True, fmt=fmt),
        "overlaps": lambda a, b, fmt: boxloss.overlaps(a, b, fmt=fmt),
        "top_k": lambda a, b, fmt: boxloss.top_k(a, b, fmt=fmt),
        "match": lambda a, b, fmt: boxloss.match(a, b, scores=scores, fmt=fmt),
        "nms": lambda a, b, fmt: boxloss.nms(a, scores, fmt=fmt),
        "merge": lambda a, b, fmt: boxloss.merge(a, scores, fmt=fmt),
    }
    variants = {
        fmt: (*(boxloss.convert(own, DEG, fmt) for own in (a, b)), fmt)
        for fmt in ("cxcywh_rad", "cxcywh_deg_ccw", "quad")
    }
    variants["float64"] = np.float64(a), np.float64(b), DEG
    yield from _grid(calls, (a, b, DEG), variants, f"{n:,} rotated boxes")
    loss = partial(boxloss.box_loss, a, b, grad=True, fmt=DEG)
    for name in ("giou", "probiou", "kfiou", "gwd", "kld"):
        yield "box_loss", f"{name} against iou, {n:,} rotated boxes", partial(loss, name), loss


def _merging(n):
    boxes, scores = detections(n, n)
    nms, ids = partial(boxloss.nms, boxes, scores), np.arange(n) // 100
    merge = partial(boxloss.merge, boxes, scores)
    calls = {
        "soft_nms": partial(boxloss.soft_nms, boxes, scores),
        "merge": merge,
        'merge, "enclose"': partial(merge, method="enclose"),
        'merge, "enclose" by source': partial(merge, method="enclose", sources=np.arange(n) % 4),
    }
    for name, call in calls.items():
        yield name, f"against `nms`, {n:,} boxes", call, nms
        yield name, f"by id, {n:,} boxes", partial(call, groups=ids), call


def _assignment():
    costs = np.random.default_rng(0).random((16, 300, 40), np.float32)
    plain, mask = partial(boxloss.assign, costs), np.arange(40) < np.arange(20, 36)[:, None]
    yield "assign", "masked columns", partial(plain, mask=mask), plain
    yield "assign", "masked pairs", partial(plain, mask=costs < 0.9), plain
    yield "assign", "a tensor", partial(boxloss.assign, torch.from_numpy(costs)), plain


def _training(n):
    target, side = torch.from_numpy(image_boxes(n, 1)), min(n, 900)
    pred = torch.from_numpy(jittered(target.numpy(), 2))

    def step(function):
        def run(a, b, options):
            result = function(a.requires_grad_(), b, **options)
            return torch.autograd.grad(result, a, torch.ones(()).expand_as(result))

        return run

    calls = {
        "torch.box_loss": step(partial(bt.box_loss, loss="ciou", reduction="mean")),
        "torch.aligned": step(bt.aligned),
        "torch.pairwise": step(lambda a, b, **o: bt.pairwise(a[:side], b[:side], "giou", **o)),
        "torch.best_match": step(lambda a, b, **o: bt.best_match(a, b[:40], **o).values),
    }
    centred = (torch.from_numpy(boxloss.convert(x, "xyxy", "cxcywh")) for x in (pred, target))
    variants = {
        "cxcywh": (*centred, {"fmt": "cxcywh"}),
        "bfloat16": (pred.bfloat16(), target, {}),
        "float16": (pred.half(), target, {}),
        "float64": (pred.double(), target.double(), {}),
        "transposed": (pred.T.contiguous().T, target, {}),
        "an inverted box": (torch.cat([pred[:-1], pred[-1:].flip(1) * -1]), target, {}),
        "a NaN": (torch.cat([pred[:1] * torch.nan, pred[1:]]), target, {}),
    }
    yield from _grid(calls, (pred, target, {}), variants, f"{n:,} boxes, a step")


def _graphs():
    a, b = image_boxes(700, 1), image_boxes(700, 2)
    for mode in ("pairwise", "best_match"):
        plain = partial(Scorer(build_metric("iou", mode=mode), "cpu").run, boxes1=a, boxes2=b)
        for case, options in {"xywh": {"fmt": "xywh"}, "float64": {"dtype": "float64"}}.items():
            scorer = Scorer(build_metric("iou", mode=mode, **options), "cpu")
            yield f"Scorer, {mode}", case, partial(scorer.run, boxes1=a, boxes2=b), plain
    pairs = {"pred": image_boxes(10**5, 1), "target": image_boxes(10**5, 2)}
    plain, with_gradient = (Scorer(build_loss("ciou", grad=own), "cpu") for own in (False, True))
    yield (
        "Scorer, loss",
        "a gradient",
        partial(with_gradient.run, **pairs),
        partial(plain.run, **pairs),
    )


def _pictures(folder):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    picture, calls = Image.fromarray(noise).resize((640, 480)), {}
    for mode, suffix in (("RGB", "jpg"), ("L", "jpg"), ("RGB", "png"), ("RGBA", "png")):
        (own := folder / f"{mode}-{suffix}").mkdir()
        for number in range(24):
            picture.convert(mode).save(own / f"{number}.{suffix}")
        calls[f"{mode} {suffix}"] = partial(Detector(red_finder(), "cpu").predict, own)
    plain = calls.pop("RGB jpg")
    for case, call in calls.items():
        yield "Detector", f"{case}, against RGB jpg", call, plain


def _command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(list(map(str, arguments))) == 0


def _analyses(folder, n):
    document, results = coco_documents(*make_dataset(n, n // 16))
    truth, pred = folder / f"truth{n}.json", folder / f"pred{n}.json"
    truth.write_text(json.dumps(document))
    pred.write_text(json.dumps(results))
    table, note = boxloss.read_boxes(pred), f"{n:,} detections"
    sources = {"a COCO list": results, "pandas": table.to_pandas(), "Arrow": table.to_arrow()}
    for suffix in ("parquet", "csv"):
        boxloss.write_boxes(table, path := pred.with_suffix(f".{suffix}"))
        sources[suffix] = path

    def summary(function, *arguments, **options):
        return partial(lambda: function(*arguments, **options).summary)

    plain = summary(boxloss.score, truth, pred)
    for case, source in sources.items():
        yield "score", f"from {case}, {note}", summary(boxloss.score, truth, source), plain
    for option, value in (("protocol", "voc"), ("metric", "giou"), ("metric", "nwd")):
        call = summary(boxloss.score, truth, pred, **{option: value})
        yield "score", f"{value}, {note}", call, plain
    calls = {
        "compare": summary(boxloss.compare, pred, pred),
        "compare, with a truth": summary(boxloss.compare, pred, pred, truth=truth),
        "audit": summary(boxloss.audit, truth, pred),
        "duplicates": summary(boxloss.duplicates, pred),
        "boxloss score": partial(_command, "score", truth, pred),
        "boxloss score --report": partial(
            _command, "score", truth, pred, "--report", folder / "r.html"
        ),
        "boxloss merge": partial(_command, "merge", pred, pred, "-o", folder / "merged.parquet"),
        "boxloss convert, to CSV": partial(_command, "convert", pred, "-o", folder / "out.csv"),
        "boxloss convert, to JSON": partial(_command, "convert", pred, "-o", folder / "out.json"),
    }
    for name, call in calls.items():
        yield name, f"against `score`, {note}", call, plain


def cases():
    for n in (30, 200_000):
        yield from _rotated(n)
        yield from _merging(n)
        yield from _training(n)
    yield from _assignment()
    yield from _graphs()
    with tempfile.TemporaryDirectory() as folder:
        yield from _pictures(Path(folder))
        for n in (2000, 400_000):
            yield from _analyses(Path(folder), n)
