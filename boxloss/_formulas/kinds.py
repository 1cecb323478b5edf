"""The kinds of formula: what each is called with, and which inputs it accepts."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from .._graph.nodes import LARGEST, Node, leaf
from . import classification, formats
from .geometry import Box

# The inputs of every graph. Classification formulas use the first of each.
ROW_A, ROW_B = ([leaf("input", f"{side}{column}") for column in range(8)] for side in "ab")
A, B = Box(*ROW_A[:4]), Box(*ROW_B[:4])
ALWAYS = leaf("truth", True)


class Kind(NamedTuple):
    name: str  # saved graphs hold this
    family: Literal["boxes", "binary", "softmax"]
    arguments: Callable[[], tuple[Any, ...]]
    valid_a: Node
    valid_b: Node
    is_metric: bool = False  # a similarity, whose loss is 1 - metric
    takes_corners: bool = False  # the caller's format is decoded, and inverted boxes are repaired
    takes_logits: bool = False
    width: int = 1  # how many numbers a kernel reads from each row

    def __reduce__(self) -> tuple[Any, ...]:
        return kind_named, (self.name,)

    # Comparing nodes would build a graph.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return hash(self.name)


def _is_unit(x: Node) -> Node:
    return (x >= 0) & (x <= 1)


LOSS = Kind(
    "loss",
    "boxes",
    lambda: (A, B),
    formats.is_valid(A),
    formats.is_valid(B),
    takes_corners=True,
    width=4,
)
METRIC = LOSS._replace(name="metric", is_metric=True)
# A loss on four numbers as given, in any order.
OFFSETS = Kind(
    "offsets", "boxes", lambda: (A, B), formats.in_range(A), formats.in_range(B), width=4
)
BINARY_LOGITS = Kind(
    "binary_logits",
    "binary",
    lambda: (classification.from_logit(A[0]), B[0]),
    abs(A[0]) <= LARGEST,
    _is_unit(B[0]),
    takes_logits=True,
)
BINARY_PROBABILITIES = Kind(
    "binary_probabilities",
    "binary",
    lambda: (classification.from_probability(A[0]), B[0]),
    _is_unit(A[0]),
    _is_unit(B[0]),
)
# A softmax's driver checks the whole row, and reduces it to the numbers that the kernel reads.
SOFTMAX_LOGITS = Kind(
    "softmax_logits",
    "softmax",
    lambda: (classification.from_softmax(A[0], B[0]),),
    ALWAYS,
    ALWAYS,
    takes_logits=True,
)
SOFTMAX_PROBABILITIES = Kind(
    "softmax_probabilities",
    "softmax",
    lambda: (classification.from_probability(A[0]),),
    ALWAYS,
    ALWAYS,
)
BINARY = (BINARY_LOGITS, BINARY_PROBABILITIES)
SOFTMAX = (SOFTMAX_LOGITS, SOFTMAX_PROBABILITIES)
_KINDS = {kind.name: kind for kind in (METRIC, LOSS, OFFSETS, *BINARY, *SOFTMAX)}


def kind_named(name: str) -> Kind:
    return _KINDS[name]
