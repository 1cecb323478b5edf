"""Run CUDA tensors through Triton kernels: one launch gives the value and the gradients."""

import hashlib
import linecache
import struct
from functools import lru_cache, partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .._formulas.whole import partner_floor
from .._kernels.triton_printer import print_function
from . import triton_kernels
from .recipes import Outputs, Recipe
from .tensors import (
    PRECISION_OF,
    Results,
    Rowwise,
    gradients_by_bands,
    or_one,
    result_dtype,
    rows_of,
)

_TRITON_TYPES = {torch.float32: tl.float32, torch.float64: tl.float64}
_BOX_ROWS, _NUMBERS, _SOFTMAX_ITEMS = 128, 1024, 2048  # what one program takes on
_TILE = {"ROWS": 16, "COLUMNS": 128}
_MATCH_TILE = {"ROWS": 32, "COLUMNS": 16}


@lru_cache(256)
def _function(outputs: Outputs, dtype: torch.dtype) -> Any:
    parameters = list(outputs.definition.defaults)
    source = print_function("formula", outputs.graphs(), parameters, PRECISION_OF[dtype])
    name = "formula_" + hashlib.sha256(source.encode()).hexdigest()[:32]
    source = source.replace("formula", name, 1)
    # Triton asks `inspect` for the source, which looks here before it looks for a file.
    filename = f"<boxloss {name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace: dict[str, Any] = {"tl": tl, "__name__": __name__}
    exec(compile(source, filename, "exec"), namespace)
    return triton.jit(namespace[name])


def _bits(value: float) -> int:
    """Triton would round a Python float to float32."""
    return int(struct.unpack("q", struct.pack("d", value))[0])


def launch(kernel: Any, programs: int, device: torch.device, **arguments: Any) -> None:
    with torch.cuda.device(device if device.type == "cuda" else -1):
        kernel[programs,](**arguments, enable_fp_fusion=False)


def _run(
    kernel: Any, programs: int, recipe: Recipe, outputs: Outputs, a: Tensor, b: Tensor, **rest: Any
) -> None:
    dtype = result_dtype(recipe, a, b)
    launch(
        kernel,
        programs,
        a.device,
        a=a,
        a_strides=a.stride(),
        b=b,
        b_strides=b.stride(),
        parameters=(*map(_bits, recipe.formula.parameters.values()), 0),  # never empty
        FORMULA=_function(outputs, dtype),
        DTYPE=_TRITON_TYPES[dtype],
        **rest,
    )


def rowwise(call: Rowwise) -> Results:
    recipe, kind = call.recipe, call.recipe.formula.definition.kind
    dtype, shape = result_dtype(recipe, call.a, call.b), rows_of(recipe, call.a)
    count, normalized = shape.numel(), call.reduction == "normalized"
    a, b = call.a.reshape(count, -1), call.b.reshape(count, -1)
    weights = None if call.weights is None else call.weights.reshape(count)
    by_a = a.new_empty(call.a.shape, dtype=dtype) if call.by_a else None
    by_b = a.new_empty(call.b.shape, dtype=dtype) if call.by_b else None
    own: dict[str, Any]
    if kind.family == "softmax":
        kernel, columns = (
            triton_kernels.softmax_kernel,
            min(triton.next_power_of_2(a.shape[1]), 1024),
        )
        own = {
            "ROWS": _SOFTMAX_ITEMS // max(columns, 16),
            "COLUMNS": columns,
            "classes": a.shape[1],
        }
        own |= {"LOGITS": kind.takes_logits, "LARGEST": PRECISION_OF[dtype].largest}
    else:
        kernel = triton_kernels.rows_kernel
        own = {"ROWS": _BOX_ROWS if kind.width > 1 else _NUMBERS, "WIDTH": a.shape[1]}
        own |= {"NORMALIZED": int(normalized), "by_b": by_b}

    programs, summed = triton.cdiv(count, own["ROWS"]), call.reduction != "none"
    out = (
        a.new_empty((2, programs), dtype=torch.float64)
        if summed
        else a.new_empty(shape, dtype=dtype)
    )
    divisor_is_known = call.reduction == "mean" and weights is None
    _run(
        kernel,
        programs,
        recipe,
        recipe.outputs(normalized, call.by_a, call.by_b),
        a,
        b,
        weights=weights,
        weight_step=0 if weights is None else weights.stride(0),
        values=None if summed else out,
        sums=out if summed else None,
        by_a=by_a,
        count=count,
        scale=_bits(1 / count if divisor_is_known else 1),
        **own,
    )
    if not summed:
        return out, by_a, by_b
    total, divisor = out.sum(1)
    if call.reduction == "sum":
        return total.to(dtype, copy=True), by_a, by_b
    if not divisor_is_known:
        divisor = or_one(divisor)
        by_a, by_b = (None if slope is None else slope.div_(divisor) for slope in (by_a, by_b))
    return torch.div(total, divisor, out=a.new_empty((), dtype=dtype)), by_a, by_b


def _as_batch(boxes: Tensor) -> Tensor:
    return boxes.reshape(-1, *boxes.shape[-2:])


def pairwise(recipe: Recipe, a: Tensor, b: Tensor) -> Tensor:
    n, m = a.shape[-2], b.shape[-2]
    out = a.new_empty((*a.shape[:-1], m), dtype=result_dtype(recipe, a, b))
    a, b = _as_batch(a), _as_batch(b)
    tiles = len(a) * triton.cdiv(n, _TILE["ROWS"]) * triton.cdiv(m, _TILE["COLUMNS"])
    sizes = {"n": n, "m": m, "WIDTH": a.shape[-1], **_TILE}
    _run(triton_kernels.matrix_kernel, tiles, recipe, recipe.outputs(), a, b, out=out, **sizes)
    return out


pairwise_gradients = partial(gradients_by_bands, rowwise)


def best_match(
    recipe: Recipe, a: Tensor, b: Tensor, mask_a: Tensor | None, mask_b: Tensor | None
) -> tuple[Tensor, Tensor]:
    values = a.new_empty(a.shape[:-1], dtype=result_dtype(recipe, a, b))
    indices = a.new_empty(a.shape[:-1], dtype=torch.int64)
    a, b = _as_batch(a), _as_batch(b)
    _run(
        triton_kernels.best_match_kernel,
        len(a) * triton.cdiv(a.shape[1], _MATCH_TILE["ROWS"]),
        recipe,
        recipe.outputs(role="best"),
        a,
        b,
        mask_a=None if mask_a is None else mask_a.contiguous(),
        mask_b=None if mask_b is None else mask_b.contiguous(),
        values=values,
        indices=indices,
        n=a.shape[1],
        m=b.shape[1],
        FLOOR=partner_floor(recipe.formula.definition, PRECISION_OF[values.dtype]),
        UNMATCHED=recipe.formula.definition.lower_bound,
        WIDTH=a.shape[-1],
        **_MATCH_TILE,
    )
    return values, indices
