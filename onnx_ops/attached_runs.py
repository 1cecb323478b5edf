"""Run a whole model, and check what a loss attached to it was given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxloss._arrays.faults import check_values
from boxloss._arrays.inputs import as_array, as_boxes, as_flags, as_numbers
from boxloss._arrays.matrices import convert
from boxloss._types import Array

from .feeds import check_box_values
from .head_values import best_scores, check_activation
from .heads import Head
from .recipe import Recipe
from .tensors import Tensor, dtype_of, on_host

_LARGEST_NORMALIZED, _SMALLEST_PICTURE = 2, 16


def _targets(recipe: Recipe, inputs: Mapping[str, Any], dtype: np.dtype[Any]) -> dict[str, Array]:
    """By role. Targets are rounded to the precision of the model's own boxes."""
    names = recipe.tensors
    with np.errstate(over="ignore"):
        boxes = as_boxes(inputs[names["targets"]], names["targets"], recipe.fmt).astype(dtype)
    found = {"target_mask": as_flags(inputs[names["target_mask"]], names["target_mask"])}
    if "target_labels" in names:
        found["target_labels"] = as_numbers(inputs[names["target_labels"]], names["target_labels"])
    for role, array in found.items():
        if array.shape != boxes.shape[:-1]:
            raise ValueError(f"{names[role]} must have shape {boxes.shape[:-1]}, not {array.shape}")
    present = found["target_mask"]
    check_box_values(recipe, names["targets"], boxes, present)
    if (labels := found.get("target_labels")) is not None:
        good = (labels >= 0) & (labels == np.floor(labels)) | ~present
        check_values(labels, names["target_labels"], good, "a class number")
        found["target_labels"] = np.where(present, labels, 0).astype(np.int64)
    return found | {"targets": boxes}


def _check_inputs(session: Any, inputs: Mapping[str, Any], added: Mapping[str, str]) -> None:
    """onnxruntime's own messages name an inner node."""
    declared = {value.name: value for value in session.get_inputs() if value.name in inputs}
    for name, value in declared.items():
        shape, dtype = inputs[name].shape, inputs[name].dtype
        sizes = zip(value.shape, shape, strict=False)
        wrong_size = any(isinstance(own, int) and own != given for own, given in sizes)
        if value.shape and (len(shape) != len(value.shape) or wrong_size):
            wanted = ", ".join(str(size or "?") for size in value.shape)
            raise ValueError(f"{name} must have shape ({wanted}), not {shape}")
        if dtype != dtype_of(value.type) and dtype.kind != "U":
            raise TypeError(f"{name} is {dtype}, but the model takes {dtype_of(value.type)}")
    batches = [name for name in declared if name not in added.values() and inputs[name].shape[2:]]
    if added and batches and len((targets := inputs[added["targets"]]).shape) == 3:
        sizes_given = {inputs[name].shape[0] for name in batches}
        if targets.shape[0] not in sizes_given:
            raise ValueError(
                f"{added['targets']} is for {targets.shape[0]} images, but the batch of "
                f"{batches[0]} has {inputs[batches[0]].shape[0]}"
            )


def _check_units(head: Head, recipe: Recipe, pred: Array, targets: Array) -> None:
    if not targets.size:
        return
    largest, normalized = (
        np.abs(convert(targets, recipe.fmt, "xyxy", invalid="empty")).max(),
        head.layout.normalized,
    )
    reach = np.abs(pred[np.isfinite(pred)]).max(initial=0)
    name = recipe.tensors["targets"]
    seems_normalized = 0 < reach <= _LARGEST_NORMALIZED and largest > _SMALLEST_PICTURE
    if (normalized and largest > _LARGEST_NORMALIZED) or seems_normalized:
        raise ValueError(
            f"{name} reach {largest:g}, but the model's boxes are normalised, from 0 to 1: "
            "divide them by the picture's width and height"
        )
    if not normalized and reach > _SMALLEST_PICTURE and 0 < largest <= 1.01:
        raise ValueError(
            f"{name} are all within 0 to 1, but the model's boxes are in pixels of its input: "
            "multiply them by its width and height"
        )


def _check_head(
    head: Head, recipe: Recipe, outputs: Mapping[str, Array], targets: Mapping[str, Array]
) -> None:
    parts, present = head.arrays(outputs), targets["target_mask"]
    check_activation(head, parts)
    boxes = parts["boxes"]
    _check_units(head, recipe, boxes, targets["targets"][present])
    # Rows that are not finite give a NaN loss, which says as much.
    counted = np.isfinite(boxes).all(axis=-1) & (best_scores(head, parts) >= recipe.min_score)
    check_box_values(recipe._replace(fmt=head.fmt), head.outputs[0], boxes, counted)
    if "class_scores" in parts and (labels := targets.get("target_labels")) is not None:
        classes = parts["class_scores"].shape[-1] - (head.layout.activation == "softmax")
        expected = f"one of the model's classes, from 0 to {classes - 1}"
        check_values(labels, recipe.tensors["target_labels"], labels < classes, expected)


def _run_on_gpu(session: Any, inputs: Mapping[str, Any], gpu: int | None) -> list[Any]:
    binding = session.io_binding()
    tensors = {name: x if isinstance(x, Tensor) else on_host(x) for name, x in inputs.items()}
    for name, tensor in tensors.items():
        binding.bind_input(name, *tensor.binding())
    for output in session.get_outputs():
        place = ("cpu", 0) if output.type == "tensor(string)" else ("cuda", gpu)
        binding.bind_output(output.name, *place)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    return list(binding.get_outputs())


def run_model(
    session: Any, recipe: Recipe | None, given: Mapping[str, Any], gpu: int | None
) -> dict[str, Any]:
    """Device tensors arrive as `Tensor`, and their values are not looked at."""
    added, targets = recipe.tensors if recipe else {}, {}
    lone = False
    if recipe and not any(isinstance(given[name], Tensor) for name in added.values()):
        [declared] = (own for own in session.get_inputs() if own.name == added["targets"])
        targets = _targets(recipe, given, dtype_of(declared.type))
        lone = len(declared.shape) == 2 and targets["targets"].shape[:-2] == (1,)
        if lone:  # a model of one image, and targets as a batch of one
            targets = {role: array[0] for role, array in targets.items()}
    inputs = {
        name: value if isinstance(value, Tensor) else as_array(value, name)
        for name, value in {**given, **{added[role]: own for role, own in targets.items()}}.items()
    }
    _check_inputs(session, inputs, added)
    names = [output.name for output in session.get_outputs()]
    if any(isinstance(value, Tensor) for value in inputs.values()):
        return dict(zip(names, _run_on_gpu(session, inputs, gpu), strict=True))
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    if recipe and recipe.head:
        _check_head(recipe.head, recipe, outputs, targets)
    if lone and recipe:
        reduced = () if recipe.reduction == "none" else ("loss", "class_loss")
        for name in recipe.added_outputs:
            outputs[name] = outputs[name] if name.startswith(reduced) else outputs[name][None]
    return outputs
