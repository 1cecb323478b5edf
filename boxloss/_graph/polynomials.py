"""Short polynomials, derived from Taylor series instead of stored as tables."""

import math
from fractions import Fraction
from functools import cache

from .nodes import Node, number

_TAYLOR = {
    "exp": lambda k: Fraction(1, math.factorial(k + 1)),  # (exp(x) - 1) / x, in x
    "atan": lambda k: Fraction((-1) ** (k + 1), 2 * k + 3),  # (atan(x) - x) / x³, in x²
    "atanh": lambda k: Fraction(1, 2 * k + 3),  # (atanh(x) - x) / x³, in x²
}


@cache
def _economised(series: str, low: float, high: float, tolerance: float) -> list[float]:
    """Cancel the top terms with Chebyshev polynomials while the error stays in `tolerance`."""
    terms = [_TAYLOR[series](k) for k in range(26)]
    start, stop = (Fraction(edge).limit_denominator(1000) for edge in (low, high))
    scale, shift = 2 / (stop - start), (start + stop) / (start - stop)
    zero = Fraction(0)
    chebyshev = [[Fraction(1)], [shift, scale]]
    while len(chebyshev) < len(terms):
        older, last = chebyshev[-2:]
        aligned = zip([zero, *last], [*last, zero], [*older, zero, zero], strict=True)
        chebyshev.append([2 * scale * up + 2 * shift * same - old for up, same, old in aligned])

    error = zero
    while True:
        basis = chebyshev[len(terms) - 1]
        amount = terms[-1] / basis[-1]
        error += abs(amount)
        if error > tolerance:
            return [float(term) for term in terms]
        terms = [term - amount * part for term, part in zip(terms, basis, strict=True)][:-1]


def polynomial(series: str, x: Node, low: float, high: float, tolerance: float) -> Node:
    """The named series at `x`, within `tolerance` for `low <= x <= high`."""
    *rest, top = _economised(series, low, high, tolerance)
    total = number(top)
    for coefficient in reversed(rest):
        total = total * x + coefficient
    return total
