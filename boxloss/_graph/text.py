"""A graph as plain data, for places that can hold nothing but text."""

from typing import Any

from .nodes import Node, apply, in_order, leaf

_LEAVES = {"input": str, "parameter": str, "limit": str, "constant": float, "truth": bool}


def as_steps(root: Node) -> list[list[Any]]:
    """Each node as its operation, then its value or the positions of its arguments."""
    places = {node: place for place, node in enumerate(in_order([root]))}
    return [
        [node.op, *(map(places.get, node.args) if node.args else [node.value])] for node in places
    ]


def from_steps(steps: list[list[Any]], inputs: list[Node]) -> Node:
    """The graph of `as_steps`. Leaves are printed into source code, so each is checked."""
    nodes: list[Node] = []
    for op, *rest in steps:
        if op not in _LEAVES:
            nodes.append(apply(op, *(nodes[place] for place in rest)))
            continue
        nodes.append(leaf(op, _LEAVES[op](rest[0])))
        if op == "input" and nodes[-1] not in set(inputs):
            raise ValueError(f"a formula has no input named {rest[0]!r}")
    return nodes[-1]
