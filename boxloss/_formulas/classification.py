"""Classification losses, for one prediction each.

A loss sees a `Belief`, so one definition serves logits and probabilities. Softmax is the binary
case of the true class against all the others, which keeps small losses accurate.
"""

from typing import NamedTuple

from .._graph.nodes import (
    LARGEST,
    Node,
    Value,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    softplus,
    where,
    with_gradient_of,
)

NO_ALPHA = -1.0
_LOG_FLOOR = -100.0


class Belief(NamedTuple):
    """A probability p, with each part computed in the way that keeps its accuracy."""

    yes: Node  # p
    no: Node  # 1 - p
    surprise_if_yes: Node  # -ln p
    surprise_if_no: Node  # -ln(1 - p)


def from_logit(x: Node) -> Belief:
    return Belief(sigmoid(x), sigmoid(-x), softplus(-x), softplus(x))


def from_probability(p: Node) -> Belief:
    return Belief(p, 1 - p, 0 - maximum(log(p), _LOG_FLOOR), 0 - maximum(log1p(-p), _LOG_FLOOR))


def from_softmax(lead: Node, rivals: Node) -> Belief:
    """`lead` is the true logit less any reference, and `rivals` sums exp(rival - reference)."""
    finite_lead = with_gradient_of(maximum(minimum(lead, LARGEST), -LARGEST), lead)
    return from_logit(finite_lead - log(rivals))


def _balance(alpha: Value) -> tuple[Node, Node]:
    return where(alpha < 0, 1, alpha), where(alpha < 0, 1, 1 - alpha)


def binary_cross_entropy(p: Belief, y: Node, *, alpha: Value = NO_ALPHA) -> Node:
    positive, negative = _balance(alpha)
    return positive * y * p.surprise_if_yes + negative * (1 - y) * p.surprise_if_no


def binary_focal_loss(p: Belief, y: Node, *, alpha: Value = 0.25, gamma: Value = 2.0) -> Node:
    positive, negative = _balance(alpha)
    miss = _at_most_one(y * p.no + (1 - y) * p.yes)
    return (positive * y + negative * (1 - y)) * miss**gamma * binary_cross_entropy(p, y)


def _at_most_one(x: Node) -> Node:
    """A probability that rounding cannot push past 1, where a large power would blow up."""
    return with_gradient_of(minimum(x, 1), x)


def squared_error(p: Belief, y: Node) -> Node:
    return ((1 - y) * p.yes - y * p.no) ** 2  # p - y, without cancellation at y = 1


def cross_entropy(p: Belief) -> Node:
    return p.surprise_if_yes


def focal_loss(p: Belief, *, gamma: Value = 2.0) -> Node:
    return p.no**gamma * p.surprise_if_yes
