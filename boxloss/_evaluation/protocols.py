"""Each dataset's own rule for what counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays.matching import match
from .._files.catalog import as_texts
from .._files.identity import pair_up
from .._join.pairing import Context, Pairing
from .._native.outcomes import Standing
from .._types import Array
from .._wording import check_choice

_MOT_DISTRACTORS = {2: "person on vehicle", 7: "static person", 8: "distractor", 12: "reflection"}
_MOT_CLASSES = 13


class Protocol(NamedTuple):
    name: str
    cap: int | None  # detections
    cap_by_class: bool = True  # for each image and class, or else for each image
    inclusive: bool = False  # a box covers the pixels of both its edges
    best_only: bool = False  # a prediction whose best object is taken is false
    all_points: bool = False  # AP is the whole area under the curve, not 101 samples
    ignores_negative_area: bool = False


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("coco", 100, ignores_negative_area=True),
        Protocol("voc", None, inclusive=True, best_only=True, all_points=True),
        Protocol("dota", None, best_only=True, all_points=True),
        Protocol("lvis", 300, cap_by_class=False),
        Protocol("mot", None),
    )
}


class BoxRoles(NamedTuple):
    """What each box is to the matcher."""

    crowd: Array  # true boxes that forgive by IoF
    difficult: Array  # and by IoU
    absent: Array | bool = False  # and not at all
    standings: Array = np.empty(0, np.uint8)  # of the predictions; empty if all are judged


AssignRoles = Callable[[Pairing], BoxRoles]


def choose_protocol(name: str, context: Context) -> Protocol:
    facts = context.facts[0]
    if check_choice("protocol", name, ("auto", *PROTOCOLS)) == "auto":
        name = facts.format if facts.format in PROTOCOLS else "coco"
        if context.fmt == "quad" and (name == "voc" or context.facts[1].format == "dota results"):
            name = "dota"
    if name == "lvis" and facts.federation is None:
        raise ValueError(
            f"{context.sources[0]} has no neg_category_ids, which the lvis protocol needs"
        )
    return PROTOCOLS[name]


def _as_flagged(pairing: Pairing) -> BoxRoles:
    truth = pairing.first
    return BoxRoles(truth.crowd, truth.ignore & ~truth.crowd)


def _as_pycocotools(pairing: Pairing) -> BoxRoles:
    """It overwrites `ignore` with `iscrowd`, so such a box must be found like any other."""
    truth = pairing.first
    return BoxRoles(truth.crowd & ~truth.ignore, truth.ignore & ~truth.crowd)


@dataclass(frozen=True)
class _Federated:
    """LVIS judges a class only on the images that were checked for it."""

    negative: Array  # pairs of an image and a class, each as one number
    not_exhaustive: Array
    classes: int

    @classmethod
    def of(cls, context: Context) -> "_Federated":
        truth, join = context.outlines[0], context.join
        assert truth.facts.federation is not None
        classes = len(join.labels.titles)

        def keys(pairs: Array) -> Array:
            ids, positions = np.unique(pairs[:, 1], return_inverse=True)
            entries = pair_up([(truth.labels.keys, ids)], truth.labels.size, len(ids)).of_second[
                positions
            ]
            found = entries >= 0
            return np.asarray(
                join.images.first[pairs[found, 0]] * classes + join.labels.first[entries[found]]
            )

        return cls(
            keys(truth.facts.federation.negative),
            keys(truth.facts.federation.not_exhaustive),
            classes,
        )

    def __call__(self, pairing: Pairing) -> BoxRoles:
        truth, pred = pairing.first, pairing.second
        # lvis-api loads only what has a positive area.
        absent = truth.areas() <= 0
        standings = np.zeros(pred.count, np.uint8)
        if pairing.by_class:
            keys = pred.image * self.classes + pred.label
            positive = (truth.image * self.classes + truth.label)[~absent]
            standings[np.isin(keys, self.not_exhaustive)] = Standing.FORGIVEN_IF_UNMATCHED
            standings[~np.isin(keys, np.concatenate([positive, self.negative]))] = Standing.LEFT_OUT
        standings[pred.box_areas() <= 0] = Standing.LEFT_OUT
        return _as_flagged(pairing)._replace(absent=absent, standings=standings)


@dataclass(frozen=True)
class _Distractors:
    """TrackEval's preprocessing: a prediction that is assigned to a distractor is left out."""

    is_distractor: Array  # by class
    is_tracked: Array

    @classmethod
    def of(cls, context: Context) -> "_Distractors":
        truth, join = context.outlines[0], context.join
        titles = as_texts(join.labels.titles)
        names = [title.lower().replace("_", " ") for title in titles]
        distractors = {*_MOT_DISTRACTORS.values(), *map(str, _MOT_DISTRACTORS)}
        numbers = {str(number) for number in range(1, _MOT_CLASSES + 1)}
        # With classes of its own, a dataset has no pedestrians to single out.
        standard = (
            truth.labels.names is None
            and not join.by_class
            and "1" in names
            and numbers.issuperset(titles[join.labels.first])
        )
        is_distractor = np.array([name in distractors for name in names], bool)
        if not standard and "pedestrian" not in names:
            is_distractor[:] = truth.labels.names is not None
        return cls(is_distractor, np.array([not standard or name == "1" for name in names], bool))

    def __call__(self, pairing: Pairing) -> BoxRoles:
        truth, pred = pairing.first, pairing.second
        absent = truth.ignore | ~self.is_tracked[truth.label]
        standings = np.zeros(pred.count, np.uint8)
        forgiving = absent & self.is_distractor[truth.label]
        if forgiving.any():
            near = np.flatnonzero(np.isin(pred.image, truth.image[forgiving]))
            found = match(
                pred.boxes[near],
                truth.boxes,
                method="optimal",
                threshold=0.5 - np.finfo(float).eps,
                groups1=pred.image[near],
                groups2=truth.image,
                fmt=truth.fmt,
                invalid="empty",
            )
            standings[near[found.rows[forgiving[found.cols]]]] = Standing.LEFT_OUT
        return BoxRoles(truth.crowd, np.zeros(truth.count, bool), absent, standings)


def role_assigner(protocol: Protocol, explicit: bool, context: Context) -> AssignRoles:
    if protocol.name == "lvis":
        return _Federated.of(context)
    if protocol.name == "mot":
        return _Distractors.of(context)
    is_coco_json = context.facts[0].format in ("coco", "lvis")
    return _as_pycocotools if explicit and protocol.name == "coco" and is_coco_json else _as_flagged
