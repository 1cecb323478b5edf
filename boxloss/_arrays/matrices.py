"""Dense results: `pairwise`, `aligned` and `convert`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._formulas.encodings import WIDTHS, check_placed
from .._formulas.formats import SIZED_FORMATS
from .._kernels.plans import ALIGNED_PLANS, ALL_PAIRS_PLANS, Plan, PlanCache
from .._machine import check_fits
from .._native import dense, elementwise
from .._native.dense import plain_matrix
from .._native.rows import result_dtype
from .._types import Array, Engine, Invalid
from .faults import check_boxes, raise_bad_boxes
from .groups import Partition
from .inputs import as_boxes

_BAND_ITEMS = 1 << 21


def pairwise(
    boxes1: ArrayLike,
    boxes2: ArrayLike | None = None,
    metric: FormulaLike = "iou",
    *,
    out: Array | None = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> Array:
    """The metric of every box in `boxes1` with every box in `boxes2`.

    Parameters
    ----------
    boxes1, boxes2 : array_like, shapes (..., N, 4) and (..., M, 4)
        Leading axes broadcast. Without `boxes2`, the boxes are compared with each other.
    metric : str, Formula or function
        "iou", "giou", "diou", "ciou", "eiou", "iof", "ios", "siou", "nwd", or see `formula`.
    out : ndarray, optional
        Where to write the result, such as a `numpy.memmap`. Bad input leaves it untouched.
    fmt : {"xyxy", "xywh", "cxcywh", "yxyx", "xyxy_inclusive"}
        Or, for rotated boxes, "cxcywh_rad", "cxcywh_deg", "cxcywh_deg_ccw" or "quad".
    invalid : {"raise", "empty", "reorder"}
        What to do with inverted boxes: refuse them, give them no size, or sort their corners.
    threads : int, optional
        Defaults to `BOXLOSS_THREADS`, or else the CPUs that this process may use.
    engine : {"auto", "cython", "numba"}
        Both give the same bits. "auto" uses Numba only for your own formulas.

    Returns
    -------
    ndarray, shape (..., N, M)
        float32 if both inputs are float32 or narrower floats, else float64.

    Examples
    --------
    >>> pairwise([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]])
    array([[0.5, 0. ]])
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    if out is None and fmt not in SIZED_FORMATS:
        matrix = plain_matrix(plan, boxes1, boxes1 if boxes2 is None else boxes2, threads)
        if matrix is not None:
            return matrix
    return _any_matrix(plan, boxes1, boxes2, out, threads)


pairwise = dense.with_plain_calls(pairwise, ALL_PAIRS_PLANS)


def _any_matrix(plan: Plan, boxes1: Any, boxes2: Any, out: Any, threads: int | None) -> Array:
    first = as_boxes(boxes1, "boxes1", plan.fmt, least_axes=2)
    second = first if boxes2 is None else as_boxes(boxes2, "boxes2", plan.fmt, least_axes=2)
    if out is None and (matrix := plain_matrix(plan, first, second, threads)) is not None:
        return matrix
    batch = first.shape[:-2]
    if batch != second.shape[:-2]:
        batch = _broadcast_shape(first, second, 2)
    shape, dtype = (*batch, first.shape[-2], second.shape[-2]), result_dtype(first, second)

    if out is not None or 0 in shape:
        check_boxes(plan, boxes1=first, boxes2=second)
    if out is None:
        check_fits(
            math.prod(shape) * dtype.itemsize,
            f"A float{8 * dtype.itemsize} matrix of shape {shape}",
            "Pass out= a numpy.memmap to write it to disk, or use overlaps or top_k, "
            "which keep only the pairs that matter.",
        )
        out = np.empty(shape, dtype)
    else:
        _check_out(out, shape, dtype, first, second)
    if out.size and not fill_matrices(plan, first, second, np.asarray(out), threads):
        raise_bad_boxes(plan, boxes1=first, boxes2=second)
    return out  # type: ignore[no-any-return]


