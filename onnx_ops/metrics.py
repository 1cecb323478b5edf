"""Graphs of the metrics."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx

from boxloss._formulas.catalog import BOX_FORMULAS, FormulaLike, as_metric, for_format
from boxloss._formulas.encodings import WIDTHS, check_placed
from boxloss._formulas.sizes import keeping_sizes
from boxloss._formulas.whole import partner_search
from boxloss._wording import check_choice

from .builder import OPSET, Builder
from .printer import fixed_graph, print_nodes
from .recipe import recipe_for

MODES = ("pairwise", "aligned", "best_match")


def best_columns(
    builder: Builder, values: str, row: str, allowed: str | None, sentinel: float, rank: int
) -> tuple[str, str]:
    """Each row's best value and its column plus 1, or `sentinel` and 0. Both keep the last axis.

    `row` is any tensor of shape (..., N, 1). The sentinel goes first, so that it wins ties, and
    gives ArgMax something to work on when there are no columns.
    """
    if allowed is not None:
        values = builder.op("Where", allowed, values, builder.constant(sentinel), large=True)
    guard = builder.filled_like(row, sentinel)
    return builder.best(builder.op("Concat", guard, values, axis=rank - 1, large=True), rank)


def across(
    builder: Builder, rows: Sequence[str], columns: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Lay two sets of coordinates along the two axes of a matrix."""
    return [builder.unsqueeze(x, -1) for x in rows], [builder.unsqueeze(x, -2) for x in columns]


def build_metric(
    metric: FormulaLike,
    *,
    mode: Literal["pairwise", "aligned", "best_match"] = "pairwise",
    dtype: Any = "float32",
    batched: bool = False,
    fmt: str = "xyxy",
    invalid: str = "raise",
    opset: int = OPSET,
) -> onnx.ModelProto:
    """An ONNX graph with inputs `boxes1` (N, 4) and `boxes2` (M, 4), and output `values`.

    Parameters
    ----------
    metric : str, Formula or function
    mode : {"pairwise", "aligned", "best_match"}
        As `boxloss.pairwise`, `boxloss.aligned`, and `boxloss.top_k` with k = 1. "best_match"
        also outputs `indices`.
    dtype : {"float32", "float64", "float16"}
        Of the inputs. float16 is widened on entry, and gives float32.
    batched : bool
        Add a leading batch axis, and boolean inputs `mask1` and `mask2` that are false for
        padding. Padding may hold anything: it gets the value 0, and no best match.
    invalid : {"raise", "empty", "reorder"}
        A graph cannot raise, so it treats "raise" as "empty". `Scorer` does raise.
    opset : int
        From 13 on.
    """
    formula, builder = for_format(as_metric(metric), fmt), Builder(dtype, opset=opset)
    definition, matrix = formula.definition, check_choice("mode", mode, MODES) != "aligned"
    batch = ["batch"] * batched
    shape1, shape2 = [*batch, "n"], [*batch, "m" if matrix else "n"]
    rank = len(shape1) + 1
    if matrix:
        check_placed("fmt", fmt)

    builder.scope = "boxes"
    a = builder.columns(builder.input("boxes1", [*shape1, WIDTHS[fmt]]), rank, WIDTHS[fmt])
    b = builder.columns(builder.input("boxes2", [*shape2, WIDTHS[fmt]]), rank, WIDTHS[fmt])
    masks = [builder.input(f"mask{k}", s, bool) for k, s in ((1, shape1), (2, shape2)) if batched]
    if matrix:
        a, b = across(builder, a, b)
        rows, columns = across(builder, masks[:1], masks[1:])
        masks = rows + columns

    graph, floor = partner_search(definition) if mode == "best_match" else (definition.graph, None)
    sentinel = -builder.precision.largest if floor is None else floor
    builder.scope = formula.name
    # NaN reaches the result through the boxes' areas, if the formula uses both.
    relu = definition in BOX_FORMULAS.values() and definition is not BOX_FORMULAS["iof"]
    roots = keeping_sizes(definition, [fixed_graph(formula, graph, fmt, invalid)], fmt, invalid)
    [values] = print_nodes(builder, roots, a, b, matrix=matrix, relu=relu)

    builder.scope = mode
    if mode == "best_match":
        value, place = best_columns(
            builder, values, a[0], masks[1] if masks else None, sentinel, rank
        )
        found = builder.op("Greater", place, builder.constant(0, np.int64))
        found = builder.op("And", found, masks[0]) if masks else found
        value = builder.op("Where", found, value, builder.constant(definition.lower_bound))
        builder.output("values", builder.squeeze(value), shape1)
        index = builder.op("Sub", place, builder.constant(1, np.int64))
        index = builder.op("Where", found, index, builder.constant(-1, np.int64))
        builder.output("indices", builder.squeeze(index), shape1, np.int64)
    else:
        if masks:
            both = builder.op("And", *masks, large=True)
            values = builder.op("Where", both, values, builder.constant(0), large=True)
        builder.output("values", values, [*shape1, "m"] if matrix else shape1)
    recipe = recipe_for(mode, formula, fmt=fmt, invalid=invalid, batched=batched)
    return builder.model(f"{formula.name}_{mode}", recipe)
