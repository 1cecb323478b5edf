"""What the back ends agree on about types and shapes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .._graph.precision import FLOAT32, FLOAT64
from .recipes import Recipe

PRECISION_OF = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_GRADIENT_PAIRS = 1 << 23


class Rowwise(NamedTuple):
    """A call that pairs row with row. `a` and `b` have one shape, unless `b` holds labels."""

    recipe: Recipe
    a: Tensor
    b: Tensor
    weights: Tensor | None  # one for each row, of any sign
    reduction: str
    by_a: bool
    by_b: bool


# The value, and its gradients by `a` and `b` where they were asked for.
Results = tuple[Tensor, Tensor | None, Tensor | None]


def working_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32


def result_dtype(recipe: Recipe, a: Tensor, b: Tensor) -> torch.dtype:
    """Labels do not count."""
    return working_dtype(a, a if recipe.formula.definition.kind.family == "softmax" else b)


def rows_of(recipe: Recipe, a: Tensor) -> torch.Size:
    return a.shape if recipe.formula.definition.kind.family == "binary" else a.shape[:-1]


def bands(a: Tensor, b: Tensor, most_pairs: int) -> Iterator[slice]:
    """Runs of the rows of `a`, shape (..., N, 4), that each meet `b` in few enough pairs."""
    step = max(1, most_pairs // max(1, b.shape[:-1].numel()))
    return (slice(start, start + step) for start in range(0, a.shape[-2], step))


def gradients_by_bands(
    rowwise: Callable[[Rowwise], Results],
    recipe: Recipe,
    a: Tensor,
    b: Tensor,
    seed: Tensor,
    by_a: bool,
    by_b: bool,
) -> tuple[Tensor, Tensor]:
    """A matrix's backward pass, from the gradients of its pairs. One not asked for is empty."""
    sums_a, sums_b = seed.new_zeros(a.shape if by_a else 0), seed.new_zeros(b.shape if by_b else 0)
    for band in bands(a, b, _GRADIENT_PAIRS):
        rows, columns = torch.broadcast_tensors(a[..., band, None, :], b.unsqueeze(-3))  # type: ignore[no-untyped-call]
        call = Rowwise(recipe, rows, columns, seed[..., band, :], "sum", by_a, by_b)
        _, slopes_a, slopes_b = rowwise(call)
        if slopes_a is not None:
            sums_a[..., band, :] = slopes_a.sum(-2)
        if slopes_b is not None:
            sums_b += slopes_b.sum(-3)
    return sums_a, sums_b


def or_one(divisor: Tensor) -> Tensor:
    """A mean of nothing is 0."""
    return torch.where(divisor == 0, 1, divisor)
