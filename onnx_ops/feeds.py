"""Check a scorer's inputs: host arrays as the CPU functions do, device tensors by their shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxloss._arrays.faults import check_boxes, check_values
from boxloss._arrays.inputs import as_boxes, as_flags, as_numbers
from boxloss._arrays.loss_inputs import (
    as_weights,
    check_binary,
    check_label_shape,
    check_same_shape,
    check_softmax,
)
from boxloss._formulas.encodings import WIDTHS
from boxloss._kernels.plans import Plan
from boxloss._types import Array

from .recipe import Recipe
from .tensors import Tensor, on_host

_MASK_OF = {"boxes1": "mask1", "boxes2": "mask2", "pred": "weights", "target": "weights"}


def narrowed(array: Array, name: str, dtype: np.dtype[Any]) -> Array:
    """`array` as `dtype`, if that changes no value."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if not np.can_cast(array.dtype, dtype):
        expected = (
            f'exact in the graph\'s {dtype} (build the graph with dtype="float64", '
            f'or cast with .astype("{dtype}") if the rounding does no harm)'
        )
        check_values(array, name, (result == array) | np.isnan(array), expected)
    return result


def _loss_shape(recipe: Recipe, pred: tuple[int, ...]) -> tuple[int, ...]:
    return pred if recipe.kind.family == "binary" else pred[:-1]


def check_box_values(recipe: Recipe, name: str, boxes: Array, counted: Any) -> None:
    offsets = not recipe.kind.takes_corners and recipe.graph == "loss"
    fmt, invalid = ("xyxy", "empty") if offsets else (recipe.fmt, recipe.invalid)
    check_boxes(Plan(None, fmt, invalid, "auto"), counted, **{name: boxes})


def prepare(
    recipe: Recipe, given: Mapping[str, Any], dtypes: Mapping[str, np.dtype[Any]]
) -> dict[str, Tensor]:
    """The inputs of a graph that boxloss built. Device tensors arrive as `Tensor` already."""
    boxes = recipe.kind.family == "boxes"
    values: dict[str, Any] = {}
    for name, dtype in dtypes.items():
        value = given[name]
        if isinstance(value, Tensor):
            if value.dtype != dtype:
                raise TypeError(
                    f"{name} is {value.dtype} on the device, but the graph takes {dtype}"
                )
        elif name == "weights":
            value = as_weights(value, _loss_shape(recipe, values["pred"].shape))[0]
        elif dtype.kind == "b":
            value = as_flags(value, name)
        else:
            value = (
                as_boxes(value, name, recipe.fmt if recipe.kind.takes_corners else None)
                if boxes
                else as_numbers(value, name)
            )
        values[name] = value
    _check_shapes(recipe, values)

    host = {name: value for name, value in values.items() if not isinstance(value, Tensor)}
    if not boxes and len(host) == len(values):
        _check_classification(recipe, host)
    for name, array in host.items():
        if name == "weights" or dtypes[name].kind != "f":
            with np.errstate(all="ignore"):  # masked labels may be NaN
                array = array.astype(dtypes[name], copy=False)
            if name == "weights" and array is not host[name]:
                in_range = np.isfinite(array) & ((array != 0) | (host[name] == 0))
                check_values(host[name], name, in_range, f"within the range of {array.dtype}")
        else:
            array = narrowed(array, name, dtypes[name])
            if boxes and not isinstance(mask := values.get(_MASK_OF[name]), Tensor):
                check_box_values(recipe, name, array, None if mask is None else mask != 0)
        values[name] = on_host(array)
    return values


def _check_classification(recipe: Recipe, arrays: Mapping[str, Array]) -> None:
    logits, names = recipe.kind.takes_logits, ("pred", "target")
    pred, target, weights = arrays["pred"], arrays["target"], arrays.get("weights")
    if recipe.kind.family == "binary":
        check_binary(logits, pred, target, weights, names)
    else:
        check_softmax(logits, pred, target, weights, recipe.ignore_index, names)


def _check_shapes(recipe: Recipe, values: Mapping[str, Any]) -> None:
    (name1, first), (name2, second) = list(values.items())[:2]
    if recipe.kind.family == "softmax":
        check_label_shape(first, second)
        if recipe.classes not in (None, first.shape[-1]):
            raise ValueError(
                f"pred has {first.shape[-1]} classes, but class_weights has {recipe.classes}"
            )
    elif recipe.graph in ("loss", "aligned"):
        check_same_shape(first, second, f"{name1} and {name2}")
    if recipe.kind.family == "boxes":
        leading, width = "B, N" if recipe.batched else "N", WIDTHS[recipe.fmt]
        for name, boxes in ((name1, first), (name2, second)):
            any_rank = recipe.graph == "loss"
            if boxes.shape[-1:] != (width,) or not (
                any_rank or len(boxes.shape) == 2 + recipe.batched
            ):
                raise ValueError(f"{name} must have shape ({leading}, {width}), not {boxes.shape}")
        if first.shape[:-2] != second.shape[:-2]:
            raise ValueError(f"the batch sizes of {first.shape} and {second.shape} differ")
    expected = {
        "mask1": first.shape[:-1],
        "mask2": second.shape[:-1],
        "weights": _loss_shape(recipe, first.shape),
    }
    for name in expected.keys() & values.keys():
        if values[name].shape != expected[name]:
            raise ValueError(f"{name} must have shape {expected[name]}, not {values[name].shape}")
