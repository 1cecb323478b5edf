"""How well a reading fits the boxes: how many confident boxes of a sample find a partner."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.partners import top_k
from .._files.catalog import distinct
from .._native.sorting import best_first
from .._types import Array, Indices
from .outline import Outline, Sample

_RUNS, _RUN_LENGTH, _MOST_PROBES = 8, 32, 1000


class Fit(NamedTuple):
    first_labels: Indices  # the classes of each pair, as entries of its own source
    second_labels: Indices
    possible: int  # pairs, if every box had a partner

    @property
    def pairs(self) -> int:
        return len(self.first_labels)

    def agreeing(self, class_partners: Indices) -> int:
        return int(np.count_nonzero(class_partners[self.second_labels] == self.first_labels))


def sampled_images(outline: Outline, among: Array | bool = True) -> Array:
    """A few runs of images that have boxes. A cluster then reads only a few pieces."""
    candidates = np.flatnonzero((outline.boxes_by_image > 0) & among)
    if len(candidates) > _RUNS * _RUN_LENGTH:
        starts = np.linspace(0, len(candidates) - _RUN_LENGTH, _RUNS).astype(np.intp)
        candidates = candidates[(starts[:, None] + np.arange(_RUN_LENGTH)).ravel()]
    marked = np.zeros(outline.images.size, bool)
    marked[candidates] = True
    return marked


def most_confident(sample: Sample, first: Outline, images: int) -> Sample:
    """About as many boxes as the first source has on so many images. More would hit by chance."""
    usual = first.boxes / max(int(np.count_nonzero(first.boxes_by_image)), 1)
    order = best_first(sample.score)
    assert order is not None
    return sample.take(order[: min(max(math.ceil(usual * images), 8), _MOST_PROBES)])


def fit(targets: Sample, probes: Sample) -> Fit:
    """Both are in common units, and their images are the first source's entries, or -1."""
    best = top_k(
        probes.xyxy, targets.xyxy, groups1=probes.image, groups2=targets.image, invalid="empty"
    )
    hits = np.flatnonzero(best.values[:, 0] >= 0.5)
    # Probes come best first, so each target counts once, with its most confident one.
    codes, found = distinct(best.indices[hits, 0])
    first_hit = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return Fit(
        targets.label[found],
        probes.label[hits[first_hit]],
        min(len(probes.xyxy), len(targets.xyxy)),
    )


def far_better(other: int, stated: int, possible: int) -> bool:
    """Whether `other` explains nearly all that `stated` does not, or far more than chance."""
    gain = other - stated
    nearly_all = gain >= max(2, possible / 4) and other >= 0.8 * possible
    return nearly_all or (gain > 3 * math.sqrt(other + stated) and other >= 1.25 * stated)
