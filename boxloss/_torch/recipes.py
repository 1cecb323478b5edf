"""What an operator is to compute. It travels as text and numbers, so exported programs keep it."""

import math
from dataclasses import dataclass
from functools import lru_cache

from .._formulas import formats
from .._formulas.catalog import for_format, formula_from_text
from .._formulas.definition import Definition, Formula
from .._formulas.encodings import WIDTHS, in_range
from .._formulas.kinds import ROW_A, ROW_B, A, B
from .._formulas.sizes import keeping_sizes
from .._formulas.whole import on_given_boxes
from .._graph.derivatives import gradients
from .._graph.nodes import Node, bind, number, where
from .._kernels.programs import default_exponents, role_graph
from .._wording import check_choice


@dataclass(frozen=True)
class Outputs:
    """Graphs that a back end evaluates together. It holds no value that would force a recompile."""

    definition: Definition
    role: str  # "loss", "value" or "best"
    fmt: str
    invalid: str
    exponents: tuple[tuple[str, float], ...]  # parameters that are at their usual powers
    normalized: bool = False
    by_a: bool = False
    by_b: bool = False

    def graphs(self) -> list[Node]:
        """The value, then those asked for of the normalizer and the gradients by `a` and `b`."""
        definition, width = (
            self.definition,
            WIDTHS[self.fmt] if self.definition.kind.family == "boxes" else 1,
        )
        main = role_graph(definition, self.role)
        roots = [main, role_graph(definition, "normalizer")] if self.normalized else [main]
        roots = [
            on_given_boxes(definition, root, self.fmt, self.invalid)
            for root in bind(roots, dict(self.exponents))
        ]
        inputs = [*ROW_A[: width * self.by_a], *ROW_B[: width * self.by_b]]
        roots += gradients({roots[0]: number(1)}, inputs)
        roots = keeping_sizes(definition, roots, self.fmt, self.invalid)
        # A minimum or a comparison would drop NaN, and a loss scaler must see it in the gradient.
        if definition.kind.family == "boxes":
            defined = in_range(ROW_A, self.fmt) & in_range(ROW_B, self.fmt)
        else:
            defined = (A[0] == A[0]) & (B[0] == B[0])
        return [where(defined, root, math.nan) for root in roots]


@dataclass(frozen=True, eq=False)
class Recipe:
    formula: Formula
    role: str  # "loss", or "value" for a metric
    fmt: str
    invalid: str
    exponents: tuple[tuple[str, float], ...]

    def outputs(
        self, normalized: bool = False, by_a: bool = False, by_b: bool = False, role: str = ""
    ) -> Outputs:
        fixed = self.formula.definition, role or self.role, self.fmt, self.invalid, self.exponents
        return Outputs(*fixed, normalized, by_a, by_b)


def recipe_text(role: str, fmt: str, invalid: str, formula_text: str) -> str:
    return f"{role}|{fmt}|{invalid}|{formula_text}"


@lru_cache(256)
def read_recipe(text: str, *parameters: float) -> Recipe:
    role, fmt, invalid, formula_text = text.split("|", 3)
    formula = for_format(formula_from_text(formula_text, parameters), fmt)
    definition, values = formula.definition, formula.parameters
    if role == "value" and not definition.kind.is_metric:
        raise ValueError(f"{formula.name} is a loss, not a metric: pass it to box_loss")
    check_choice("invalid", invalid, formats.POLICIES)
    usual = default_exponents(definition, definition.graph)
    exponents = tuple(usual.items()) if usual.items() <= values.items() else ()
    return Recipe(formula, role, fmt, "empty" if invalid == "raise" else invalid, exponents)
