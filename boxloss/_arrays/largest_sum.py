"""The matching with the largest sum, solved on each connected component: by SciPy if dense."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .._native.augment import partners_of
from .._native.groups import sort_by_number
from .._types import Array, Indices

_SMALL_MATRIX = 1 << 16
_SPARSE_BELOW = 1 / 16  # of a larger matrix's cells


def _solve(rows: Indices, cols: Indices, values: Array, n: int, m: int) -> Array:
    """Which pairs of one component are matched. Rows and columns are numbered from 0."""
    if n * m <= _SMALL_MATRIX or len(values) > _SPARSE_BELOW * n * m:
        matrix = np.zeros((n, m))
        matrix[rows, cols] = values
        matched_rows, matched_cols = linear_sum_assignment(matrix, maximize=True)
    else:
        starts = np.searchsorted(rows, np.arange(n + 1))
        return np.asarray(partners_of(starts, cols, values.astype(np.float64), m)[rows] == cols)
    partners = np.full(n, -1)
    partners[matched_rows] = matched_cols
    return np.asarray(partners[rows] == cols)


def _number_within(components: Indices, count: int) -> tuple[Indices, Indices]:
    """Each box's place within its component, and how many boxes each component has."""
    order, starts, sizes = sort_by_number(components, count)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - starts.repeat(sizes)
    return places, sizes


def largest_sum(rows: Indices, cols: Indices, values: Array) -> Indices:
    """The positions of the chosen pairs. Pairs are sorted by row, and values are positive."""
    if not len(rows):
        return rows
    n, m = int(rows[-1]) + 1, int(cols.max()) + 1
    if n * m <= _SMALL_MATRIX // 16:
        return _solve(rows, cols, values, n, m).nonzero()[0]
    row_starts = np.searchsorted(rows, np.arange(n + m + 1))
    graph = csr_array((np.ones(len(rows), bool), cols + n, row_starts), shape=(n + m, n + m))
    count, labels = connected_components(graph, directed=False)
    labels = labels.astype(np.intp)
    row_places, heights = _number_within(labels[:n], count)
    col_places, widths = _number_within(labels[n:], count)
    order, starts, sizes = sort_by_number(labels[rows], count)
    rows, cols, values = row_places[rows[order]], col_places[cols[order]], values[order]

    # Most components have one row or one column, and just take their best pair.
    used = sizes > 0
    best = np.maximum.reduceat(values, starts[used]).repeat(sizes[used])
    candidates = (values == best).nonzero()[0]
    chosen = np.zeros(len(order), bool)
    chosen[candidates[np.searchsorted(candidates, starts[used])]] = True

    tangled = (heights > 1) & (widths > 1)
    for start, size, height, width in np.stack([starts, sizes, heights, widths], 1)[
        tangled
    ].tolist():
        part = slice(start, start + size)
        chosen[part] = _solve(rows[part], cols[part], values[part], height, width)
    return np.asarray(order[chosen])
