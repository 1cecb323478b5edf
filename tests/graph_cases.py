"""Every kind of ONNX graph, with inputs and what the CPU engine makes of them.

The tests, the CUDA placement check and the GPU benchmark all go through this list.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import boxloss
from boxloss import ops
from boxloss.onnx import build_loss, build_metric

from . import oracle
from .helpers import FORMATS, mixed_boxes, mixed_pairs, named

OWN_METRICS = {
    "own": boxloss.formula(
        lambda a, b: ops.iou(a, b) * ops.atan2(a.x1 - b.x1, b.y1 - a.y1) / 4, disjoint="zero"
    ),
    "own_one_sided": boxloss.formula(lambda a, b: a.width / 128),
}


class GraphCase(NamedTuple):
    build: Callable
    inputs: dict
    expected: Callable  # gives a dict of outputs

    def check(self, outputs):
        expected = self.expected()
        assert list(outputs) == list(expected)
        for name, wanted in expected.items():
            tolerance = 1e-12 if wanted.dtype == np.float64 else 3e-6
            assert outputs[name].dtype == wanted.dtype
            assert outputs[name].shape == wanted.shape
            assert_allclose(
                outputs[name], wanted, rtol=tolerance * (9 if name == "grad" else 1), atol=tolerance
            )


def _metric_case(metric, mode, dtype, batched=False, **options):
    a, b = mixed_pairs(dtype) if mode == "aligned" else (mixed_boxes(n, n, dtype) for n in (12, 33))
    a, b = (oracle.stored_as(options.get("fmt", "xyxy"), boxes) for boxes in (a, b))
    if "invalid" in options:
        a[::3] = a[::3, [2, 1, 0, 3]]

    def plain(a, b):
        if mode != "best_match":
            return {"values": getattr(boxloss, mode)(a, b, metric, **options)}
        indices, values = boxloss.top_k(a, b, metric, **options)
        return {"values": values[:, 0], "indices": indices[:, 0]}

    build = partial(build_metric, metric, mode=mode, dtype=dtype, batched=batched, **options)
    if not batched:
        return GraphCase(build, {"boxes1": a, "boxes2": b}, partial(plain, a, b))

    counts = [
        (len(a), len(b)),
        (5, 5 if mode == "aligned" else 9),
        (0 if mode == "aligned" else 4, 0),
    ]
    masks = [np.arange(len(x)) < np.array(counts)[:, k, None] for k, x in enumerate((a, b))]

    def padded():
        empty = {
            "values": metric.definition.lower_bound if mode == "best_match" else 0,
            "indices": -1,
        }
        outputs = {k: np.full((3, *v.shape), empty[k], v.dtype) for k, v in plain(a, b).items()}
        for image, (n, m) in enumerate(counts):
            for name, values in plain(a[:n], b[:m]).items():
                outputs[name][image, *map(slice, values.shape)] = values
        return outputs

    first, second = (
        np.where(mask[..., None], x, np.nan) for mask, x in zip(masks, (a, b), strict=True)
    )
    inputs = {"boxes1": first, "boxes2": second, "mask1": masks[0], "mask2": masks[1]}
    return GraphCase(build, inputs, padded)


def _loss_case(loss, function, pred, target, weighted=False, batched=False, **options):
    inputs = {"pred": pred, "target": target}
    if weighted:
        shape = target.shape[:-1] if target.shape[-1] == 4 else target.shape
        inputs["weights"] = (np.arange(np.prod(shape)).reshape(shape) % 3 / 2).astype(pred.dtype)
        inputs["pred"] = pred.copy()
        inputs["pred"][inputs["weights"] == 0] = np.nan
    if batched:
        inputs = {name: x.reshape(7, -1, *x.shape[1:]) for name, x in inputs.items()}

    def expected():
        result = function(
            inputs["pred"], inputs["target"], weights=inputs.get("weights"), **options
        )
        return (
            dict(zip(("loss", "grad"), result, strict=True))
            if options.get("grad")
            else {"loss": result}
        )

    build = partial(
        build_loss, loss, weighted=weighted, batched=batched, dtype=pred.dtype, **options
    )
    return GraphCase(build, inputs, expected)


def _box_loss_case(loss, dtype, **options):
    pred, target = (oracle.stored_as(options.get("fmt", "xyxy"), x) for x in mixed_pairs(dtype))
    return _loss_case(loss, partial(boxloss.box_loss, loss=loss), pred, target, **options)


def _classification_case(name, dtype, **options):
    rng, binary = np.random.default_rng(0), name not in ("cross_entropy", "focal_loss")
    pred = rng.normal(0, 3, (35, 6))
    pred[:3, :3] = [[20, -20, 0], [90, -100, 0], [0, 0, 0]]
    if not options.get("from_logits", True):
        pred = expit(pred.clip(-6, 6)) if binary else softmax(pred.clip(-6, 6), axis=1)
    target = rng.choice([0, 1, 0.25], (35, 6)).astype(dtype) if binary else rng.integers(0, 6, 35)
    return _loss_case(name, getattr(boxloss, name), pred.astype(dtype), target, **options)


def _cases():
    modes, reductions = ("pairwise", "aligned", "best_match"), ("none", "sum", "mean")
    metrics = {name: named(name) for name in oracle.METRICS} | OWN_METRICS
    losses = {name: named(name) for name in oracle.LOSSES} | OWN_METRICS
    losses["other_gamma"] = named("focal_eiou", gamma=1.3)
    for dtype in ("float32", "float64"):
        for (name, metric), mode in product(metrics.items(), modes):
            yield f"{name}-{mode}-{dtype}", _metric_case(metric, mode, dtype)
        for name, mode in product(("iou", "ciou"), modes):
            yield f"{name}-{mode}-batched-{dtype}", _metric_case(metrics[name], mode, dtype, True)
        for name, loss in losses.items():
            yield f"{name}-loss-{dtype}", _box_loss_case(loss, dtype, grad=True)
        for reduction, extra in product((*reductions, "normalized"), (False, True)):
            options = {"reduction": reduction, "weighted": extra, "batched": extra, "grad": True}
            yield (
                f"focal_eiou-{reduction}{'-weighted' * extra}-{dtype}",
                _box_loss_case("focal_eiou", dtype, **options),
            )
        for name, own in {
            "binary_cross_entropy": {"alpha": 0.3},
            "binary_focal_loss": {"alpha": None, "gamma": 0.5},
            "squared_error": {},
            "cross_entropy": {"ignore_index": 2},
            "focal_loss": {"gamma": 1.5, "class_weights": [1, 2, 0, 1, 0.5, 3], "ignore_index": 1},
        }.items():
            yield f"{name}-{dtype}", _classification_case(name, dtype, grad=True)
            yield (
                f"{name}-probabilities-{dtype}",
                _classification_case(name, dtype, grad=True, from_logits=False),
            )
            options = {"reduction": "mean", "weighted": True, "batched": True, "grad": True, **own}
            yield f"{name}-weighted-{dtype}", _classification_case(name, dtype, **options)
    for fmt, invalid in product(FORMATS, ("empty", "reorder")):
        yield (
            f"eiou-{fmt}-{invalid}",
            _metric_case("eiou", "pairwise", "float64", fmt=fmt, invalid=invalid),
        )
    for fmt in (*FORMATS, "ltrb"):
        yield f"ciou-loss-{fmt}", _box_loss_case("ciou", "float64", fmt=fmt, grad=True)
    yield "giou-pairwise-float16", _metric_case("giou", "pairwise", "float16")
    yield "giou-loss-float16", _box_loss_case("giou", "float16", weighted=True, reduction="mean")


GRAPH_CASES = dict(_cases())


def detector(opset=18, shape=("batch", "n", 4), dtype=np.float32, name="boxes"):
    """A stand-in model whose output is its input plus a stored zero."""
    from onnx import helper, numpy_helper

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    source, output = (helper.make_tensor_value_info(x, kind, shape) for x in ("raw", name))
    zero = numpy_helper.from_array(np.zeros(1, dtype), "boxloss/constant/0")
    node = helper.make_node("Add", ["raw", zero.name], [name], "add")
    graph = helper.make_graph([node], "detector", [source], [output], [zero])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
