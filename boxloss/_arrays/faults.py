"""Say what is wrong and where. Drivers only report that some row was bad."""

from typing import Any, NoReturn

import numpy as np

from .._formulas.encodings import ANGLES
from .._graph.angles import LARGEST_ANGLE
from .._graph.precision import PRECISIONS
from .._kernels.plans import Plan
from .._kernels.programs import INVERTED
from .._native import elementwise
from .._native.rows import result_dtype
from .._types import Array


class BadBoxError(ValueError):
    """A box that a function cannot take: `argument[index]`, and what is wrong with it.

    `advice` speaks of that function's other rows and options.
    """

    def __init__(self, argument: str, index: tuple[int, ...], problem: str, advice: str) -> None:
        super().__init__(argument, index, problem, advice)
        self.argument, self.index, self.problem, self.advice = argument, index, problem, advice

    def __str__(self) -> str:
        row = f" (row {self.index[0]})" if len(self.index) == 1 else ""
        return f"{_place(self.argument, self.index)}{row} = {self.problem}; {self.advice}"


def _first(bad: Array) -> tuple[int, ...]:
    return tuple(int(axis) for axis in np.unravel_index(bad.argmax(), bad.shape))


def _place(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def _tally(bad: Array, noun: str) -> str:
    count = np.count_nonzero(bad)
    return f"{count:,} of {bad.size:,} {noun} {'is' if count == 1 else 'are'} bad"


def check_values(values: Array, name: str, good: Any, expected: str) -> None:
    """Raise for the first of `values` that is not `good`."""
    if not np.all(good):
        bad = ~np.asarray(good)
        index = _first(bad)
        raise ValueError(
            f"{_place(name, index)} is {values[index]!s}, but must be {expected}; "
            f"{_tally(bad, 'values')}"
        )


def check_boxes(plan: Plan, counted: Any = None, /, **arrays: Array) -> None:
    """Raise for the first bad box, among the rows marked in `counted` if that is given."""
    dtype = result_dtype(*arrays.values())
    for name, boxes in arrays.items():
        codes = elementwise.faults(plan, boxes, dtype == np.float64, None)
        bad = codes != 0 if counted is None else (codes != 0) & counted
        if not bad.any():
            continue
        index = _first(bad)
        advice = ""
        if codes[index] == INVERTED and plan.fmt == "quad":
            problem = "crosses itself: its corners must go round it in order"
            advice = '. Pass invalid="reorder" to put them in order'
        elif codes[index] == INVERTED:
            problem = "is inverted: its width or height is negative"
            advice = (
                f". Is fmt={plan.fmt!r} right for these boxes? "
                'If so, pass invalid="empty" to count them as boxes of no size'
            )
        elif plan.fmt in ANGLES and LARGEST_ANGLE < abs(boxes[index][4]) < np.inf:
            problem = f"has an angle beyond ±{LARGEST_ANGLE:g}"
        elif np.isfinite(boxes[index]).all():
            limit = PRECISIONS[dtype.name].farthest
            problem = f"is too large to square: {dtype.name} coordinates must be within ±{limit:g}"
        else:
            problem = "is not finite"
        values = ", ".join(map(str, boxes[index]))
        raise BadBoxError(name, index, f"[{values}] {problem}", _tally(bad, "rows") + advice)


def changed_during_call() -> RuntimeError:
    return RuntimeError("an input was changed, by another thread or process, while it was read")


def raise_bad_boxes(plan: Plan, counted: Any = None, /, **arrays: Array) -> NoReturn:
    check_boxes(plan, counted, **arrays)
    raise changed_during_call()
