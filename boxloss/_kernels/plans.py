"""Turn a call's options into a `Plan`: the kernels and parameters that a driver needs."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from .._formulas.catalog import (
    INTERSECTION,
    OVERLAP_DEPTH,
    FormulaLike,
    as_box_loss,
    as_metric,
    for_format,
)
from .._formulas.definition import Definition, Formula
from .._formulas.encodings import GEOMETRY_OF, WIDTHS, check_format, check_placed
from .._formulas.formats import POLICIES
from .._formulas.geometries import UPRIGHT
from .._formulas.kinds import METRIC
from .._graph.precision import PRECISIONS
from .._native import cpu, plan
from .._wording import check_choice
from .programs import ROLES, Program, formula_key, formula_program, shared_program

ENGINES = ("auto", "cython", "numba")
_PREBUILT: dict[str, int] = cpu.load("kernels").ADDRESSES
_NUMBA_ADDRESSES: WeakKeyDictionary[Definition, dict[tuple[str, str], int]] = WeakKeyDictionary()


def _compiled(program: Program, dtype: str) -> int:
    from .numba_engine import kernel_address  # importing Numba takes most of a second

    return kernel_address(program, PRECISIONS[dtype])


@cache
def _shared_address(key: str, dtype: str) -> int:
    return _compiled(shared_program(key), dtype)


class Plan(plan.Plan):
    """Kernels are looked up when a driver first asks for them, in the calling thread."""

    def __init__(
        self, formula: Formula | None, fmt: str, invalid: str, engine: str, out_fmt: str = ""
    ) -> None:
        self.geometry = GEOMETRY_OF[check_format("fmt", fmt)]
        check_choice("invalid", invalid, POLICIES)
        check_choice("engine", engine, ENGINES)
        self._formula = formula and for_format(formula, fmt)
        kind = formula.definition.kind if formula else METRIC
        if engine == "cython" and formula and not formula.definition.built_in:
            raise ValueError(
                f'only built-in formulas are prebuilt: run {formula.name} with engine="auto"'
            )
        if not kind.takes_corners:
            fmt, invalid = "xyxy", "empty"
        self.fmt, self.invalid, self.engine, self.out_fmt = (
            fmt,
            invalid,
            engine,
            out_fmt or self.geometry.name,
        )
        decodes = kind.takes_corners and (fmt, invalid) != ("xyxy", "raise")
        values = list(formula.parameters.values()) if formula else []
        super().__init__(values, POLICIES.index(invalid), decodes, WIDTHS[fmt])

    @property
    def formula(self) -> Formula:
        assert self._formula is not None, "this plan only converts boxes"
        return self._formula

    def address(self, role_number: int, dtype: str) -> int:
        return self._address(list(ROLES)[role_number], dtype)

    def _address(self, role: str, dtype: str) -> int:
        if shared := ROLES[role].shared:
            key = shared.format(fmt=self.fmt, out_fmt=self.out_fmt)
            return _PREBUILT.get(f"{key}_{dtype}") or _shared_address(key, dtype)
        if role == "depth":
            depth = OVERLAP_DEPTH if self.geometry is UPRIGHT else INTERSECTION.on(self.geometry)
            assert depth is not None
            return _PREBUILT[f"{formula_key(depth, 'tile')}_{dtype}"]
        definition = self.formula.definition
        key = f"{formula_key(definition, role)}_{dtype}"
        if definition.built_in and self.engine != "numba" and key in _PREBUILT:
            return _PREBUILT[key]
        known = _NUMBA_ADDRESSES.setdefault(definition, {})
        if (role, dtype) not in known:
            known[role, dtype] = _compiled(formula_program(definition, role), dtype)
        return known[role, dtype]


class TargetGradientPlan(Plan):
    """Gives the gradient by the target, to a driver that is handed the target first."""

    def _address(self, role: str, dtype: str) -> int:
        return super()._address("target_gradient" if role == "gradient" else role, dtype)


class PlanCache(dict[tuple[Any, ...], Plan]):
    """Plans by their options. A dictionary look-up is all that a repeated call pays."""

    def __init__(self, make: Callable[..., Plan]) -> None:
        self._make = make

    def __missing__(self, options: tuple[Any, ...]) -> Plan:
        made = self._make(*options)
        if not callable(options[0]):  # a bare function may read globals that change: trace it anew
            if len(self) >= 256:
                self.clear()
            self[options] = made
        return made


def _all_pairs_plan(metric: FormulaLike, fmt: str, invalid: str, engine: str) -> Plan:
    return Plan(as_metric(metric), check_placed("fmt", fmt), invalid, engine)


ALL_PAIRS_PLANS = PlanCache(_all_pairs_plan)
ALIGNED_PLANS = PlanCache(lambda metric, *options: Plan(as_metric(metric), *options))
BOX_LOSS_PLANS = PlanCache(lambda loss, *options: Plan(as_box_loss(loss), *options))