def _broadcast_shape(first: Array, second: Array, own_axes: int) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first.shape[:-own_axes], second.shape[:-own_axes])
    except ValueError:
        hint = "; for every box against every box, use pairwise" if own_axes == 1 else ""
        raise ValueError(
            f"the leading axes of boxes1 {first.shape} and boxes2 {second.shape} differ{hint}"
        ) from None


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], *inputs: Array) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memmap, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out must have shape {shape} and dtype {dtype}, not {out.shape} and {out.dtype}"
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if any(np.shares_memory(out, boxes) for boxes in inputs):
        raise ValueError("out shares memory with the boxes, which would be overwritten")
    extent = out.itemsize
    for stride, length in sorted(zip(map(abs, out.strides), shape, strict=True)):
        if out.size and length > 1 and stride < extent:
            raise ValueError("out overlaps itself: its strides give two elements one address")
        extent += stride * (length - 1)


def _batch_partition(boxes: Array, batch: tuple[int, ...]) -> Partition:
    count, length = math.prod(boxes.shape[:-2]), boxes.shape[-2]
    starts = np.arange(0, count * length, length)
    if boxes.shape[:-2] != batch:
        starts = np.broadcast_to(starts.reshape(boxes.shape[:-2]), batch).flatten()
    return Partition(None, starts, np.array([length]).repeat(len(starts)))


def fill_matrices(plan: Plan, first: Array, second: Array, out: Array, threads: int | None) -> bool:
    """Write the batch of matrices to `out`. False if a box is bad."""
    batch = out.shape[:-2]
    if out.flags.c_contiguous and out.flags.aligned:
        sides = _batch_partition(first, batch), _batch_partition(second, batch)
        return dense.fill_matrices(plan, first, second, *sides, out, threads)

    # Drivers write packed memory, so any other layout is filled a piece at a time.
    if out.size <= _BAND_ITEMS:
        piece = np.empty(out.shape, out.dtype)
        filled = fill_matrices(plan, first, second, piece, threads)
        out[...] = piece
        return filled
    first, second = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (first, second))
    axis = int(np.argmax(out.shape))
    for half in (slice(out.shape[axis] // 2), slice(out.shape[axis] // 2, None)):
        *leading, rows, cols = index = [half if k == axis else slice(None) for k in range(out.ndim)]
        part = out[tuple(index)]
        if not fill_matrices(plan, first[*leading, rows], second[*leading, cols], part, threads):
            return False
    return True


def aligned(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    metric: FormulaLike = "iou",
    *,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> Array:
    """The metric of each box with the box in the same row.

    The boxes have shape (..., 4), and their leading axes broadcast to the result's shape.
    `fmt` may also be "ltrb". The other arguments are those of `pairwise`.

    Examples
    --------
    >>> aligned([[0, 0, 2, 2], [0, 0, 1, 1]], [[0, 0, 2, 1], [3, 3, 4, 4]], "giou")
    array([ 0.5  , -0.875])
    """
    plan = ALIGNED_PLANS[metric, fmt, invalid, engine]
    a, b = first, second = (
        as_boxes(boxes1, "boxes1", plan.fmt),
        as_boxes(boxes2, "boxes2", plan.fmt),
    )
    if a.shape != b.shape:
        shape = _broadcast_shape(a, b, 1)
        check_fits(
            math.prod(shape) * result_dtype(a, b).itemsize,
            f"A result of shape {shape}",
            "For every box against every box, use pairwise with out=, overlaps or top_k.",
        )
        if 0 in shape:
            check_boxes(plan, boxes1=a, boxes2=b)
        a, b = np.broadcast_arrays(a, b)
    values = elementwise.aligned(plan, a, b, threads)
    if values is None:
        raise_bad_boxes(plan, boxes1=first, boxes2=second)
    return values


CONVERSION_PLANS = PlanCache(
    lambda in_fmt, out_fmt, invalid: Plan(
        None, check_placed("in_fmt", in_fmt), invalid, "auto", check_placed("out_fmt", out_fmt)
    )
)


def convert(
    boxes: ArrayLike,
    in_fmt: str,
    out_fmt: str,
    *,
    invalid: Invalid = "raise",
    threads: int | None = None,
) -> Array:
    """A new array of the same boxes, shape (..., 4), in another format.

    Examples
    --------
    >>> convert([[10, 20, 4, 6]], "xywh", "cxcywh")
    array([[12., 23.,  4.,  6.]])
    """
    plan = CONVERSION_PLANS[in_fmt, out_fmt, invalid]
    given = as_boxes(boxes, "boxes", plan.fmt)
    converted = np.empty((*given.shape[:-1], WIDTHS[out_fmt]), result_dtype(given))
    if not elementwise.convert(plan, given, None, converted, threads):
        raise_bad_boxes(plan, boxes=given)
    return converted
