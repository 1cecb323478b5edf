"""What each kernel computes, apart from how it is printed or compiled."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from .._formulas import formats
from .._formulas.catalog import BUILT_INS, HELPERS
from .._formulas.ceilings import SCENE_PARAMETERS
from .._formulas.definition import Definition
from .._formulas.kinds import ALWAYS, A, B
from .._formulas.whole import partner_search
from .._graph.derivatives import gradients
from .._graph.nodes import (
    LARGEST,
    Node,
    apply,
    bind,
    exp,
    in_order,
    leaf,
    minimum,
    number,
    substitute,
    where,
)

OUT_OF_RANGE, INVERTED = 1, 2  # what the "faults" kernels give for a bad box
_POLICY = leaf("parameter", "policy")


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
    valid_a: Node = ALWAYS
    valid_b: Node = ALWAYS
    tiled: bool = False
    keeps_best: bool = False  # of each column of the tile, in place of the tile


class Role(NamedTuple):
    """A job that drivers ask a kernel to do."""

    # A formula's own kernel computes this graph. None where the formula has no such kernel.
    graph: Callable[[Definition], Node | None] | None = None
    tiled: bool = False
    keeps_best: bool = False
    prebuilt: bool = True  # or else Numba compiles it when it is asked for
    with_gradient: bool = False  # by the kernel's first input
    swapped: bool = False  # the kernel takes the formula's second argument first
    shared: str | None = None  # or else every formula uses the kernel of this name


def _metric(definition: Definition) -> Node | None:
    return definition.graph if definition.kind.is_metric else None


def _partners(definition: Definition) -> Node | None:
    return partner_search(definition)[0] if definition.kind.is_metric else None


ROLES = {
    # The metric, for every pair of two blocks, and row against row.
    "tile": Role(_metric, tiled=True),
    "value": Role(_metric),
    "loss": Role(lambda d: d.loss_graph),
    "gradient": Role(lambda d: d.loss_graph, with_gradient=True),
    "target_gradient": Role(
        lambda d: d.loss_graph, with_gradient=True, swapped=True, prebuilt=False
    ),
    # The best partner of each box of the first set, which the vectors run along.
    "best": Role(_partners, tiled=True, keeps_best=True, swapped=True),
    # The weight that reduction="normalized" sums.
    "normalizer": Role(lambda d: d.trace(d.normalizer) if d.normalizer else None),
    # An upper bound for boxes inside regions.
    "ceiling": Role(lambda d: d.trace(d.ceiling) if d.ceiling else None, tiled=True),
    # As "tile": positive where the intersection is.
    "depth": Role(shared="overlap_depth_metric_tile"),
    # From the caller's format to corners, checked and repaired, and why that refuses a box.
    "decode": Role(shared="{fmt}_to_{out_fmt}"),
    "faults": Role(shared="{fmt}_faults"),
    # From a gradient by corners to one by the caller's format.
    "pullback": Role(shared="{fmt}_pullback"),
}


def role_graph(definition: Definition, role: str) -> Node:
    trace = ROLES[role].graph
    graph = trace(definition) if trace else None
    assert graph is not None, f"{definition.name} has no {role} kernel"
    return graph


def default_exponents(definition: Definition, graph: Node) -> dict[str, float]:
    """A run-time power costs a log and an exp, so these values get a loop of their own."""
    exponents = (node.args[1] for node in in_order([graph]) if node.op == "pow")
    names = (node.value for node in exponents if node.op == "parameter")
    return {name: value for name in names if (value := definition.defaults[name]) is not None}


def formula_program(definition: Definition, role_name: str) -> Program:
    """The kernel that plays a role for a formula."""
    role, kind = ROLES[role_name], definition.kind
    graph, valid_a, valid_b = role_graph(definition, role_name), kind.valid_a, kind.valid_b
    if role.swapped:
        swap = dict(zip((*A, *B), (*B, *A), strict=True))
        graph, valid_b, valid_a = (substitute(node, swap) for node in (graph, valid_a, valid_b))

    def body(when: Mapping[str, float]) -> Body:
        [value] = bind([graph], when)
        vector = gradients({value: number(1)}, A[: kind.width]) if role.with_gradient else []
        return Body(value, vector, when)

    usual = default_exponents(definition, graph)
    bodies = [body(usual), body({})] if usual else [body({})]
    parameters = [*definition.defaults, *(SCENE_PARAMETERS if role_name == "ceiling" else ())]
    return Program(bodies, kind.width, parameters, valid_a, valid_b, role.tiled, role.keeps_best)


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


def _prebuilt_roles(definition: Definition) -> Iterator[str]:
    for name, role in ROLES.items():
        wanted = name == "tile" if definition in HELPERS else role.prebuilt
        if wanted and role.graph and role.graph(definition) is not None:
            yield name


def formula_key(definition: Definition, role: str) -> str:
    return f"{definition.name}_{definition.kind.name}_{role}"


def prebuilt_programs() -> dict[str, Callable[[], Program]]:
    """Every kernel that is compiled when the package is built."""
    programs: dict[str, Callable[[], Program]] = {
        formula_key(definition, role): partial(formula_program, definition, role)
        for definition in BUILT_INS
        for role in _prebuilt_roles(definition)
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
