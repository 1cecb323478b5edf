"""`assign`: the least-cost assignment of each matrix in a batch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._machine import in_threads
from .._types import Indices
from .faults import check_values
from .inputs import as_flags, as_numbers, detached

_WORTH_THREADS = 1 << 18  # cells


class Assignment(NamedTuple):
    """Both of shape (..., min(N, M)), in row order. Slots that a mask leaves over hold -1."""

    rows: Indices
    cols: Indices


def assign(
    costs: ArrayLike, *, mask: ArrayLike | None = None, threads: int | None = None
) -> Assignment:
    """Pair every row, or every column if those are fewer, at the least cost.

    Parameters
    ----------
    costs : array_like, shape (..., N, M)
        Infinity forbids a pair. It is an error if that leaves no complete assignment.
    mask : array_like of bool, optional
        False for padding, which may hold anything: of shape (..., M) for columns, or with as many
        axes as `costs` for pairs.

    Examples
    --------
    >>> assign([[4, 1, 3], [2, 0, 5]])
    Assignment(rows=array([0, 1]), cols=array([1, 0]))
    """
    from scipy.optimize import linear_sum_assignment  # importing SciPy takes longer than most calls

    given = as_numbers(detached(costs), "costs")
    if given.ndim < 2:
        raise ValueError(f"costs must have shape (..., N, M), not {given.shape}")
    flags = np.ones(given.shape[-1:], bool) if mask is None else as_flags(mask, "mask")
    by_column = flags.ndim < given.ndim
    try:
        allowed = np.broadcast_to(flags[..., None, :] if by_column else flags, given.shape)
    except (ValueError, IndexError):
        raise ValueError(f"mask of shape {flags.shape} does not fit costs {given.shape}") from None
    rows, cols = np.full((2, *given.shape[:-2], min(given.shape[-2:])), -1)

    def solve(at: tuple[int, ...]) -> None:
        own = allowed[at]
        kept = np.flatnonzero(own[0] if by_column else own.any(axis=0))
        kept_rows = np.arange(len(own)) if by_column else np.flatnonzero(own.any(axis=1))
        matrix = given[at] if mask is None else given[at][:, kept]
        if not by_column:
            matrix = np.where(own[:, kept], matrix, np.inf)[kept_rows]
        try:
            found_rows, found_cols = linear_sum_assignment(matrix)
        except ValueError:
            check_values(given, "costs", (given > -np.inf) | ~allowed, "a number, or infinity")
            causes = "infinite costs" if by_column else "infinite costs and the mask"
            raise ValueError(
                f"in costs{list(at) or ''}, {causes} leave no complete assignment"
            ) from None
        rows[at][: len(found_rows)], cols[at][: len(found_rows)] = (
            kept_rows[found_rows],
            kept[found_cols],
        )

    if given.size:
        in_threads(
            solve, list(np.ndindex(given.shape[:-2])), threads if given.size > _WORTH_THREADS else 1
        )
    return Assignment(rows, cols)
