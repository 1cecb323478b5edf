"""From a head's outputs to each picture's detections."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays.matrices import convert
from .._arrays.suppression import nms
from .._files.builder import as_corners
from .._onnx_ops.head_values import best_scores, check_activation, class_probabilities
from .._onnx_ops.heads import Head
from .._types import Array, Indices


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

    def _candidates(
        self, parts: Mapping[str, Array], best: Array
    ) -> tuple[Indices, Array, Indices]:
        """The rows of one picture that pass, with their scores and classes."""
        layout = self.head.layout
        if layout.activation == "sigmoid":  # a query may stand for several classes
            scores = class_probabilities(self.head, parts)
            rows, labels = np.nonzero(scores > self.min_score)
            return rows, scores[rows, labels], labels
        rows = np.flatnonzero(best > self.min_score)
        if layout.scores == "classes":
            passed = {"class_scores": parts["class_scores"][rows]}
            return rows, best[rows], class_probabilities(self.head, passed).argmax(axis=-1)
        numbers = parts["labels"][rows, 0] if layout.scores else np.zeros(len(rows))
        return rows, best[rows], numbers.astype(np.intp)

    def decode(self, outputs: Mapping[str, Array]) -> Iterator[Detections]:
        """Raises `ValueError` at the picture that has a bad number."""
        head, batch = self.head, self.head.arrays(outputs)
        check_activation(head, batch)
        for image in range(len(batch["boxes"])):
            parts = {name: own[image] for name, own in batch.items()}
            best = best_scores(head, parts)
            rows, scores, labels = self._candidates(parts, best)
            corners = as_corners(list(parts["boxes"][rows].T), head.fmt)
            boxes, fmt, metric = corners, "xyxy", "iou"
            if head.rotated:  # Ultralytics suppresses these by ProbIoU
                boxes = np.hstack([parts["boxes"][rows], parts["angles"][rows]])
                fmt, metric = "cxcywh_rad", "probiou"
            if np.isnan(best).any() or not np.isfinite(boxes).all():
                raise ValueError("the model gives NaN or infinity")
            if not 0 <= best.min(initial=0) <= best.max(initial=0) <= 1.001:
                raise ValueError(
                    f"the model's scores run from {best.min():g} to {best.max():g}, so its head "
                    f"is not {head.layout_name}, or has channels after its classes"
                )
            if head.layout.needs_nms:
                options: Any = {"groups": labels, "fmt": fmt, "invalid": "empty"}
                kept = nms(boxes.astype(np.float32), scores, self.nms_iou, metric, **options)
            else:
                kept = np.argsort(-scores, kind="stable")
            kept = kept[: self.max_detections or None]
            corners = (
                convert(boxes[kept], fmt, "quad", invalid="empty")
                if head.rotated
                else corners[kept]
            )
            yield Detections(corners, scores[kept], labels[kept])
