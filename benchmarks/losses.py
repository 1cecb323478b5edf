"""Box and classification losses, in float32, against PyTorch eager and compiled."""

from functools import partial

import numpy as np
import torch
import torchvision.ops
from torch.nn import functional

import boxloss

from .harness import COMPARISON, Peer, compare, table
from .scenes import image_boxes, jittered

TORCHVISION = {
    "giou": torchvision.ops.generalized_box_iou_loss,
    "diou": torchvision.ops.distance_box_iou_loss,
    "ciou": torchvision.ops.complete_box_iou_loss,
}


def _torch_peers(function, first, second, grad):
    torch.compiler.reset()
    leaf, other = torch.from_numpy(first).requires_grad_(grad), torch.from_numpy(second)
    if not grad:
        forms = {"PyTorch": function, "PyTorch, compiled": torch.compile(function)}
        return {name: Peer(partial(form, leaf, other)) for name, form in forms.items()}

    seed = torch.ones_like(function(leaf, other))

    def with_gradient(form):
        loss = form(leaf, other)
        return loss.detach(), torch.autograd.grad(loss, leaf, seed)[0]

    forms = {"PyTorch": function, "PyTorch, compiled": torch.compile(function)}
    return {name: Peer(partial(with_gradient, form), tuple) for name, form in forms.items()}


def _rows():
    for count in (2_000_000, 100):
        target = image_boxes(count, 1)
        pred = jittered(target, 2, 0.3)
        for grad in (False, True):
            for name, function in TORCHVISION.items():
                case = f"{name} loss, {count:,} pairs{', with gradient' * grad}"
                ours = partial(boxloss.box_loss, pred, target, name, grad=grad)
                yield compare(case, ours, _torch_peers(function, pred, target, grad))
            for name in ("eiou", "focal_eiou") if count > 100 else ():
                case = f"{name} loss, {count:,} pairs{', with gradient' * grad}"
                own_ciou = {"our own ciou loss": Peer(ours, lambda _: None)}
                other = partial(boxloss.box_loss, pred, target, name, grad=grad)
                yield compare(case, other, own_ciou, agree=lambda *_: True)

    rng = np.random.default_rng(0)
    logits, labels = rng.normal(-2, 2, (100_000, 80)).astype("f"), rng.integers(0, 80, 100_000)
    one_hot = np.eye(80, dtype="f")[labels]
    for name, function, targets in (
        ("binary_focal_loss", torchvision.ops.sigmoid_focal_loss, one_hot),
        ("binary_cross_entropy", functional.binary_cross_entropy_with_logits, one_hot),
        ("cross_entropy", functional.cross_entropy, labels),
    ):
        for reduction, grad in (("none", False), ("mean", False), ("mean", True)):
            case = (
                f"{name}, 100,000 x 80{', mean' * (reduction == 'mean')}{', with gradient' * grad}"
            )
            ours = partial(getattr(boxloss, name), logits, targets, reduction=reduction, grad=grad)
            peer = partial(function, reduction=reduction)
            yield compare(case, ours, _torch_peers(peer, logits, targets, grad))


def run():
    return table(COMPARISON, _rows())
