"""Formulas that see a box, upright or rotated, as a Gaussian.

Each is rearranged into sums of squares, so that like boxes lose no accuracy and need no epsilon.
"""

from typing import NamedTuple

from .._graph.nodes import Node, Value, exp, log, log1p, maximum, sqrt, stop_gradient, where
from .geometry import Box, center_offset, heading


class _Pair(NamedTuple):
    """Lengths are in units of the longest side, as their fourth powers could overflow."""

    wa: Node
    ha: Node
    wb: Node
    hb: Node
    from_a: tuple[Node, Node]  # the offset of the centres, along and across each box
    from_b: tuple[Node, Node]
    aligned: Node  # the squared cosine and sine of the angle between the boxes
    crossed: Node

    @classmethod
    def of(cls, a: Box, b: Box) -> "_Pair":
        unit = stop_gradient(maximum(maximum(a.width, a.height), maximum(b.width, b.height)))
        dx, dy = (own / unit for own in center_offset(a, b))
        (ca, sa), (cb, sb) = heading(a), heading(b)
        crossed = (ca * sb - sa * cb) ** 2
        return cls(
            a.width / unit,
            a.height / unit,
            b.width / unit,
            b.height / unit,
            (ca * dx + sa * dy, ca * dy - sa * dx),
            (cb * dx + sb * dy, cb * dy - sb * dx),
            where(crossed < 0.5, 1 - crossed, (ca * cb + sa * sb) ** 2),
            crossed,
        )

    @property
    def areas(self) -> Node:
        """Their product."""
        return (self.wa * self.ha) * (self.wb * self.hb)

    @property
    def mismatch(self) -> Node:
        """The determinant of the summed covariances is this, plus 4 times `areas`."""
        wa, ha, wb, hb = self[:4]
        turned = self.aligned * (wa * hb - ha * wb) ** 2 + self.crossed * (wa * wb - ha * hb) ** 2
        return (wa * ha - wb * hb) ** 2 + turned


def _one_less_decay(x: Node) -> Node:
    """1 - exp(-x), accurate for small x."""
    small = where(x < 0.1, x, 0)
    series = 1 - small * (1 / 10)
    for k in range(9, 1, -1):
        series = 1 - small * (1 / k) * series
    return where(x < 0.1, small * series, 1 - exp(-x))


def probiou(a: Box, b: Box) -> Node:
    """One less the Hellinger distance (Murrugarra-Llerena et al. 2021)."""
    pair = _Pair.of(a, b)
    apart = (pair.ha * pair.from_a[0]) ** 2 + (pair.wa * pair.from_a[1]) ** 2
    apart += (pair.hb * pair.from_b[0]) ** 2 + (pair.wb * pair.from_b[1]) ** 2
    shapes = log1p(pair.mismatch / (4 * pair.areas)) / 2
    distance = 3 * apart / (pair.mismatch + 4 * pair.areas) + shapes
    return where(pair.areas > 0, 1 - sqrt(_one_less_decay(distance)), 0)


def kfiou(a: Box, b: Box) -> Node:
    """The Kalman filter IoU (Yang et al. 2022). It ignores the centres, and is at most 1/3."""
    pair = _Pair.of(a, b)
    shared = pair.areas / sqrt(pair.mismatch + 4 * pair.areas)
    return shared / (pair.wa * pair.ha + pair.wb * pair.hb - shared)


def _as_loss(pair: _Pair, distance: Node, tau: Value) -> Node:
    """A box with no area is infinitely far from any other."""
    return where(pair.areas > 0, 1 - 1 / (tau + log1p(distance)), 1)


def gwd(a: Box, b: Box, *, tau: Value = 1.0) -> Node:
    """The Gaussian Wasserstein distance loss (Yang et al. 2021), normalised as in mmrotate."""
    pair = _Pair.of(a, b)
    wa, ha, wb, hb = pair[:4]
    like = ((wa - wb) ** 2 + (ha - hb) ** 2) * ((wa + wb) ** 2 + (ha + hb) ** 2)
    unlike = ((wa - hb) ** 2 + (ha - wb) ** 2) * ((wa + hb) ** 2 + (ha + wb) ** 2)
    coupling = pair.aligned * (wa * wb + ha * hb) ** 2 + pair.crossed * (wa * hb + ha * wb) ** 2
    traces = wa**2 + ha**2 + wb**2 + hb**2
    shapes = (pair.aligned * like + pair.crossed * unlike) / (4 * (traces + 2 * sqrt(coupling)))
    distance = sqrt(pair.from_a[0] ** 2 + pair.from_a[1] ** 2 + shapes)
    return _as_loss(pair, distance / sqrt(sqrt(pair.areas)), tau)


def kld(a: Box, b: Box, *, tau: Value = 1.0) -> Node:
    """The Kullback-Leibler divergence loss (Yang et al. 2021), as in mmrotate."""
    pair = _Pair.of(a, b)
    wa, ha, wb, hb = pair[:4]
    apart = 4 * ((pair.from_a[0] / wa) ** 2 + (pair.from_a[1] / ha) ** 2)
    shapes = pair.aligned * (wb / wa - hb / ha) ** 2 + pair.crossed * (hb / wa - wb / ha) ** 2
    ratio = where(pair.areas > 0, (wb * hb) / (wa * ha), 1)
    return _as_loss(pair, sqrt((apart + shapes) / 2 + maximum(ratio - 1 - log(ratio), 0)), tau)
