"""What your own formulas are written with.

A formula takes two `Box` values, then any named parameters, and returns an expression built from
`+ - * / **`, `abs`, comparisons, `& | ~` and the functions here. A ratio whose denominator is 0
is 0.

Examples
--------
>>> import boxloss
>>> from boxloss import ops
>>> def dice(a, b):
...     return 2 * ops.intersection(a, b) / (a.area + b.area)
>>> boxloss.pairwise([[0, 0, 3, 1]], [[0, 0, 1, 1]], dice)
array([[0.5]])
"""

from ._formulas.gaussians import kfiou, probiou
from ._formulas.geometry import (
    Box,
    center_distance_squared,
    center_offset,
    enclosing,
    heading,
    intersection,
    union,
)
from ._formulas.metrics import ciou, diou, eiou, giou, iof, ios, iou, mpdiou, nwd, siou
from ._graph.angles import cos, sin
from ._graph.nodes import (
    Node,
    atan2,
    exp,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    softplus,
    sqrt,
    stop_gradient,
    where,
)

__all__ = [
    "Box",
    "Node",
    "atan2",
    "center_distance_squared",
    "center_offset",
    "ciou",
    "cos",
    "diou",
    "eiou",
    "enclosing",
    "exp",
    "giou",
    "heading",
    "intersection",
    "iof",
    "ios",
    "iou",
    "kfiou",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "mpdiou",
    "nwd",
    "probiou",
    "sigmoid",
    "sin",
    "siou",
    "softplus",
    "sqrt",
    "stop_gradient",
    "union",
    "where",
]
