"""A lazy, blocked matrix."""

from typing import Any

import dask.array as da
import numpy as np

from .._arrays import matrices
from .._arrays.faults import BadBoxError
from .._arrays.inputs import as_box_list, as_count
from .._formulas.catalog import FormulaLike, as_metric
from .._formulas.encodings import WIDTHS
from .._kernels.plans import ALL_PAIRS_PLANS
from .._native.rows import result_dtype
from .._types import Array, Engine, Invalid


def _block(
    a: Array, b: Array, starts1: Array, starts2: Array, second_name: str, **options: Any
) -> Array:
    try:
        return matrices.pairwise(a, b, threads=1, **options)
    except BadBoxError as error:
        name, starts = ("boxes1", starts1) if error.argument == "boxes1" else (second_name, starts2)
        raise BadBoxError(
            name, (int(starts[0]) + error.index[0],), error.problem, error.advice
        ) from None


def _in_blocks(boxes: Any, name: str, block: int, fmt: str) -> tuple[Any, Any]:
    """The boxes with whole rows in each chunk, and the first row of each chunk."""
    if not isinstance(boxes, da.Array):
        boxes = da.from_array(as_box_list(boxes, name, fmt), chunks=(block, -1))
    if np.isnan(boxes.shape).any():
        raise ValueError(f"{name} has chunks of unknown size: call {name}.compute_chunk_sizes()")
    if boxes.ndim != 2 or boxes.shape[1] != WIDTHS[fmt]:
        raise ValueError(f"{name} must have shape (N, {WIDTHS[fmt]}), not {boxes.shape}")
    boxes = boxes.rechunk((block, -1))  # Zarr needs even blocks, and memory needs small ones
    return boxes, da.from_array(np.arange(boxes.numblocks[0]) * block, chunks=1)


def pairwise(
    boxes1: Any,
    boxes2: Any = None,
    metric: FormulaLike = "iou",
    *,
    block: int = 4096,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    engine: Engine = "auto",
) -> Any:
    """`boxloss.pairwise` as a lazy Dask array, in square blocks of `block` boxes a side.

    The boxes are Dask arrays, or anything `boxloss.pairwise` takes, of shape (N, 4). Reduce the
    result, or store it with `.to_zarr(path)`. Bad boxes raise when their block is computed.
    """
    formula, block = as_metric(metric), as_count(block, "block")
    ALL_PAIRS_PLANS[formula, fmt, invalid, engine]  # refuses bad options now
    first, starts1 = _in_blocks(boxes1, "boxes1", block, fmt)
    second, starts2 = (
        (first, starts1) if boxes2 is None else _in_blocks(boxes2, "boxes2", block, fmt)
    )
    dtype = result_dtype(np.empty(0, first.dtype), np.empty(0, second.dtype))
    return da.blockwise(
        _block,
        "ij",
        first,
        "ik",
        second,
        "jl",
        starts1,
        "i",
        starts2,
        "j",
        concatenate=True,
        align_arrays=False,
        adjust_chunks={"i": first.chunks[0], "j": second.chunks[0]},
        meta=np.empty((0, 0), dtype),
        token="pairwise",
        second_name="boxes1" if boxes2 is None else "boxes2",
        metric=formula,
        fmt=fmt,
        invalid=invalid,
        engine=engine,
    )
