"""The regression experiment of the DIoU paper (Zheng et al. 2020). docs/losses.md describes it."""

import time
from functools import cache

import numpy as np

import boxloss

from .harness import duration, table

LOSSES = ("iou", "giou", "diou", "ciou", "eiou")
RATIOS = np.array([1 / 4, 1 / 3, 1 / 2, 1, 2, 3, 4])
AREAS = np.array([0.5, 0.67, 0.75, 1, 1.33, 1.5, 2])
RATES = [0.1] * 160 + [0.01] * 20 + [0.001] * 20
POINTS = 5000
OPTIONS = {"fmt": "cxcywh", "invalid": "reorder", "threads": 1}


@cache
def _points():
    radius, turn = np.random.default_rng(0).random((2, POINTS))
    offsets = 3 * np.sqrt(radius) * np.exp(2j * np.pi * turn)
    return 10 + offsets.real, 10 + offsets.imag


def _cases(x, y):
    """Anchors and targets as (cx, cy, w, h), with one row of 343 cases for each point."""
    area, ratio, wanted = (grid.ravel() for grid in np.meshgrid(AREAS, RATIOS, RATIOS))
    anchors = np.broadcast_arrays(
        x[:, None], y[:, None], np.sqrt(area * ratio), np.sqrt(area / ratio)
    )
    targets = np.broadcast_arrays(10 + 0 * anchors[0], 10, np.sqrt(wanted), 1 / np.sqrt(wanted))
    return np.stack(anchors, axis=-1), np.stack(targets, axis=-1)


def _descend(loss, x, y):
    boxes, targets = _cases(x, y)
    curve = [np.abs(boxes - targets).sum()]
    for rate in RATES:
        _, gradient = boxloss.box_loss(boxes, targets, loss, grad=True, **OPTIONS)
        gradient *= (rate * (2 - boxloss.aligned(boxes, targets, **OPTIONS)))[..., None]
        boxes -= gradient
        curve.append(np.abs(boxes - targets).sum())
    return np.array(curve), np.abs(boxes - targets).sum(axis=(1, 2))


@cache
def _simulate(loss):
    """The total error at each step, each point's final error, and the time taken."""
    start = time.perf_counter()
    # A few points at a time keep NumPy's share of each step in cache.
    runs = [
        _descend(loss, *part)
        for part in zip(*(np.split(axis, 250) for axis in _points()), strict=True)
    ]
    curves, finals = zip(*runs, strict=True)
    return sum(curves), np.concatenate(finals), time.perf_counter() - start


def run():
    def rows():
        for loss in LOSSES:
            curve, _, seconds = _simulate(loss)
            yield (
                loss,
                *(f"{curve[step] / 1e6:.3f}M" for step in (0, 50, 100, 200)),
                duration(seconds),
            )

    return table(
        ("Loss", "Error at the start", "Step 50", "Step 100", "Step 200", "Time, one thread"),
        rows(),
    )


def draw(docs):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplot_mosaic(
        [["curves"] * 5, list(LOSSES)],
        figsize=(11, 5.5),
        height_ratios=[3, 2],
        layout="constrained",
    )
    for loss in LOSSES:
        curve, final, _ = _simulate(loss)
        axes["curves"].plot(curve / 1e6, label=loss)
        dots = axes[loss].scatter(*_points(), c=final, s=4, norm="log", vmin=1, vmax=2000)
        axes[loss].set(title=loss, aspect="equal")
    axes["curves"].set(xlabel="Step", ylabel="Total error, millions", xlim=(0, 200), ylim=(0, None))
    axes["curves"].legend()
    figure.colorbar(dots, ax=axes[LOSSES[-1]], label="Final error by start")
    figure.savefig(docs / "convergence.png", dpi=80)
