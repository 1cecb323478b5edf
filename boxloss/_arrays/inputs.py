"""From whatever callers hold to arrays that the drivers can read, without copying if possible."""

import sys
from typing import Any

import numpy as np

from .._formulas.column_names import formats_named
from .._formulas.encodings import WIDTHS
from .._formulas.formats import SIZED_FORMATS
from .._kernels.plans import Plan
from .._native.elementwise import keep_their_sizes
from .._native.rows import from_lists, readable
from .._types import Array
from .faults import check_values

_SIZE_PLANS = {fmt: Plan(None, fmt, "empty", "auto") for fmt in SIZED_FORMATS}


def detached(value: Any) -> Any:
    """For calls whose results nobody could mean to train on."""
    return value.detach() if hasattr(value, "detach") else value


def as_array(value: Any, name: str) -> Array:
    """`numpy.asarray`, which also takes tensors, and keeps masked entries out of the results."""
    if hasattr(value, "detach"):
        if value.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise TypeError(
                f"{name} needs a gradient, and a NumPy result would cut it off: to train, use "
                f"boxloss.torch; to measure, pass {name}.detach() or call under torch.no_grad()"
            )
        if value.device.type != "cpu":
            raise TypeError(
                f"{name} is on {value.device}: use boxloss.torch, or move it with .cpu()"
            )
        narrow_float = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if narrow_float else value).detach()  # NumPy has no bfloat16
    elif hasattr(value, "filled") and value.mask.any():
        value = value.astype(np.result_type(value.dtype, np.float16)).filled(np.nan)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def as_numbers(value: Any, name: str) -> Array:
    if readable(value):
        return value
    array = as_array(value, name)
    dtype = array.dtype
    if readable(array):
        return array
    if dtype.kind in "iuf" and dtype.itemsize <= 8:  # byte-swapped or unaligned
        return np.array(array, dtype.newbyteorder("="))
    if np.can_cast(dtype, np.float32):  # bfloat16 and other narrow floats
        return array.astype(np.float32)
    if isinstance(value, str):
        raise TypeError(f"{name} must hold real numbers; did you mean metric={value!r}?")
    if dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers of at most 64 bits, not {dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def check_column_names(value: Any, name: str, fmt: str | None) -> None:
    """A data frame whose columns name a box's numbers must name those of `fmt`, in its order."""
    columns = getattr(value, "column_names", None) or getattr(value, "columns", None)
    if fmt is None or columns is None:
        return
    names = list(map(str, columns))
    fitting = formats_named(names)
    if fitting is not None and fmt not in fitting:
        way_out = f"pass fmt={fitting[0]!r}" if fitting else "put them in a format's order"
        raise ValueError(
            f"{name} has the columns {', '.join(names)}, but fmt is {fmt!r}: {way_out}"
        )


def loses_sizes(boxes: Array, fmt: str) -> bool:
    """Kernels read corners, and far from the origin float32 ones cannot hold a small size."""
    in_float32 = boxes.dtype in (np.float32, np.float16)
    return in_float32 and not keep_their_sizes(_SIZE_PLANS[fmt], boxes)


def as_boxes(value: Any, name: str, fmt: str | None, *, least_axes: int = 1) -> Array:
    """An array of shape (..., width). `fmt` is None for four numbers in any order."""
    width = WIDTHS.get(fmt or "", 4)
    if type(value) is list and width == 4 and (listed := from_lists(value)) is not None:
        return listed
    boxes: Array = value
    if not readable(value):
        check_column_names(value, name, fmt)
        boxes = as_numbers(value, name)
    if boxes.ndim >= least_axes and boxes.shape[-1] == width:
        return boxes.astype(np.float64) if fmt in _SIZE_PLANS and loses_sizes(boxes, fmt) else boxes
    if boxes.shape in ((0,), (0, 0)):
        return boxes.reshape(0, width)
    hint = ""
    if boxes.shape == (width,):
        hint = f"; for one box, pass [{name}]"
    elif boxes.ndim > 1 and boxes.shape[-1] > width:
        hint = f"; if the coordinates come first, pass {name}[..., :{width}]"
        if boxes.shape[-1] in (5, 8):
            hint += ", or for rotated boxes give their fmt"
    raise ValueError(f"{name} must have shape (N, {width}), not {boxes.shape}{hint}")


def as_box_list(value: Any, name: str, fmt: str) -> Array:
    """An array of shape (N, width)."""
    boxes = as_boxes(value, name, fmt, least_axes=2)
    if boxes.ndim != 2:
        raise ValueError(
            f"{name} must have shape (N, {boxes.shape[-1]}), not {boxes.shape}; "
            "flatten a batch, and tell its images apart with groups"
        )
    return boxes


def as_flags(value: Any, name: str) -> Array:
    flags = as_numbers(value, name)
    if flags.dtype != bool:
        check_values(flags, name, (flags == 0) | (flags == 1), "0 or 1")
    return flags.astype(bool, copy=False)


def check_length(values: Array, name: str, length: int) -> Array:
    if values.shape != (length,):
        raise ValueError(
            f"{name} must have one value per box, shape ({length},), not {values.shape}"
        )
    return values


def as_count(value: Any, name: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive integer; got {value!r}")
    return int(value)
