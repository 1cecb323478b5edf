"""A formula's function with the facts declared about it, and a formula with parameter values."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal

from .._graph.nodes import Node, leaf, number
from .._lazy import cached_property
from .._wording import check_choice
from .geometries import GEOMETRIES, UPRIGHT, Geometry
from .kinds import ALWAYS, Kind

MAX_PARAMETERS = 16
Disjoint = Literal["zero", "nonpositive", "any"]


class Definition:
    """What all parameter values of a formula share, its compiled kernels included.

    `limits` gives the closed range of each parameter that has one. `ceiling` bounds a metric over
    a region (see ceilings.py), and `normalizer` is the weight that `reduction="normalized"` sums.
    `needs_pixels` is true of a formula that changes when an image is stretched. `upright_only`
    keeps from other shapes a formula that could be lifted, but is not meant for them. `worst_loss`
    bounds a loss that is not largest for boxes far apart. A metric `saturates` if boxes far
    apart tie at its lower bound.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        kind: Kind,
        *,
        lower_bound: float = -math.inf,
        disjoint: Disjoint = "any",
        limits: Mapping[str, tuple[float, float]] | None = None,
        ceiling: Callable[..., Node] | None = None,
        normalizer: Callable[..., Node] | None = None,
        needs_pixels: bool = False,
        worst_loss: float | None = None,
        upright_only: bool = False,
        saturates: bool = False,
    ) -> None:
        self.name: str = getattr(function, "__name__", "formula")
        self.kind, self.lower_bound, self.disjoint = kind, lower_bound, disjoint
        self.limits = limits or {}
        self.ceiling, self.normalizer = ceiling, normalizer
        self.needs_pixels, self.worst_loss = needs_pixels, worst_loss
        self.upright_only, self.saturates, self.geometry = upright_only, saturates, UPRIGHT
        self._lifted: dict[str, Definition | None] = {}
        self.built_in = False
        self.text = self.name  # what `catalog.formula_from_text` finds or rebuilds it from
        self._function = function

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The parameters in kernel order, with None for those that have no default."""
        inputs = len(self.kind.arguments())
        declared = list(inspect.signature(self._function).parameters.values())
        if not inputs <= len(declared) <= inputs + MAX_PARAMETERS:
            raise TypeError(
                f"{self.name} must take two boxes, then at most {MAX_PARAMETERS} named parameters"
            )
        return {p.name: None if p.default is p.empty else p.default for p in declared[inputs:]}

    def trace(self, function: Callable[..., Any]) -> Node:
        parameters = {name: leaf("parameter", name) for name in self.defaults}
        return number(function(*self.kind.arguments(), **parameters))

    @cached_property
    def graph(self) -> Node:
        return self.trace(self._function)

    @property
    def loss_graph(self) -> Node:
        return 1 - self.graph if self.kind.is_metric else self.graph

    def lift(self, graph: Node) -> Node:
        """A graph of upright boxes, on this definition's geometry."""
        return graph

    def on(self, geometry: Geometry) -> Definition | None:
        """The same formula for other shapes, or None if it has no meaning for them."""
        if geometry is self.geometry or self.kind.family != "boxes":
            return self
        if geometry.name not in self._lifted:
            meant = not self.upright_only and self.kind.takes_corners
            graph = geometry.lift(self.graph) if meant else None
            self._lifted[geometry.name] = None if graph is None else _Lifted(self, geometry, graph)
        return self._lifted[geometry.name]

    def __getstate__(self) -> dict[str, Any]:
        # The graph travels in place of the function, so lambdas and notebook code pickle too.
        traced = {"defaults": self.defaults, "graph": self.graph}
        return {**vars(self), **traced, "_function": None, "_lifted": {}, "geometry": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, geometry=UPRIGHT)


class _Lifted(Definition):
    def __init__(self, upright: Definition, geometry: Geometry, graph: Node) -> None:
        vars(self).update(vars(upright), defaults=upright.defaults, graph=graph)
        self.upright, self.geometry, self.ceiling = upright, geometry, None
        # Decoding has checked the rows.
        self.kind = upright.kind._replace(width=geometry.width, valid_a=ALWAYS, valid_b=ALWAYS)

    def lift(self, graph: Node) -> Node:
        lifted = self.geometry.lift(graph)
        assert lifted is not None, "only parts of the formula are lifted"
        return lifted

    def trace(self, function: Callable[..., Any]) -> Node:
        return self.lift(self.upright.trace(function))

    def on(self, geometry: Geometry) -> Definition | None:
        return self.upright.on(geometry)

    def __reduce__(self) -> tuple[Any, ...]:
        return _lifted, (self.upright, self.geometry.name)


def _lifted(upright: Definition, geometry: str) -> Definition | None:
    return upright.on(GEOMETRIES[geometry])


class Formula:
    """A metric or loss with its parameter values. Make one with `boxloss.formula`."""

    def __init__(self, definition: Definition, parameters: Mapping[str, float | None]) -> None:
        self.definition = definition
        self._values = dict(definition.defaults)
        for name, value in parameters.items():
            if not self._values:
                raise TypeError(f"{self.name} takes no parameters, but got {name}={value!r}")
            check_choice(f"a parameter of {self.name}", name, self._values)
            if value is not None:
                self._values[name] = value
        for name, value in self._values.items():
            self._values[name] = None if value is None else self._checked(name, value)

    def _checked(self, name: str, value: object) -> float:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{self.name}: {name} must be a number, not {value!r}")
        low, high = self.definition.limits.get(name, (-math.inf, math.inf))
        if not low <= float(value) <= high and value != self.definition.defaults[name]:
            raise ValueError(f"{self.name}: {name} must be from {low:g} to {high:g}, not {value}")
        return float(value)

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def label(self) -> str:
        """The name, with any parameters."""
        values = ", ".join(f"{name}={value:g}" for name, value in self.parameters.items())
        return f"{self.name}({values})" if values else self.name

    @property
    def parameters(self) -> dict[str, float]:
        """The value of every parameter."""
        if missing := [name for name, value in self._values.items() if value is None]:
            example = ", ".join(f"{name}=..." for name in missing)
            source = repr(self.name) if self.definition.built_in else self.name
            raise ValueError(f"{self.name} needs parameters: pass formula({source}, {example})")
        return dict(self._values)

    def with_parameters(self, **parameters: float | None) -> Formula:
        return Formula(self.definition, {**self._values, **parameters})

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Formula)
            and self.definition is other.definition
            and self._values == other._values
        )

    def __hash__(self) -> int:
        return hash((self.definition, *self._values.values()))

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._values.items())
        return f"formula({self.name!r}{settings})"
