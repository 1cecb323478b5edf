"""Print expression graphs as ONNX nodes.

onnxruntime fuses no element-wise nodes, so each is a pass over memory. Broadcasting keeps work
that depends on one box small until it meets the other.
"""

from collections.abc import Mapping, Sequence

from boxloss._formulas.definition import Formula
from boxloss._formulas.kinds import ROW_A, ROW_B
from boxloss._formulas.whole import on_given_boxes
from boxloss._graph.lowering import PORTABLE_RULES, Rules, lower, quotient
from boxloss._graph.nodes import (
    TINY,
    Node,
    bind,
    in_order,
    is_constant,
    maximum,
    sides_read,
)

from .builder import Builder

_RULES: Rules = {
    **PORTABLE_RULES,
    "fraction": lambda _, part, whole: quotient(part, maximum(whole, TINY)),
}
_OP_TYPES = {
    "add": "Add",
    "rounded_add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "quotient": "Div",
    "neg": "Neg",
    "abs": "Abs",
    "min": "Min",
    "max": "Max",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "pow": "Pow",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "and": "And",
    "or": "Or",
    "not": "Not",
    "where": "Where",
}
_COMMUTATIVE = ("add", "mul", "min", "max", "equal", "and", "or")


def fixed_graph(formula: Formula, graph: Node, fmt: str, invalid: str) -> Node:
    """`graph` with its parameters fixed, and its inputs in the caller's format."""
    return on_given_boxes(formula.definition, bind([graph], formula.parameters)[0], fmt, invalid)


def print_nodes(
    builder: Builder,
    roots: Sequence[Node],
    a: Sequence[str],
    b: Sequence[str] = (),
    *,
    matrix: bool = False,
    relu: bool = False,
) -> list[str]:
    """The tensor for each root, at full size. `a` and `b` are the tensors of the inputs.

    With `matrix`, `a` and `b` lie along different axes. `relu` allows Relu for max(x, 0). It is
    faster, but need not pass NaN on, so NaN must reach the result by another way.
    """
    roots = lower(roots, builder.precision, _RULES)
    sides = sides_read(roots)
    names: dict[Node, str] = dict(zip(ROW_A, a, strict=False)) | dict(zip(ROW_B, b, strict=False))
    for node in in_order(roots):
        if node not in names:
            large = sides[node] == "ab" if matrix else bool(sides[node])
            if relu and node.op == "max" and is_constant(node.args[1], 0):
                names[node] = builder.op("Relu", names[node.args[0]], large=large)
            else:
                names[node] = _print_node(builder, node, names, sides, large)

    def full_size(root: Node) -> str:
        tensor = names[root]
        for side, inputs in (("a", a), ("b", b)):
            if inputs and (side not in sides[root] if matrix else not sides[root]):
                tensor = builder.op("Expand", tensor, builder.op("Shape", inputs[0]), large=True)
        return tensor

    return [full_size(root) for root in roots]


def _print_node(
    builder: Builder, node: Node, names: Mapping[Node, str], sides: Mapping[Node, str], large: bool
) -> str:
    if not node.args:
        return builder.constant(node.value, bool if node.op == "truth" else None)
    args = node.args
    if node.op == "where" and is_constant(args[1], 1) and is_constant(args[2], 0):
        return builder.cast(names[args[0]], large=large)
    if node.op in _COMMUTATIVE and len(sides[args[0]]) < len(sides[args[1]]):
        args = args[::-1]  # CUDA's fast broadcast wants the small operand on the right
    return builder.op(_OP_TYPES[node.op], *(names[arg] for arg in args), large=large)
