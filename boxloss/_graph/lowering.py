"""Rewrites that leave only the operations a back end has.

A call to libm stops a loop from vectorising and differs between compilers, so the CPU kernels
get every function as arithmetic. ONNX keeps its own Exp, Log and Pow, but CUDA has no Atan.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from .nodes import (
    TINY,
    Node,
    Value,
    apply,
    exp,
    fraction,
    in_order,
    log,
    log1p,
    maximum,
    minimum,
    number,
    rewrite,
    where,
)
from .polynomials import polynomial
from .precision import Precision

Rules = Mapping[str, Callable[..., Node]]

# ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
_LN2_HEAD = 355 / 512
_LN2_TAIL = -2.1219444005469058e-4


def quotient(a: Value, b: Value) -> Node:
    """Plain IEEE division."""
    return apply("quotient", a, b)


def _rounded_sum(a: Value, b: Value) -> Node:
    """A sum whose rounding matters, so constants must not be folded in Python's doubles."""
    return apply("rounded_add", a, b)


def _safe_division(_: Precision, a: Node, b: Node) -> Node:
    return where(b == 0, 0, quotient(a, b))


def _first_quadrant_atan2(precision: Precision, y: Node, x: Node) -> Node:
    # Measure from the nearest of 0, 45 and 90 degrees: at most 22.5 degrees are left.
    small, large = minimum(x, y), maximum(x, y)
    diagonal = number(small > large * math.tan(math.pi / 8))
    tangent = fraction(small - large * diagonal, large + small * diagonal)
    square = tangent * tangent
    series = polynomial("atan", square, 0, 0.172, precision.epsilon * 2)
    angle = tangent + tangent * square * series + diagonal * (math.pi / 4)
    return abs(number(y > x) * (math.pi / 2) - angle)


def _atan2(precision: Precision, y: Node, x: Node) -> Node:
    angle = _first_quadrant_atan2(precision, abs(y), abs(x))
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


def _log1p(_: Precision, x: Node) -> Node:
    rounded = _rounded_sum(x, 1)
    return log(rounded) + (x - (rounded - 1)) / rounded


def _sigmoid(_: Precision, x: Node) -> Node:
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) * quotient(1, 1 + decay)


def _rounding_shift(precision: Precision) -> float:
    """Adding this rounds a number to an integer, which lands in the low bits of the sum."""
    return 1.5 * 2.0**precision.mantissa_bits


def _round(precision: Precision, x: Node) -> Node:
    return _rounded_sum(x, _rounding_shift(precision)) - _rounding_shift(precision)


def _exp_in_range(precision: Precision, x: Node, doublings: int = 0) -> Node:
    # exp(x) = 2^n exp(r). The power is built from bits, less the `doublings` that are kept apart.
    shift = _rounding_shift(precision) + precision.exponent_bias - doublings
    shifted = _rounded_sum(x * (1 / math.log(2)), shift)
    n = shifted - shift
    r = x - n * _LN2_HEAD - n * _LN2_TAIL
    series = 1 + r * polynomial("exp", r, -0.348, 0.348, precision.epsilon * 2)
    return series * (1 << doublings) * apply("low_bits_to_exponent", shifted)


def _exp(precision: Precision, x: Node) -> Node:
    power = _exp_in_range(precision, x, doublings=1)  # so that the top binade stays finite
    result = where(x < math.log(precision.tiny * 2), 0, power)
    never_positive = x.op == "neg" and x.args[0].op == "abs"
    if never_positive:
        return result
    return where(x > math.log(precision.largest), math.inf, result)


def _twice_atanh(precision: Precision, s: Node, largest_square: float) -> Node:
    """ln((1 + s) / (1 - s)) for small s."""
    square = s * s
    series = polynomial("atanh", square, 0, largest_square, precision.epsilon / largest_square / 2)
    return (s + s * square * series) * 2


def _log(precision: Precision, x: Node) -> Node:
    subnormal = x < TINY
    normal = where(subnormal, x * 2.0**precision.mantissa_bits, x)
    mantissa = apply("mantissa", normal)
    high = mantissa > math.sqrt(2)
    mantissa = where(high, mantissa * 0.5, mantissa)
    offset = 2.0**precision.mantissa_bits + precision.exponent_bias
    n = apply("exponent_to_low_bits", normal) - offset
    n = n + high - where(subnormal, precision.mantissa_bits, 0)
    rest = _twice_atanh(precision, quotient(mantissa - 1, mantissa + 1), 0.03)
    result = where(x < math.inf, n * _LN2_HEAD + (n * _LN2_TAIL + rest), x)
    return where(x > 0, result, where(x == 0, -math.inf, math.nan))


def _softplus_by_series(precision: Precision, x: Node) -> Node:
    decay = exp(-abs(x))
    return maximum(x, 0) + _twice_atanh(precision, quotient(decay, 2 + decay), 0.112)


def _pow(precision: Precision, base: Node, exponent: Node) -> Node:
    def is_whole(x: Node) -> Node:
        return _round(precision, x) == x

    size = where(exponent == 0, 1, exp(exponent * log(abs(base))))
    sign = where(is_whole(exponent * 0.5), 1, where(is_whole(exponent), -1, math.nan))
    return where(base < 0, sign * size, size)


def _alternating_series(precision: Precision, x: Node, first_power: int) -> Node:
    """The cosine's, or the sine's over x, for x within an eighth of a turn."""
    series = number(1)
    for k in range(5 if precision.bits == 32 else 9, 0, -1):
        power = 2 * k + first_power
        series = 1 - x * x * (1 / (power * (power - 1))) * series
    return series


PORTABLE_RULES: dict[str, Callable[..., Node]] = {
    "round": _round,
    "small_cos": lambda precision, x: _alternating_series(precision, x, 0),
    "small_sin": lambda precision, x: x * _alternating_series(precision, x, 1),
    "cos_of_box": lambda _, box: number(1),
    "sin_of_box": lambda _, box: number(0),
    "with_gradient_of": lambda _, value, stand_in: value,
    "div": _safe_division,
    "first_quadrant_atan2": _first_quadrant_atan2,
    "atan2": _atan2,
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "softplus": lambda _, x: maximum(x, 0) + log1p(exp(-abs(x))),
}
CPU_RULES: Rules = {
    **PORTABLE_RULES,
    "fraction": _safe_division,
    "exp": _exp,
    "exp_in_range": _exp_in_range,
    "log": _log,
    "softplus": _softplus_by_series,
    "pow": _pow,
}


def lower(roots: Sequence[Node], precision: Precision, rules: Rules) -> list[Node]:
    """Apply `rules` until none of their operations is left, and fill in the dtype's limits."""

    def step(node: Node) -> Node:
        if node.op == "limit":
            return number(getattr(precision, node.value))
        return rules[node.op](precision, *node.args) if node.op in rules else node

    while any(node.op in rules or node.op == "limit" for node in in_order(roots)):
        roots = rewrite(roots, step)
    return list(roots)
