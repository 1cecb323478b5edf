"""Turn a lowered graph into a list of assignments, in a dialect of Python."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from .._graph.nodes import BOOLEAN_OPS, Node, in_order
from .._graph.precision import Precision

# What every dialect writes alike.
OPERATORS = {
    "add": "{} + {}",
    "rounded_add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "and": "{} & {}",
    "or": "{} | {}",
}
Names = dict[Node, str]


class Dialect(NamedTuple):
    """How a target spells each operation and leaf. "#" stands for the number of bits."""

    operations: Mapping[str, str]
    leaves: Mapping[str, Callable[[Node], str]]


class Listing(NamedTuple):
    """A kernel's statements, and the locals that a header must declare."""

    lines: list[str]
    reals: list[str]
    conditions: list[str]
    arrays: list[str]


class Writer:
    """Collects statements. A loop template decides their order and the blocks around them."""

    def __init__(self, dialect: Dialect, precision: Precision) -> None:
        self.dialect, self.precision = dialect, precision
        self.listing = Listing([], [], [], [])
        self._depth = 0

    def line(self, text: str) -> None:
        indent = "    " * self._depth
        self.listing.lines.append(indent + text.replace("#", str(self.precision.bits)))

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header)
        self._depth += 1
        yield
        self._depth -= 1

    def assign(self, node: Node, text: str, names: Names) -> None:
        declared = self.listing.conditions if node.op in BOOLEAN_OPS else self.listing.reals
        names[node] = f"{'c' if node.op in BOOLEAN_OPS else 'v'}{len(declared)}"
        declared.append(names[node])
        self.line(f"{names[node]} = {text}")

    def compute(self, roots: list[Node], names: Names, row: str = "") -> None:
        """Assign what `roots` need and `names` lacks. `row` fills in the inputs' "{row}"."""
        order = in_order(roots)
        needed = set(roots)
        for node in reversed(order):
            if node in needed and node not in names:
                needed.update(node.args)
        for node in order:
            if node in needed and node not in names:
                self.assign(node, self._expression(node, names, row), names)

    def _expression(self, node: Node, names: Names, row: str) -> str:
        if not node.args:
            return self.dialect.leaves[node.op](node).format(row=row)
        return self.dialect.operations[node.op].format(
            *(names[arg] for arg in node.args),
            mantissa_bits=self.precision.mantissa_bits,
            below_two=2 - self.precision.epsilon,
            unit=2.0**self.precision.mantissa_bits,
        )
