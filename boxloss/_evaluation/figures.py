"""COCO's twelve figures and their kin, from a ledger."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._types import Array
from .ledger import RECALL_CAPS, Ledger
from .matching import ERROR_TYPES, SETTINGS, SIZES, THRESHOLDS
from .protocols import Protocol

_SIZE_NAMES = list(SIZES)[1:]
FIGURES = (
    *("ap", "ap50", "ap75"),
    *(f"ap_{size}" for size in _SIZE_NAMES),
    *(f"ar{cap}" for cap in RECALL_CAPS),
    *(f"ar_{size}" for size in _SIZE_NAMES),
    "ar",  # with as many detections as the cap allows
)
FREQUENCIES = {"r": "ap_rare", "c": "ap_common", "f": "ap_frequent"}


def mean_of_known(values: Array) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


class ClassFigures(NamedTuple):
    """Each is an array by class, NaN where a class has no objects to find."""

    figures: Mapping[str, Array]
    ap50_lost: Mapping[str, Array]

    @classmethod
    def of(
        cls, ledger: Ledger, protocol: Protocol, sized: bool, threads: int | None
    ) -> "ClassFigures":
        precisions, recalls = ledger.precisions(ledger.ranking(threads), protocol, threads)
        shape = len(precisions), len(SIZES), len(THRESHOLDS)
        ap, ar = (
            values[:, :SETTINGS].reshape(shape).mean(axis=2) for values in (precisions, recalls)
        )
        if not sized:
            ap[:, 1:] = ar[:, 1:] = np.nan
        objects = np.where(ledger.objects[:, :1] > 0, ledger.objects[:, :1], np.nan)
        within = ledger.found_within / (objects * len(THRESHOLDS))
        ap50, ap75 = precisions[:, 0], precisions[:, 5]
        columns = (ap[:, 0], ap50, ap75, *ap.T[1:], *within.T, *ar.T[1:], ar[:, 0])
        # A class with nothing left once its misses are taken away has 0, as in TIDE.
        lost = np.nan_to_num(precisions[:, SETTINGS:]) - ap50[:, None]
        return cls(
            dict(zip(FIGURES, columns, strict=True)), dict(zip(ERROR_TYPES, lost.T, strict=True))
        )
