"""The two floating-point types that boxloss computes in."""

from typing import NamedTuple


class Precision(NamedTuple):
    bits: int
    mantissa_bits: int
    exponent_bias: int
    farthest: float  # the largest coordinate accepted: sums of squares must stay finite

    @property
    def name(self) -> str:
        return f"float{self.bits}"

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa_bits

    @property
    def tiny(self) -> float:
        return 2.0 ** (1 - self.exponent_bias)

    @property
    def largest(self) -> float:
        return 2.0**self.exponent_bias * (2 - self.epsilon)


FLOAT32 = Precision(32, 23, 127, 1e18)
FLOAT64 = Precision(64, 52, 1023, 1e153)
PRECISIONS = {precision.name: precision for precision in (FLOAT32, FLOAT64)}
