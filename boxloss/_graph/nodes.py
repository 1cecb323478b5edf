"""Interned expression nodes, and the primitives that formulas are written with.

Running a formula on `Node` inputs traces it. Equal expressions are one object, so a common
subexpression is computed once however often a formula repeats it.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

Value: TypeAlias = "Node | float"
BOOLEAN_OPS = frozenset({"less", "less_equal", "equal", "and", "or", "not", "truth"})


def _operator(op: str, *, swap: bool = False) -> Callable[[Node, Value], Node]:
    def method(self: Node, other: Value) -> Node:
        return apply(op, other, self) if swap else apply(op, self, other)

    return method


class Node:
    """A traced number or condition. Leaves keep their name or constant in `value`."""

    __slots__ = ("__weakref__", "args", "op", "value")
    __array_priority__ = 1  # NumPy scalars defer to the reflected operators below

    def __init__(self, op: str, args: tuple[Node, ...], value: Any) -> None:
        self.op, self.args, self.value = op, args, value

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
    __and__, __or__ = _operator("and"), _operator("or")
    __hash__ = object.__hash__

    def __eq__(self, other: Value) -> Node:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: Value) -> Node:  # type: ignore[override]
        return ~(self == other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __invert__(self) -> Node:
        return apply("not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula is traced once for all boxes, so Python's if, and, or, min and max cannot "
            "look at its values: use boxloss.ops.where, &, |, ops.minimum and ops.maximum"
        )

    def __float__(self) -> NoReturn:
        raise TypeError("a traced value is not a number yet: use boxloss.ops in place of math")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a traced value is not an array: use boxloss.ops in place of NumPy")

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.op, self.args, self.value)


_NODES: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def _intern(op: str, args: tuple[Node, ...], value: Any) -> Node:
    key = (op, repr(value), *map(id, args))  # a live node keeps its arguments' ids in use
    node = _NODES.get(key)
    if node is None:
        node = _NODES[key] = Node(op, args, value)
    return node


def leaf(op: str, value: Any) -> Node:
    """An "input" or "parameter" by name, a "constant" or "truth", or a "limit" of the dtype."""
    return _intern(op, (), value)


TINY = leaf("limit", "tiny")  # the smallest normal number
EPSILON = leaf("limit", "epsilon")
LARGEST = leaf("limit", "largest")  # the largest finite number
FARTHEST = leaf("limit", "farthest")  # the largest coordinate whose sums of squares are finite


def number(value: Value) -> Node:
    """`value` as a numeric node; a condition counts as 0 or 1."""
    if isinstance(value, Node):
        return where(value, 1, 0) if value.op in BOOLEAN_OPS else value
    if not isinstance(value, numbers.Real):
        raise TypeError(f"formulas work on single numbers, not on {type(value).__name__}")
    return leaf("constant", float(value))


def _condition(value: Value) -> Node:
    if isinstance(value, bool):
        return leaf("truth", value)
    if not isinstance(value, Node) or value.op not in BOOLEAN_OPS:
        raise TypeError("expected a comparison, such as (a.area > 0); mind the parentheses")
    return value


def is_constant(node: Node, value: float) -> bool:
    return node.op == "constant" and bool(node.value == value)


def apply(op: str, *operands: Value) -> Node:
    """The node for `op`, after simplifications that do not change its value."""
    conditions = len(operands) if op in ("and", "or", "not") else int(op == "where")
    args = (*map(_condition, operands[:conditions]), *map(number, operands[conditions:]))
    simpler = _simplify(op, *args)
    return _intern(op, args, None) if simpler is None else simpler


_FOLDS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a / b if b else 0.0,
    "neg": operator.neg,
    "abs": abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
}


def _simplify(op: str, *args: Node) -> Node | None:
    first, last = args[0], args[-1]
    if op in _FOLDS and all(arg.op == "constant" for arg in args):
        folded = _FOLDS[op](*(arg.value for arg in args))
        return leaf("truth" if op in BOOLEAN_OPS else "constant", folded)
    if op in ("add", "mul") and first.op == "constant":
        return apply(op, last, first)
    match op:
        case "add" | "sub" if is_constant(last, 0):
            return first
        case "add" | "sub" if last.op == "neg":
            return apply("sub" if op == "add" else "add", first, last.args[0])
        case "mul" if is_constant(last, 1):
            return first
        case "mul" if is_constant(last, -1):
            return -first
        case "div" if last.op == "constant" and math.frexp(last.value)[0] == 0.5:
            return first * float(1 / last.value)
        case "neg" if first.op == "neg":
            return first.args[0]
        case "abs" if first.op == "neg":
            return abs(first.args[0])
        case "less" if is_constant(first, -math.inf):
            return leaf("truth", True)
        case "where" if first.op == "truth":
            return args[1] if first.value else last
        case "pow" if last.op == "constant":
            return _constant_power(first, last.value)
    return None


def _constant_power(base: Node, exponent: float) -> Node | None:
    if exponent == 0.5:
        return sqrt(base)
    if exponent not in range(17):
        return None
    if exponent == 0:
        return number(1)
    half = base ** (exponent // 2)
    return half * half * base if exponent % 2 else half * half


def where(condition: Value, if_true: Value, if_false: Value) -> Node:
    """`if_true` where `condition` holds, else `if_false`. Both sides are computed."""
    return apply("where", condition, if_true, if_false)


def minimum(a: Value, b: Value) -> Node:
    """The smaller value. A tie splits the gradient in half."""
    return apply("min", a, b)


def maximum(a: Value, b: Value) -> Node:
    """The larger value. A tie splits the gradient in half."""
    return apply("max", a, b)


def sqrt(x: Value) -> Node:
    """The square root, with gradient 0 at 0."""
    return apply("sqrt", x)


def exp(x: Value) -> Node:
    """The exponential."""
    return apply("exp", x)


def log(x: Value) -> Node:
    """The natural logarithm."""
    return apply("log", x)


def log1p(x: Value) -> Node:
    """ln(1 + x), accurate for small x."""
    return apply("log1p", x)


def sigmoid(x: Value) -> Node:
    """1 / (1 + exp(-x)), accurate in both tails."""
    return apply("sigmoid", x)


def softplus(x: Value) -> Node:
    """ln(1 + exp(x)), accurate in both tails."""
    return apply("softplus", x)


def atan2(y: Value, x: Value) -> Node:
    """The angle of the point (x, y), and 0 at the origin."""
    return apply("atan2", y, x)


def fraction(part: Value, whole: Value) -> Node:
    """`part / whole`, for `whole >= 0` and a `part` that is 0 wherever `whole` is.

    The promise saves ONNX graphs a pass over the matrix.
    """
    return apply("fraction", part, whole)


def with_gradient_of(value: Value, stand_in: Value) -> Node:
    """`value`, differentiated as if it were `stand_in`."""
    return apply("with_gradient_of", value, stand_in)


def stop_gradient(x: Value) -> Node:
    """`x`, held constant in the gradient."""
    return with_gradient_of(x, 0)


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that `roots` depend on, each after its arguments."""
    done: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [arg for arg in stack[-1].args if arg not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def rewrite(roots: Sequence[Node], rule: Callable[[Node], Node]) -> list[Node]:
    """Rebuild a graph from its leaves up, passing each rebuilt node through `rule`."""
    rebuilt: dict[Node, Node] = {}
    for node in in_order(roots):
        args = [rebuilt[arg] for arg in node.args]
        rebuilt[node] = rule(apply(node.op, *args) if args else node)
    return [rebuilt[root] for root in roots]


def bind(roots: Sequence[Node], parameters: Mapping[str, float]) -> list[Node]:
    """Turn parameters into constants, so that x ** gamma can become x * x."""
    constants = {leaf("parameter", name): number(value) for name, value in parameters.items()}
    return rewrite(roots, lambda node: constants.get(node, node))


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Put other expressions in the place of these, and look no further inside them."""
    rebuilt: dict[Node, Node] = {}
    for node in in_order([root]):
        if node in replacements or not node.args:
            rebuilt[node] = replacements.get(node, node)
        else:
            rebuilt[node] = apply(node.op, *(rebuilt[arg] for arg in node.args))
    return rebuilt[root]


def sides_read(roots: Iterable[Node]) -> dict[Node, str]:
    """For each node, which inputs it depends on: "", "a", "b" or "ab"."""
    sides: dict[Node, str] = {}
    for node in in_order(roots):
        read = node.value[0] if node.op == "input" else "".join(sides[arg] for arg in node.args)
        sides[node] = "".join(sorted(set(read)))
    return sides
