"""Exact areas of polygons by rational clipping, and the Gaussian formulas as matrices."""

import math
from fractions import Fraction

import numpy as np


def _edges(points):
    return zip(points, points[1:] + points[:1], strict=True)


def _signed_area(points):
    return sum((p[0] * q[1] - q[0] * p[1] for p, q in _edges(points)), Fraction()) / 2


def _clipped(points, window):
    for p, q in _edges(window):
        sides = [(q[0] - p[0]) * (y - p[1]) - (q[1] - p[1]) * (x - p[0]) for x, y in points]
        kept = []
        for (start, before), (end, after) in _edges(list(zip(points, sides, strict=True))):
            kept += [start] * (before >= 0)
            if before * after < 0:
                share = before / (before - after)
                kept.append(tuple(s + (e - s) * share for s, e in zip(start, end, strict=True)))
        points = kept
    return points


def polygon(box, fmt):
    """A rectangle's corners are exact for its rounded cosine and sine."""
    numbers = [Fraction(float(value)) for value in box]
    if fmt == "quad":
        return list(zip(numbers[::2], numbers[1::2], strict=True))
    x, y, w, h, angle = numbers
    radians = float(angle) if fmt == "cxcywh_rad" else math.radians(angle % 360)
    c, s = Fraction(math.cos(radians)), Fraction(math.sin(radians)) * (-1 if "ccw" in fmt else 1)
    offsets = [(u * w / 2, v * h / 2) for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return [(x + u * c - v * s, y + u * s + v * c) for u, v in offsets]


def iou(a, b, fmt):
    """`b` is cut into two signed triangles, so it need not be convex."""
    first, second, shared = polygon(a, fmt), polygon(b, fmt), 0
    for triangle in (second[:3], [second[0], *second[2:]]):
        if sign := np.sign(_signed_area(triangle)):
            shared += sign * _signed_area(_clipped(first, triangle[:: int(sign)]))
    union = abs(_signed_area(first)) + abs(_signed_area(second)) - abs(shared)
    return float(abs(shared) / union) if union else 0.0


def gaussian(name, a, b):
    """For boxes as cxcywh_rad."""

    def covariance(box):
        c, s = math.cos(box[4]), math.sin(box[4])
        turn = np.array([[c, -s], [s, c]])
        return turn @ np.diag(box[2:4] ** 2) @ turn.T / (12 if name == "probiou" else 4)

    p, t, offset, det, inverse = (
        covariance(a),
        covariance(b),
        a[:2] - b[:2],
        np.linalg.det,
        np.linalg.inv,
    )
    if name == "probiou":
        mean = (p + t) / 2
        spread = math.log(det(mean) / math.sqrt(det(p) * det(t))) / 2
        return 1 - math.sqrt(1 - math.exp(-offset @ inverse(mean) @ offset / 8 - spread))
    if name == "kfiou":
        shared = 4 * math.sqrt(det(p - p @ inverse(p + t) @ p))
        return shared / (a[2] * a[3] + b[2] * b[3] - shared)
    if name == "gwd":
        coupling = math.sqrt(np.trace(p @ t) + 2 * math.sqrt(det(p) * det(t)))
        distance = math.sqrt(offset @ offset + np.trace(p + t) - 2 * coupling)
        distance /= 2 * (det(p) * det(t)) ** (1 / 8)
    else:
        terms = offset @ inverse(p) @ offset + np.trace(inverse(p) @ t) + math.log(det(p) / det(t))
        distance = math.sqrt(terms / 2 - 1)
    return 1 - 1 / (1 + math.log1p(distance))
