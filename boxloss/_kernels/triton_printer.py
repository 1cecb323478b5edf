"""Print graphs as one Triton function of tuples, which the kernels of `_torch` call.

Operations and their order are those of the CPU kernels, so the results have the same bits.
"""

import math
from collections.abc import Sequence

from .._graph.lowering import CPU_RULES, lower
from .._graph.nodes import Node
from .._graph.precision import Precision
from .statements import OPERATORS, Dialect, Names, Writer

_BITS = "{}.to(tl.uint#, bitcast=True)"
_REAL = ".to(tl.float#, bitcast=True)"


def _bits_of(constant: str) -> str:
    return _BITS.format(f"tl.full((), {constant}, tl.float#)")


_OPERATIONS = {
    **OPERATORS,
    "neg": "{} * -1",  # Triton's minus is 0 - x, which has another sign at 0
    "abs": "tl.abs({})",
    "min": "tl.where({0} < {1}, {0}, {1})",
    "max": "tl.where({0} > {1}, {0}, {1})",
    "not": "{} == 0",
    "where": "tl.where({}, {}, {})",
    "low_bits_to_exponent": f"({_BITS} << {{mantissa_bits}}){_REAL}",
    "mantissa": f"({_BITS} & {_bits_of('{below_two}')} | {_bits_of('1.0')}){_REAL}",
    "exponent_to_low_bits": f"({_BITS} >> {{mantissa_bits}} | {_bits_of('{unit}')}){_REAL}",
}
# Triton's plain forms are approximate in float32.
_ROUNDED_RIGHTLY = {
    32: {"quotient": "tl.div_rn({}, {})", "sqrt": "tl.sqrt_rn({})"},
    64: {"quotient": "{} / {}", "sqrt": "tl.sqrt({})"},
}


def _constant(node: Node) -> str:
    literal = repr(node.value) if math.isfinite(node.value) else f"float('{node.value}')"
    return f"tl.full((), {literal}, tl.float#)"


def print_function(
    name: str, roots: Sequence[Node], parameters: list[str], precision: Precision
) -> str:
    """`name(a, b, parameters)`, which returns a tuple. Parameters come as the bits of doubles."""
    dialect = Dialect(
        _OPERATIONS | _ROUNDED_RIGHTLY[precision.bits],
        {
            "input": lambda node: f"{node.value[0]}[{node.value[1:]}]",
            "parameter": lambda node: (
                f"tl.cast(parameters[{parameters.index(node.value)}], tl.int64)"
                ".to(tl.float64, bitcast=True).to(tl.float#)"
            ),
            "constant": _constant,
            "truth": lambda node: f"tl.full((), {int(node.value)}, tl.int1)",
        },
    )
    writer, outputs = Writer(dialect, precision), lower(roots, precision, CPU_RULES)
    names: Names = {}
    with writer.block(f"def {name}(a, b, parameters):"):
        writer.compute(outputs, names)
        writer.line(f"return ({', '.join(names[node] for node in outputs)},)")
    return "\n".join(writer.listing.lines) + "\n"
