"""What each kernel computes, apart from how it is printed or compiled."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from .._formulas import formats
from .._formulas.catalog import BUILT_INS, OVERLAP_DEPTH
from .._formulas.definition import BOX_KINDS, A, B, Definition
from .._graph.derivatives import gradients
from .._graph.nodes import LARGEST, Node, bind, exp, in_order, leaf, number, where

OUT_OF_RANGE, INVERTED = 1, 2  # what the "faults" kernels give for a bad box
_POLICY = leaf("parameter", "policy")
_ALWAYS = leaf("truth", True)


class Body(NamedTuple):
    """One loop. It runs when the parameters have the values in `when`."""

    value: Node | None
    vector: list[Node]  # one output per input column: a gradient, or a converted box
    when: Mapping[str, float] = {}


class Program(NamedTuple):
    """A kernel: row against row, or, if `tiled`, every row of `a` against every row of `b`."""

    bodies: list[Body]
    width: int  # numbers in a row of input
    parameters: list[str]
    valid_a: Node = _ALWAYS
    valid_b: Node = _ALWAYS
    tiled: bool = False


def _is_unit(x: Node) -> Node:
    return (x >= 0) & (x <= 1)


def _validity(kind: str) -> tuple[Node, Node]:
    if kind == "offsets":
        return formats.in_range(A), formats.in_range(B)
    if kind in BOX_KINDS:
        return formats.is_valid(A), formats.is_valid(B)
    if kind.startswith("softmax"):  # the driver has checked the whole row
        return _ALWAYS, _ALWAYS
    return abs(A[0]) <= LARGEST if kind == "binary_logits" else _is_unit(A[0]), _is_unit(B[0])


def _default_exponents(definition: Definition, graph: Node) -> dict[str, float]:
    exponents = (node.args[1] for node in in_order([graph]) if node.op == "pow")
    names = (node.value for node in exponents if node.op == "parameter")
    return {name: value for name in names if (value := definition.defaults[name]) is not None}


def formula_program(definition: Definition, role: str) -> Program:
    """The kernel that plays `role` for a formula. `_ext/plan.pxd` describes the roles."""
    if role in ("tile", "value"):
        graph = definition.graph
    elif role in ("loss", "gradient"):
        graph = definition.loss_graph
    else:
        graph = definition.trace(getattr(definition, role))
    width = 4 if definition.kind in BOX_KINDS else 1

    def body(when: Mapping[str, float]) -> Body:
        [value] = bind([graph], when)
        vector = gradients({value: number(1)}, A[:width]) if role == "gradient" else []
        return Body(value, vector, when)

    # A run-time power costs a log and an exp, so the default exponents get a loop of their own.
    usual = _default_exponents(definition, graph)
    bodies = [body(usual), body({})] if usual else [body({})]
    valid_a, valid_b = _validity(definition.kind)
    parameters = list(definition.defaults)
    return Program(bodies, width, parameters, valid_a, valid_b, role in ("tile", "ceiling"))


def _fault(fmt: str) -> Node:
    x, y = formats.FORMATS[fmt].spans(A)
    in_range = formats.in_range(A) & formats.in_range([x.low, y.low, x.high, y.high])
    refused = ((x.size < 0) | (y.size < 0)) & (_POLICY == formats.POLICIES.index("raise"))
    return where(in_range, where(refused, INVERTED, 0), OUT_OF_RANGE)


def _faults(fmt: str) -> Program:
    return Program([Body(_fault(fmt), [])], 4, ["policy"])


def _conversion(source: str, target: str) -> Program:
    x, y = (formats.repaired(span, _POLICY) for span in formats.FORMATS[source].spans(A))
    converted = formats.FORMATS[target].values(x, y)
    return Program([Body(None, converted)], 4, ["policy"], _fault(source) == 0)


def _pullback(fmt: str) -> Program:
    """From a gradient `b` by the corners to the gradient by the box `a` as it was given."""
    seeds = dict(zip(formats.corners(A, fmt, _POLICY), B, strict=True))
    return Program([Body(None, gradients(seeds, A))], 4, ["policy"])


def _roles(definition: Definition) -> Iterator[str]:
    if definition.kind == "metric":
        yield "tile"
    if definition is not OVERLAP_DEPTH:
        yield from ("loss", "gradient", *["value"] * (definition.kind == "metric"))
    yield from (role for role in ("ceiling", "normalizer") if getattr(definition, role))


def formula_key(definition: Definition, role: str) -> str:
    return f"{definition.name}_{definition.kind}_{role}"


def prebuilt_programs() -> dict[str, Callable[[], Program]]:
    """Every kernel that is compiled when the package is built."""
    programs: dict[str, Callable[[], Program]] = {
        formula_key(definition, role): partial(formula_program, definition, role)
        for definition in BUILT_INS
        for role in _roles(definition)
    }
    for source, target in (*product(formats.PLACED_FORMATS, repeat=2), ("ltrb", "xyxy")):
        programs[f"{source}_to_{target}"] = partial(_conversion, source, target)
    for fmt in formats.FORMATS:
        programs[f"{fmt}_faults"] = partial(_faults, fmt)
        programs[f"{fmt}_pullback"] = partial(_pullback, fmt)
    programs["decay"] = lambda: Program([Body(exp(-abs(A[0])), [])], 1, [])
    return programs
