"""Print a program as Python statements, which Cython and Numba both compile.

Every kernel has the arguments `a, b, out, vector, n, m, stride, parameters` (see `_ext/abi.pxd`)
and returns nonzero if it read a bad row. The helpers that the statements call are defined in
`_ext/primitives.pxi` and `numba_primitives.py`.
"""

import math
from contextlib import ExitStack

from .._formulas.geometries import UPRIGHT
from .._graph.lowering import CPU_RULES, lower
from .._graph.nodes import BOOLEAN_OPS, Node, in_order, sides_read
from .._graph.precision import Precision
from .programs import Body, Program
from .shortcuts import for_good_boxes
from .statements import OPERATORS, Dialect, Listing, Writer

BLOCK = 512  # the most rows or columns in a tile
VECTOR_BYTES = 64  # a tile's rows are computed in whole vectors of this size
ARGUMENTS = ("a", "b", "out", "vector", "n", "m", "stride", "parameters")

_OPERATIONS = {
    **OPERATORS,
    "quotient": "{} / {}",
    "neg": "-{}",
    "abs": "abs#({})",
    "sqrt": "sqrt#({})",
    "min": "select#({0} < {1}, {0}, {1})",
    "max": "select#({0} > {1}, {0}, {1})",
    "clamp_by_bits": "clamp_by_bits({})",
    "not": "not {}",
    "where": "select#({}, {}, {})",
    "low_bits_to_exponent": "real_of_bits#(bits#({}) << {mantissa_bits})",
    "mantissa": "real_of_bits#(bits#({}) & bits#(real#({below_two})) | bits#(real#(1.0)))",
    "exponent_to_low_bits": "real_of_bits#(bits#({}) >> {mantissa_bits} | bits#(real#({unit})))",
}


def _dialect(program: Program) -> Dialect:
    def number(node: Node) -> str:
        width = program.width if node.value[0] == "a" else program.width_b or program.width
        return f"{node.value[0]}[{width} * {{row}} + {node.value[1:]}]"

    return Dialect(
        _OPERATIONS,
        {
            "input": number,
            "parameter": lambda node: f"real#(parameters[{program.parameters.index(node.value)}])",
            "constant": lambda node: f"real#({_literal(node.value)})",
            "truth": lambda node: str(node.value),
        },
    )


