"""What each kernel computes, apart from how it is printed or compiled."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from .._formulas import formats
from .._formulas.catalog import BUILT_INS, HELPERS
from .._formulas.ceilings import SCENE_PARAMETERS
from .._formulas.definition import BOX_KINDS, A, B, Definition
from .._graph.derivatives import gradients
from .._graph.nodes import LARGEST, Node, apply, bind, exp, in_order, leaf, minimum, number, where

OUT_OF_RANGE, INVERTED = 1, 2  # what the "faults" kernels give for a bad box
_POLICY = leaf("parameter", "policy")
_ALWAYS = leaf("truth", True)


class Body(NamedTuple):
    """One loop. It runs if the parameters have the values in `when`, or if it is the last."""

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
    parameters = [*definition.defaults, *(SCENE_PARAMETERS if role == "ceiling" else ())]
    return Program(bodies, width, parameters, valid_a, valid_b, role in ("tile", "ceiling"))


def _acceptable(fmt: str) -> tuple[Node, Node]:
    """Whether a box is in range, and whether the policy lets its sides pass."""
    x, y = formats.FORMATS[fmt].spans(A)
    in_range = formats.in_range(A) & formats.in_range([x.low, y.low, x.high, y.high])
    least_side = where(_POLICY == formats.POLICIES.index("raise"), 0, -math.inf)
    return in_range, minimum(x.size, y.size) >= least_side


def _faults(fmt: str) -> Program:
    in_range, ordered = _acceptable(fmt)
    code = where(in_range, where(ordered, 0, INVERTED), OUT_OF_RANGE)
    return Program([Body(code, [])], 4, ["policy"])


def _conversion(source: str, target: str) -> Program:
    def body(policy: int) -> Body:
        spans = formats.FORMATS[source].spans(A)
        if formats.POLICIES[policy] != "raise":
            spans = formats.repaired(spans[0], policy), formats.repaired(spans[1], policy)
        return Body(None, formats.FORMATS[target].values(*spans), {"policy": policy})

    # One loop for each policy: GCC does not vectorise a loop that chooses between them.
    in_range, ordered = _acceptable(source)
    return Program([*map(body, range(len(formats.POLICIES)))], 4, ["policy"], in_range & ordered)


def _pullback(fmt: str) -> Program:
    """From a gradient `b` by the corners to the gradient by the box `a` as it was given."""
    seeds = dict(zip(formats.corners(A, fmt, _POLICY), B, strict=True))
    return Program([Body(None, gradients(seeds, A))], 4, ["policy"])


def _roles(definition: Definition) -> Iterator[str]:
    if definition.kind == "metric":
        yield "tile"
    if definition not in HELPERS:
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
    return programs


def exponentials() -> dict[str, Callable[[], Program]]:
    """The inner loop of softmax, for usual logits and for any. `_ext/loops.pyx` includes them."""
    x = A[0]
    return {
        "quick_exp": lambda: Program([Body(apply("exp_in_range", x), [])], 1, [], abs(x) <= 80),
        "exp": lambda: Program([Body(exp(x), [])], 1, [], abs(x) <= LARGEST),
    }
