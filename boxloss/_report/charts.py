"""The page's curves and confusion matrix, as numbers for the template to draw."""

from typing import NamedTuple

import numpy as np

from .._analysis.steps import Result
from .._files.catalog import distinct
from .._types import Array

_MOST_CONFUSED, _MOST_CURVES = 20, 30


class Line(NamedTuple):
    title: str
    style: str  # a class of the style sheet
    points: str


class Plot(NamedTuple):
    """From 0 to 100 on both axes."""

    title: str
    x_axis: tuple[str, str, str]  # its start, name and end
    lines: list[Line]
    marker: tuple[float, float] | None


class Matrix(NamedTuple):
    labels: list[str]  # the last column is "missed", and the last row "background"
    counts: list[list[int]]
    shades: list[list[float]]
    left_out: int


def _points(x: Array, y: Array) -> str:
    return " ".join(
        f"{100 * a:.1f},{100 - 100 * b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True)
    )


def plots(result: Result) -> list[Plot]:
    curve = result.charts["curve"]() if "curve" in result.charts else None
    if curve is None or not len(curve["score"]):
        return []
    summary = result.summary
    low, high = min(curve["score"].min(), 0), max(curve["score"].max(), 1)
    along = (curve["score"] - low) / (high - low)
    by_score = [
        Line(title, name, _points(along, curve[name]))
        for name, title in (("precision", "precision"), ("recall", "recall"), ("f1", "F1"))
    ]
    at_score = (
        (100 * (summary["min_score"] - low) / (high - low), 100 - 100 * (summary["f1"] or 0))
        if summary["min_score"]
        else None
    )

    curves = result.table("curves")
    weakest = result.table("classes", _MOST_CURVES)["label"].tolist()
    owns = ((label, curves["label"] == label) for label in weakest)
    by_recall = [
        Line(str(label), "faint", _points(curves["recall"][own], curves["precision"][own]))
        for label, own in owns
    ]
    by_recall.append(Line("all classes", "f1", _points(curve["recall"], curve["precision"])))
    at_recall = 100 * (summary["recall"] or 0), 100 - 100 * (summary["precision"] or 0)
    return [
        Plot("At each score threshold", (f"{low:g}", "score", f"{high:.3g}"), by_score, at_score),
        Plot("Precision by recall", ("0", "recall", "1"), by_recall, at_recall),
    ]


def confusion_matrix(result: Result) -> Matrix | None:
    """Of many classes, those with the most errors."""
    if "confusion" not in result.tables:
        return None
    table = result.table("confusion")
    cells = [*table["truth_label"].tolist(), *table["pred_label"].tolist()]
    codes, labels = distinct(np.array([None, *cells], object))
    (true, predicted), counts = np.split(codes[1:], 2), table["count"]
    if len(labels) < 3:
        return None
    wrong = counts * (true != predicted) * np.where((true > 0) & (predicted > 0), 10, 1)
    weight = np.bincount(true, wrong, len(labels)) + np.bincount(predicted, wrong, len(labels))
    chosen = sorted(
        (np.argsort(-weight[1:], kind="stable")[:_MOST_CONFUSED] + 1).tolist(),
        key=labels.__getitem__,
    )
    places = np.full(len(labels), -1)
    places[[*chosen, 0]] = np.arange(len(chosen) + 1)
    shown = (places[true] >= 0) & (places[predicted] >= 0)
    matrix = np.zeros((len(chosen) + 1,) * 2, int)
    matrix[places[true[shown]], places[predicted[shown]]] = counts[shown]
    # A row's shade is its share of that class; the background's, of what the model called so.
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    shares[-1] = matrix[-1] / np.maximum(matrix.sum(axis=0), 1)
    return Matrix(
        [str(labels[k]) for k in chosen],
        matrix.tolist(),
        np.sqrt(shares).round(2).tolist(),
        len(labels) - 1 - len(chosen),
    )