class _Loops(Writer):
    """The two loop templates: row against row, and a tile."""

    def __init__(self, program: Program, precision: Precision) -> None:
        super().__init__(_dialect(program), precision)
        self.program = program

    def check(self, valid: Node, names: dict[Node, str], row: str) -> None:
        if valid.op != "truth":
            self.compute([valid], names, row)
            self.line(f"faults |= bits#(select#({names[valid]}, real#(0.0), real#(1.0)))")

    def body(self, body: Body) -> None:
        outputs = body.vector if body.value is None else [body.value, *body.vector]
        if self.program.tiled and self.program.width == UPRIGHT.width:
            outputs = [for_good_boxes(node, self.precision) for node in outputs]
        if self.program.near is not None:
            outputs.append(self.program.near)
        roots = [self.program.valid_a, self.program.valid_b, *outputs]
        valid_a, valid_b, *outputs = roots = lower(roots, self.precision, CPU_RULES)
        sides = sides_read(roots)
        names: dict[Node, str] = {}
        self.compute([node for node, read in sides.items() if not read], names)
        if self.program.tiled:
            self.tile(outputs, valid_a, valid_b, sides, names)
            return
        with self.block("for i in range(n):"):
            self.check(valid_a, names, "i")
            self.check(valid_b, names, "i")
            self.compute(outputs, names, "i")
            if body.value is not None:
                self.line(f"out[i] = {names[outputs.pop(0)]}")
            for column, node in enumerate(outputs):
                # GCC before 12.3 fuses multiplies into like outputs that add and subtract by
                # turns, even with contraction off. Adding 0 to one makes them unlike.
                is_first_slope = column == 0 and len(outputs) > 1 and body.value is not None
                unlike = " + real#(0.0)" if is_first_slope else ""
                self.line(f"vector[{len(outputs)} * i + {column}] = {names[node]}{unlike}")

    def tile(
        self,
        outputs: list[Node],
        valid_a: Node,
        valid_b: Node,
        sides: dict[Node, str],
        fixed: dict[Node, str],
    ) -> None:
        """Work that depends on one box runs once per box, into arrays that the pair loop reads."""
        value, *near = outputs
        pair_nodes = [node for node in in_order(outputs) if sides[node] == "ab"]
        used = dict.fromkeys([value, *(arg for node in pair_nodes for arg in node.args)])
        arrays: dict[Node, str] = {}
        for node in used:
            if sides[node] in ("a", "b"):
                arrays[node] = f"per_box{len(self.listing.arrays)}"
                self.listing.arrays.append(arrays[node])
        of_a, of_b = ([node for node in arrays if sides[node] == side] for side in "ab")

        def store(nodes: list[Node], valid: Node, row: str) -> None:
            names = dict(fixed)
            self.check(valid, names, row)
            self.compute(nodes, names, row)
            for node in nodes:
                as_real = "select#({}, real#(1.0), real#(0.0))" if node.op in BOOLEAN_OPS else "{}"
                self.line(f"{arrays[node]}[{row}] = {as_real.format(names[node])}")

        def load(nodes: list[Node], names: dict[Node, str], row: str) -> None:
            for node in nodes:
                test = " > real#(0.0)" if node.op in BOOLEAN_OPS else ""
                self.assign(node, f"{arrays[node]}[{row}]{test}", names)

        lanes = VECTOR_BYTES * 8 // self.precision.bits
        self.line(f"padded = (m + {lanes - 1}) & -{lanes}")
        if of_b:
            with self.block(f"for j in range({lanes}):"):
                for node in of_b:
                    self.line(f"{arrays[node]}[padded - {lanes} + j] = real#(0.0)")
        with self.block("for j in range(m):"):
            store(of_b, valid_b, "j")
        with self.block("for i in range(n):"):
            store(of_a, valid_a, "i")
        names = dict(fixed)
        if self.program.keeps_best:
            with self.block("for j in range(padded):"):
                self.line("vector[j] = real#(-1.0)")
        with self.block("for i in range(n):"):
            load(of_a, names, "i")
            with ExitStack() as blocks:
                if near:
                    with self.block("for j in range(padded):"):
                        load(of_b, own := dict(names), "j")
                        self.compute(near, own)
                        self.keep(f"select#({own[near[0]]}, real#(1.0), real#(0.0))")
                    self.open_marked_vectors(blocks, lanes)
                else:
                    blocks.enter_context(self.block("for j in range(padded):"))
                load(of_b, names, "j")
                self.compute([value], names)
                self.keep(names[value])

    def open_marked_vectors(self, blocks: ExitStack, lanes: int) -> None:
        """A loop over just those vectors of the row that hold something other than 0."""
        blocks.enter_context(self.block(f"for first in range(0, padded, {lanes}):"))
        self.line("marks = bits#(real#(0.0))")
        with self.block(f"for j in range({lanes}):"):
            self.line("marks |= bits#(out[i * stride + first + j])")
        blocks.enter_context(self.block("if marks:"))
        blocks.enter_context(self.block(f"for j in range(first, first + {lanes}):"))

    def keep(self, value: str) -> None:
        if self.program.keeps_best:
            # Without the added 0, compilers skip the store of an unchanged value, by a slow mask.
            for target, new in (("vector[j]", "real#(i)"), ("out[j]", value)):
                self.line(f"{target} = select#({value} > out[j], {new}, {target}) + real#(0.0)")
        else:
            self.line(f"out[i * stride + j] = {value}")


def _literal(value: float) -> str:
    if math.isfinite(value):
        return repr(float(value))
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def print_program(program: Program, precision: Precision) -> Listing:
    printer = _Loops(program, precision)
    printer.line("faults = bits#(real#(0.0))")
    *special, general = program.bodies
    for body in special:
        tests = (
            f"parameters[{program.parameters.index(name)}] == {_literal(value)}"
            for name, value in body.when.items()
        )
        with printer.block(f"if {' and '.join(tests)}:"):
            printer.body(body)
            printer.line("return faults != 0")
    printer.body(general)
    printer.line("return faults != 0")
    return printer.listing
