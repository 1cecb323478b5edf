"""Against the code that a skilled user would write, which beats every library."""

from functools import partial

import numpy as np
import torch

import boxloss

from . import rivals
from .harness import Peer, compare, table
from .scenes import image_boxes, jittered

FUSED = "fused PyTorch"


def _matrix(name, count):
    torch.compiler.reset()
    a, b = image_boxes(count, 1), image_boxes(count, 2)
    fused = rivals.compiled(lambda a, b: rivals.FORMULAS[name](a[:, None], b))
    peers = {
        FUSED: Peer(partial(fused, torch.from_numpy(a), rivals.by_column(torch.from_numpy(b))))
    }
    if name == "iou":
        peers["a Numba loop"] = Peer(partial(rivals.numba_iou, a, b))
    ours = partial(boxloss.pairwise, a, b, name)
    return [compare(f"{name} {count} x {count}", ours, {own: peers[own]}) for own in peers]


def _loss(name, grad):
    torch.compiler.reset()
    target = image_boxes(2_000_000, 1)
    pred = jittered(target, 2, 0.3)
    leaf, other = torch.from_numpy(pred).requires_grad_(grad), torch.from_numpy(target)
    fused, seed = (
        rivals.compiled(lambda a, b: 1 - rivals.FORMULAS[name](a, b)),
        torch.ones(len(pred)),
    )

    def with_gradient():
        loss = fused(leaf, other)
        return loss.detach(), torch.autograd.grad(loss, leaf, seed)[0]

    peer = Peer(with_gradient, tuple) if grad else Peer(partial(fused, leaf, other))
    case = f"{name} loss, 2,000,000 pairs{', with gradient' * grad}"
    return compare(case, partial(boxloss.box_loss, pred, target, name, grad=grad), {FUSED: peer})


def _fusion(images=500, objects=20, models=3):
    from ensemble_boxes import weighted_boxes_fusion

    count, rng = images * objects, np.random.default_rng(0)
    truth = image_boxes(count, 1, np.float64)
    boxes = np.stack([jittered(truth, seed, 0.05) for seed in range(models)]) / 2000 + 0.2
    scores, labels = rng.random((models, count)), np.tile(rng.integers(0, 3, count), (models, 1))
    parts = [
        [own[:, at : at + objects] for own in (boxes, scores, labels)]
        for at in range(0, count, objects)
    ]
    groups = np.tile(np.arange(count) // objects, models), labels.ravel()
    sources = np.arange(models).repeat(count)

    def in_order(boxes, scores):
        return np.sort(np.column_stack([boxes, scores]), axis=0)

    peer = Peer(
        lambda: [weighted_boxes_fusion(*part) for part in parts],
        lambda found: in_order(*map(np.concatenate, list(zip(*found, strict=True))[:2])),
    )
    return compare(
        f"merge, {models} models on {images} images",
        partial(
            boxloss.merge, boxes.reshape(-1, 4), scores.ravel(), groups=groups, sources=sources
        ),
        {"ensemble-boxes": peer},
        agree=lambda ours, theirs: np.allclose(in_order(*ours[:2]), theirs, atol=1e-6),
        rounds=3,
    )


def _rows():
    yield from _matrix("iou", 1000)
    yield from _matrix("ciou", 1000)
    yield _loss("giou", False)
    yield _loss("ciou", True)
    yield _fusion()


def run():
    return table(("Case", "boxloss", "Rival", "Its time", "Ratio"), _rows())
