"""What each kernel computes, apart from how it is printed or compiled."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from .._formulas import encodings, formats
from .._formulas.catalog import BOX_FORMULAS, BUILT_INS, HELPERS, INTERSECTION
from .._formulas.ceilings import SCENE_PARAMETERS
from .._formulas.definition import Definition
from .._formulas.encodings import GEOMETRY_OF, ROTATED_FORMATS, WIDTHS
from .._formulas.geometries import QUADRILATERAL, RECTANGLE, UPRIGHT
from .._formulas.geometry import touches
from .._formulas.kinds import ALWAYS, ROW_A, ROW_B, A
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
    near: Node | None = None  # where this is false the value is 0, so a tile may skip it
    width_b: int | None = None  # if it is not `width`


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
    "depth": Role(),
    # From the caller's format to corners, checked and repaired, and why that refuses a box.
    "decode": Role(shared="{fmt}_to_{out_fmt}"),
    "bounds": Role(shared="{fmt}_to_bounds"),  # as "decode", to the hull that an index holds
    "sizes": Role(shared="{fmt}_sizes"),  # whether corners keep the sizes that were given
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
        swap = dict(zip((*ROW_A, *ROW_B), (*ROW_B, *ROW_A), strict=True))
        graph, valid_b, valid_a = (substitute(node, swap) for node in (graph, valid_a, valid_b))

    def body(when: Mapping[str, float]) -> Body:
        [value] = bind([graph], when)
        vector = gradients({value: number(1)}, ROW_A[: kind.width]) if role.with_gradient else []
        return Body(value, vector, when)

    usual = default_exponents(definition, graph)
    bodies = [body(usual), body({})] if usual else [body({})]
    parameters = [*definition.defaults, *(SCENE_PARAMETERS if role_name == "ceiling" else ())]
    near = None
    if role_name == "tile" and definition.disjoint == "zero" and definition.geometry is not UPRIGHT:
        near = touches(*map(definition.geometry.bounds, (ROW_A, ROW_B)))
    shape = role.tiled, role.keeps_best, near
    return Program(bodies, kind.width, parameters, valid_a, valid_b, *shape)


def _faults(fmt: str) -> Program:
    in_range, ordered = encodings.acceptable(ROW_A, fmt, _POLICY)
    code = where(in_range, where(ordered, 0, INVERTED), OUT_OF_RANGE)
    return Program([Body(code, [])], WIDTHS[fmt], ["policy"])


def _size_loss(fmt: str) -> Program:
    """It reports a fault where rounding the far edge changes a side by too much."""
    spans, share = formats.FORMATS[fmt].spans(A), formats.SIZE_TOLERANCE
    x, y = (~(abs(own.high - own.low - own.size) > abs(own.size) * share) for own in spans)
    return Program([Body(number(0), [])], len(A), ["policy"], x & y)


def _conversion(source: str, target: str) -> Program:
    # One loop for each policy: GCC does not vectorise a loop that chooses between them.
    bodies = [
        Body(None, encodings.converted(ROW_A, source, target, policy), {"policy": policy})
        for policy in range(len(formats.POLICIES))
    ]
    in_range, ordered = encodings.acceptable(ROW_A, source, _POLICY)
    return Program(bodies, WIDTHS[source], ["policy"], in_range & ordered)


def _pullback(fmt: str) -> Program:
    """From a gradient `b` by a kernel's row to the gradient by the box `a` as it was given."""
    row = encodings.decoded(ROW_A, fmt, _POLICY)
    slopes = gradients(dict(zip(row, ROW_B, strict=False)), ROW_A[: WIDTHS[fmt]])
    return Program([Body(None, slopes)], WIDTHS[fmt], ["policy"], width_b=len(row))


def shared_program(key: str) -> Program:
    """By the name that a role's `shared` gives."""
    source, converts, target = key.partition("_to_")
    if converts:
        return _conversion(source, target)
    fmt, _, role = key.rpartition("_")
    return {"faults": _faults, "pullback": _pullback, "sizes": _size_loss}[role](fmt)


# What is used most of the other geometries. Their kernels are long, and Numba compiles the rest.
_PREBUILT_LIFTED = (
    (BOX_FORMULAS["iou"], RECTANGLE, ("tile", "value", "loss", "gradient")),
    (BOX_FORMULAS["probiou"], RECTANGLE, ("tile",)),
    (INTERSECTION, RECTANGLE, ("tile",)),
    (BOX_FORMULAS["iou"], QUADRILATERAL, ("tile", "loss")),
    (INTERSECTION, QUADRILATERAL, ("tile",)),
)


def _prebuilt_roles(definition: Definition) -> Iterator[str]:
    for name, role in ROLES.items():
        wanted = name == "tile" if definition in HELPERS else role.prebuilt
        if wanted and role.graph and role.graph(definition) is not None:
            yield name


def formula_key(definition: Definition, role: str) -> str:
    return f"{definition.name}_{definition.kind.name}_{definition.geometry.name}_{role}"


def prebuilt_programs() -> dict[str, Callable[[], Program]]:
    """Every kernel that is compiled when the package is built."""
    programs: dict[str, Callable[[], Program]] = {
        formula_key(definition, role): partial(formula_program, definition, role)
        for definition in BUILT_INS
        for role in _prebuilt_roles(definition)
    }
    for upright, geometry, roles in _PREBUILT_LIFTED:
        lifted = upright.on(geometry)
        assert lifted is not None
        programs |= {
            formula_key(lifted, own): partial(formula_program, lifted, own) for own in roles
        }
    conversions = [*product(formats.PLACED_FORMATS, repeat=2), ("ltrb", "xyxy"), ("xyxy", "quad")]
    for fmt in ROTATED_FORMATS:
        conversions += [(fmt, target) for target in (GEOMETRY_OF[fmt].name, "bounds", "quad")]
    keys = [f"{source}_to_{target}" for source, target in conversions]
    keys += [f"{fmt}_{role}" for fmt in WIDTHS for role in ("faults", "pullback")]
    keys += [f"{fmt}_sizes" for fmt in formats.SIZED_FORMATS]
    programs |= {key: partial(shared_program, key) for key in keys}
    return programs


def exponentials() -> dict[str, Callable[[], Program]]:
    """The inner loop of softmax, for usual logits and for any. `_ext/loops.pyx` includes them."""
    x = A[0]
    return {
        "quick_exp": lambda: Program([Body(apply("exp_in_range", x), [])], 1, [], abs(x) <= 80),
        "exp": lambda: Program([Body(exp(x), [])], 1, [], abs(x) <= LARGEST),
    }
