"""boxloss.torch against the same formulas written branch-free in PyTorch, eager and compiled."""

from functools import partial

import numpy as np
import torch
import torchvision.ops
from torch.nn import functional

import boxloss.torch as bt

from . import rivals
from .harness import close, duration, race, table
from .scenes import image_boxes, jittered

HEADER = ("Case", "boxloss.torch", "Eager", "Ratio", "Compiled", "Ratio")


def _step(function, inputs, backward):
    result = function(*inputs)
    if backward:
        result = result.detach(), torch.autograd.grad(result, inputs[0])[0]
    if inputs[0].is_cuda:
        torch.cuda.synchronize()
    return result


def _row(case, ours, theirs, *inputs):
    """If the first input needs a gradient, a step is a forward and a backward pass."""
    torch.compiler.reset()
    forms = {"ours": ours, "eager": theirs, "compiled": rivals.compiled(theirs)}
    steps = {
        name: partial(_step, form, inputs, inputs[0].requires_grad) for name, form in forms.items()
    }
    results = []
    for step in steps.values():
        found = step()
        found = found if isinstance(found, tuple) else (found,)
        # A mean's gradients are tiny, and would pass any absolute tolerance.
        results.append(tuple((x / x.abs().max()).cpu().numpy() for x in found))
    assert all(close(results[0], other) for other in results[1:]), case
    del results
    own, *others = race(steps).values()
    return case, duration(own), *(x for t in others for x in (duration(t), f"{t / own:.1f}x"))


def rows(device, pair_counts):
    def put(array, grad=False):
        return torch.from_numpy(array).to(device).requires_grad_(grad)

    for count in pair_counts:
        target = image_boxes(count, 1)
        yield _row(
            f"CIoU loss, {count:,} pairs, a step",
            partial(bt.box_loss, loss="ciou", reduction="mean"),
            lambda a, b: (1 - rivals.ciou(a, b)).mean(),
            put(jittered(target, 2, 0.3), True),
            put(target),
        )
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(-2, 2, (100_000, 80)).astype("f"), rng.integers(0, 80, 100_000)
    yield _row(
        "Focal loss, 100,000 x 80, a step",
        partial(bt.binary_focal_loss, reduction="mean"),
        partial(torchvision.ops.sigmoid_focal_loss, reduction="mean"),
        put(logits, True),
        put(np.eye(80, dtype="f")[labels]),
    )
    ours = partial(bt.cross_entropy, reduction="mean")
    case = "Cross entropy, 100,000 x 80, a step"
    yield _row(case, ours, functional.cross_entropy, put(logits, True), put(labels))
    for grad in (False, True):
        reduce = torch.mean if grad else lambda x: x
        yield _row(
            "GIoU matrices, 8 x 900 x 100" + ", a step" * grad,
            lambda a, b, reduce=reduce: reduce(bt.pairwise(a, b, "giou")),
            lambda a, b, reduce=reduce: reduce(rivals.giou(a[:, :, None], b[:, None])),
            put(image_boxes(7200, 3).reshape(8, 900, 4), grad),
            rivals.by_column(put(image_boxes(800, 4).reshape(8, 100, 4))),
        )
    yield _row(
        "Best match, 20,000 anchors, 8 x 50 targets",
        lambda a, b: bt.best_match(a, b).values,
        lambda a, b: rivals.iou(a[:, None], b[:, None]).max(-1).values,
        put(image_boxes(20_000, 5)),
        rivals.by_column(put(image_boxes(400, 6).reshape(8, 50, 4))),
    )


def run():
    return table(HEADER, rows("cpu", (1000, 2_000_000)))
