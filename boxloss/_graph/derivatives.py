"""Reverse-mode differentiation, from graph to graph."""

from collections.abc import Callable, Mapping, Sequence

from .nodes import BOOLEAN_OPS, TINY, Node, apply, in_order, log, number, sigmoid, where

# A rule takes the gradient at a node, the node and its arguments. It gives each argument's share.
Rule = Callable[..., tuple[Node | None, ...]]


def _over(gradient: Node, denominator: Node) -> Node:
    # The reciprocal of a subnormal number overflows, so such a denominator counts as 0.
    return where(abs(denominator) < TINY, 0, apply("quotient", gradient, denominator))


def _share_if_smaller(a: Node, b: Node) -> Node:
    return where(a < b, 1, where(a == b, 0.5, 0))


def _minimum(gradient: Node, _: Node, a: Node, b: Node) -> tuple[Node, Node]:
    share = _share_if_smaller(a, b)
    return gradient * share, gradient * (1 - share)


def _division(gradient: Node, result: Node, _: Node, denominator: Node) -> tuple[Node, Node]:
    scaled = _over(gradient, denominator)
    return scaled, -(scaled * result)


def _power(gradient: Node, result: Node, base: Node, exponent: Node) -> tuple[Node, Node]:
    by_base = where(exponent == 1, gradient, _over(gradient, base) * result * exponent)
    return by_base, where(base > 0, gradient * result * log(base), 0)


def _angle(gradient: Node, _: Node, y: Node, x: Node) -> tuple[Node, Node]:
    scaled = _over(gradient, x * x + y * y)
    return scaled * x, -(scaled * y)


def _sigmoid(gradient: Node, result: Node, x: Node) -> tuple[Node]:
    slope = result * sigmoid(-x)
    # Near the largest logits the incoming gradient can overflow, and inf * 0 would be NaN.
    return (where(slope == 0, 0, gradient * slope),)


RULES: dict[str, Rule] = {
    "add": lambda g, _, a, b: (g, g),
    "sub": lambda g, _, a, b: (g, -g),
    "mul": lambda g, _, a, b: (g * b, g * a),
    "div": _division,
    "fraction": _division,
    "neg": lambda g, _, x: (-g,),
    "abs": lambda g, _, x: (where(x > 0, g, where(x < 0, -g, 0)),),
    "min": _minimum,
    "max": lambda g, result, a, b: _minimum(g, result, a, b)[::-1],
    "where": lambda g, _, condition, a, b: (None, where(condition, g, 0), where(condition, 0, g)),
    "sqrt": lambda g, result, x: (_over(g * 0.5, result),),
    "exp": lambda g, result, x: (g * result,),
    "log": lambda g, _, x: (_over(g, x),),
    "log1p": lambda g, _, x: (_over(g, 1 + x),),
    "pow": _power,
    "atan2": _angle,
    "first_quadrant_atan2": _angle,
    "sigmoid": _sigmoid,
    "softplus": lambda g, _, x: (g * sigmoid(x),),
    "small_sin": lambda g, _, x: (g * apply("small_cos", x),),
    "small_cos": lambda g, _, x: (-(g * apply("small_sin", x)),),
    **dict.fromkeys(("round", "cos_of_box", "sin_of_box"), lambda *_: (None,)),
    "with_gradient_of": lambda g, _, value, stand_in: (None, g),
}


def gradients(seeds: Mapping[Node, Node], inputs: Sequence[Node]) -> list[Node]:
    """The gradient at each of `inputs`, given the gradient at each output in `seeds`."""
    order = in_order(seeds)
    varying = set(inputs)
    for node in order:
        if node.op not in BOOLEAN_OPS and not varying.isdisjoint(node.args):
            varying.add(node)

    totals = dict(seeds)
    for node in reversed(order):
        if node.args and node in varying and node in totals:
            shares = RULES[node.op](totals[node], node, *node.args)
            for arg, share in zip(node.args, shares, strict=True):
                if share is not None and arg in varying:
                    totals[arg] = totals[arg] + share if arg in totals else share
    return [totals.get(node, number(0)) for node in inputs]
