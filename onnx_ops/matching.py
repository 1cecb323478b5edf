"""Greedy one-to-one matching inside a graph."""

import numpy as np

from .builder import Builder


def match_greedily(builder: Builder, values: str, row: str, allowed: str, rank: int) -> str:
    """Each row's column plus 1, or 0, as if the best pair that is left were taken each time.

    `values` is (..., T, N), and `row` any tensor of shape (..., T, 1). Every row asks for its best
    column. One that a better row outbids strikes that column out, and the rows ask again.
    """
    op, axis, zero = builder.op, rank - 1, builder.constant(0)
    nothing = builder.constant(-builder.precision.largest)
    values = op("Where", allowed, values, nothing, large=True)
    # A first column that wins ties stands for no match, and keeps ArgMax off an empty axis.
    values = op("Concat", op("Expand", nothing, op("Shape", row)), values, axis=axis, large=True)
    order = op("CumSum", builder.filled_like(row, 1), builder.constant(rank - 2, np.int64))
    is_earlier = op("Less", builder.transposed(order, rank), order)

    def one_round(bids: str) -> tuple[str, str]:
        best, place = builder.best(bids, rank)
        column, rival_best = builder.cast(place), builder.transposed(best, rank)
        is_rival = op("Equal", column, builder.transposed(column, rank))
        wins_tie = op("And", op("Equal", rival_best, best), is_earlier)
        outbids = op("And", is_rival, op("Or", op("Greater", rival_best, best), wins_tie))
        outbidders = op("ReduceSum", builder.cast(outbids), builder.integers(axis))
        lost = op("Greater", op("Mul", outbidders, column), zero)
        bids = op("ScatterElements", bids, place, op("Where", lost, nothing, best), axis=axis)
        return op("Greater", op("ReduceSum", builder.cast(lost), keepdims=0), zero), bids

    return builder.squeeze(builder.best(builder.repeat(one_round, values, rank), rank)[1])
