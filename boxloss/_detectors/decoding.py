"""From a head's outputs to each picture's detections."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._arrays.matrices import convert
from .._arrays.suppression import nms
from .._files.builder import as_corners
from .._machine import default_threads, in_threads
from .._onnx_ops.head_values import best_scores, check_activation, class_probabilities
from .._onnx_ops.heads import Head
from .._types import Array, Indices

_Rows = tuple[Indices, Indices]  # pictures, and rows of each
_BYTES_PER_THREAD = 1 << 23  # reading fewer takes little longer than starting one


class Detections(NamedTuple):
    """The best first. Corners, two or four to a box, are in the model's own units."""

    corners: Array
    scores: Array
    labels: Indices


class Decoding(NamedTuple):
    head: Head
    min_score: float
    nms_iou: float
    max_detections: int

    def decode(self, outputs: Mapping[str, Array]) -> Iterator[Detections]:
        """Raises `ValueError` at the picture that has a bad number."""
        batch = self.head.arrays(outputs)
        check_activation(self.head, batch)
        count, size = len(batch["boxes"]), sum(own.nbytes for own in batch.values())

        def detections(share: slice) -> list[Detections]:
            return self._detections({name: own[share] for name, own in batch.items()})

        threads = max(1, min(default_threads(), count, size // _BYTES_PER_THREAD))
        shares = [slice(count * k // threads, count * (k + 1) // threads) for k in range(threads)]
        try:
            yield from chain.from_iterable(in_threads(detections, shares))
        except ValueError:  # again, one picture at a time, to raise at the right one
            for picture in range(count):
                yield from detections(slice(picture, picture + 1))

    def _candidates(self, batch: Mapping[str, Array], best: Array) -> tuple[_Rows, Array, Indices]:
        """The rows that pass, with their scores and classes."""
        layout = self.head.layout
        if layout.activation == "sigmoid":  # a query may stand for several classes
            scores = class_probabilities(self.head, batch)
            pictures, queries, labels = np.nonzero(scores > self.min_score)
            return (pictures, queries), scores[pictures, queries, labels], labels
        rows = np.divmod(np.flatnonzero(best > self.min_score), best.shape[1])
        if layout.scores == "classes":
            passed = {"class_scores": batch["class_scores"][rows]}
            return rows, best[rows], class_probabilities(self.head, passed).argmax(axis=-1)
        numbers = batch["labels"][rows][:, 0] if layout.scores else np.zeros(len(rows[0]))
        return rows, best[rows], numbers.astype(np.intp)

    def _detections(self, batch: Mapping[str, Array]) -> list[Detections]:
        """All pictures go through each step together: a step's call costs more than its work."""
        head, best = self.head, best_scores(self.head, batch)
        rows, scores, labels = self._candidates(batch, best)
        pictures, given = rows[0], batch["boxes"][rows]
        corners = as_corners(list(given.T), head.fmt)
        boxes, fmt, metric = corners, "xyxy", "iou"
        if head.rotated:  # Ultralytics suppresses these by ProbIoU
            boxes, fmt, metric = np.hstack([given, batch["angles"][rows]]), "cxcywh_rad", "probiou"
        if np.isnan(best).any() or not np.isfinite(boxes).all():
            raise ValueError("the model gives NaN or infinity")
        if not 0 <= best.min(initial=0) <= best.max(initial=0) <= 1.001:
            raise ValueError(
                f"the model's scores run from {best.min():g} to {best.max():g}, so its head "
                f"is not {head.layout_name}, or has channels after its classes"
            )
        if head.layout.needs_nms:
            options: Any = {"groups": (pictures, labels), "fmt": fmt, "invalid": "empty"}
            kept = nms(boxes.astype(np.float32), scores, self.nms_iou, metric, **options)
        else:
            kept = np.argsort(-scores, kind="stable")

        found = []
        for picture in range(len(best)):
            own = kept[pictures[kept] == picture][: self.max_detections or None]
            shapes = (
                convert(boxes[own], fmt, "quad", invalid="empty") if head.rotated else corners[own]
            )
            found.append(Detections(shapes, scores[own], labels[own]))
        return found
