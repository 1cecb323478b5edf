"""Box losses that are not 1 - metric."""

import math
from collections.abc import Callable

from .._graph.nodes import TINY, Node, Value, exp, fraction, log, maximum, stop_gradient, where
from .geometry import Box, center_distance_squared, enclosing
from .metrics import eiou, iou


def log_iou(a: Box, b: Box, *, floor: Value = 1e-6) -> Node:
    """UnitBox's -ln IoU (Yu et al. 2016)."""
    return 0 - log(maximum(iou(a, b), floor))


def focal_weight(a: Box, b: Box, *, gamma: Value) -> Node:
    return stop_gradient(iou(a, b) ** gamma)


def focal_eiou(a: Box, b: Box, *, gamma: Value = 0.5) -> Node:
    """The EIoU loss, weighted towards boxes that already overlap well."""
    return focal_weight(a, b, gamma=gamma) * (1 - eiou(a, b))


def alpha_iou(a: Box, b: Box, *, p: Value = 3.0) -> Node:
    """1 - IoU^p."""
    return 1 - iou(a, b) ** p


def wiou(a: Box, b: Box) -> Node:
    """Wise-IoU v1."""
    diagonal = stop_gradient(enclosing(a, b).diagonal_squared)
    return exp(fraction(center_distance_squared(a, b), diagonal)) * (1 - iou(a, b))


def _over_coordinates(a: Box, b: Box, loss: Callable[[Node], Node]) -> Node:
    first, second, third, fourth = (loss(p - q) for p, q in zip(a, b, strict=True))
    return (first + second) + (third + fourth)


def l1(a: Box, b: Box) -> Node:
    """The summed absolute differences of the coordinates."""
    return _over_coordinates(a, b, abs)


def l2(a: Box, b: Box) -> Node:
    """The summed squared differences of the coordinates."""
    return _over_coordinates(a, b, lambda d: d**2)


def smooth_l1(a: Box, b: Box, *, beta: Value = 1.0) -> Node:
    """Quadratic below `beta`, linear above."""
    return _over_coordinates(
        a, b, lambda d: where(abs(d) < beta, d**2 / (2 * beta), abs(d) - beta / 2)
    )


def focal_l1(a: Box, b: Box, *, beta: Value = 0.8) -> Node:
    """FocalL1 (Zhang et al. 2021)."""
    alpha = math.e * beta

    def loss(d: Node) -> Node:
        x = abs(d)
        near = where(x <= 1, x, 1)  # keeps the branch that is not taken finite
        curved = alpha * near**2 * (1 - 2 * log(maximum(beta * near, TINY))) / 4
        straight = alpha * (2 * log(beta) + 1) / 4 - alpha * log(beta) * x
        return where(x <= 1, curved, straight)

    return _over_coordinates(a, b, loss)
