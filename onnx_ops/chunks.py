"""Run a graph that boxloss built on inputs of any size.

Work is cut between rows, or between the images of a batch, so each chunk writes its own stretch
of the outputs and a best match is never split. Reduced losses are combined from float64 sums.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from boxloss._machine import check_fits

from .recipe import Recipe
from .tensors import Tensor, allocate, dtype_of, on_host, upload

MOST_ELEMENTS = 2**31 - 1  # CUDA kernels count in 32 bits, and overflow silently
_WHOLE_DIVISOR = "boxloss/whole_divisor"
_COLUMN_INPUTS = ("boxes2", "mask2")


def open_for_chunks(model: onnx.ModelProto, recipe: Recipe) -> bytes:
    """The model with its partial sums as outputs, and an input that overrides its divisor."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    graph = opened.graph

    def scalar(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, [])

    graph.output.extend(
        scalar(recipe.tensors[key]) for key in ("total", "count") if key in recipe.tensors
    )
    if divisor := recipe.tensors.get("divisor"):
        at = next(k for k, node in enumerate(graph.node) if divisor in node.output)
        graph.node[at].output[0] = own = f"{divisor}/own"
        # No chunk's divisor exceeds the whole one, except the 1 that stands for none.
        del graph.node[at].input[1]
        graph.node[at].input.insert(1, _WHOLE_DIVISOR)
        graph.node.insert(
            at + 1, helper.make_node("Max", [own, _WHOLE_DIVISOR], [divisor], divisor + "/whole")
        )
        graph.input.append(scalar(_WHOLE_DIVISOR))
    used = {name for node in graph.node for name in node.input}
    for unused in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(unused)  # onnxruntime would warn of it
    return bytes(opened.SerializeToString())


def _cuts(batch: int | None, rows: int, most_rows: int) -> Iterator[tuple[range | None, range]]:
    images = max(most_rows // max(rows, 1), 1)
    for first in range(0, 1 if batch is None else batch, images):
        batches = None if batch is None else range(first, min(first + images, batch))
        for start in range(0, rows, most_rows):
            yield batches, range(start, min(start + most_rows, rows))


class ChunkedRun:
    """One call. Outputs are on the GPU if any input was, and reduced losses are NumPy scalars."""

    def __init__(
        self, session: Any, recipe: Recipe, inputs: Mapping[str, Tensor], gpu: int | None
    ) -> None:
        self.session, self.recipe, self.gpu = session, recipe, gpu
        self.matrix = recipe.graph in ("pairwise", "best_match")
        first, second = list(inputs.values())[:2]
        self.columns = second.shape[-2] if self.matrix else 1
        binary = recipe.kind.family == "binary"
        rows = first.shape if binary else first.shape[:-1]
        shapes = {
            "grad": first.shape,
            "values": (*rows, self.columns) if recipe.graph == "pairwise" else rows,
        }

        self.results: dict[str, Tensor] = {}
        self.scalars: dict[str, Tensor] = {}
        where = gpu if any(tensor.gpu is not None for tensor in inputs.values()) else None
        for output in session.get_outputs():
            dtype, shape = dtype_of(output.type), shapes.get(output.name, rows)
            if not output.shape:
                self.scalars[output.name] = allocate((), dtype, None)
                continue
            if where is None:
                ways_out = 'Use mode="best_match", or boxloss.overlaps.'
                check_fits(
                    math.prod(shape) * dtype.itemsize, f"{output.name} of shape {shape}", ways_out
                )
            self.results[output.name] = allocate(shape, dtype, where)

        self.tensors = {**inputs, **self.results}
        self.batch, self.rows = (rows[0] if recipe.batched else None), rows[-1] if rows else 1
        if recipe.graph == "loss":  # rows are independent, so any rank runs as a list of rows
            self.batch, self.rows = (1 if recipe.batched else None), math.prod(rows)
            for name, tensor in self.tensors.items():
                row = (1,) if binary else tensor.shape[len(rows) :]
                self.tensors[name] = tensor._replace(shape=(*[1] * recipe.batched, self.rows, *row))
        self.row_size = (
            1 if binary else self.columns if recipe.kind.family == "boxes" else first.shape[-1]
        )

    def run(self, memory_budget: int) -> dict[str, Any]:
        itemsize = max(
            tensor.dtype.itemsize for tensor in self.tensors.values() if tensor.dtype.kind == "f"
        )
        row_bytes = max(self.row_size, 1) * max(itemsize, 4) * (self.recipe.large_nodes + 16)
        widest = 4 * self.columns if self.matrix else self.row_size
        if widest > MOST_ELEMENTS:
            raise ValueError(
                f"one row needs a tensor of {widest:,} elements; the limit is {MOST_ELEMENTS:,}"
            )
        most_rows = max(min(memory_budget // row_bytes, MOST_ELEMENTS // max(widest + 1, 4)), 1)
        cuts = list(_cuts(self.batch, self.rows, most_rows))
        if self.recipe.graph == "pairwise" and not self.columns:
            cuts = []
        if self.matrix and self.gpu is not None and len(cuts) > 1:
            for name in self.tensors.keys() & _COLUMN_INPUTS:  # every chunk reads these
                if self.tensors[name].gpu is None:
                    self.tensors[name] = upload(self.tensors[name], self.gpu)

        total, count = self._pass(cuts, np.finfo(np.float32).tiny)
        divisor = count or 1.0
        if count and "grad" in self.results and len(cuts) > 1:
            self._pass(cuts, divisor)  # now that the divisor of the gradient is known
        outputs = {name: tensor.owner for name, tensor in self.results.items()}
        if "loss" in self.scalars:
            return {"loss": self.scalars["loss"].dtype.type(total / divisor), **outputs}
        return outputs

    def _pass(self, cuts: list[tuple[range | None, range]], divisor: Any) -> tuple[float, float]:
        sums: dict[str, list[float]] = {"total": [], "count": []}
        whole = on_host(np.array(divisor, np.float64))
        for number, (batches, rows) in enumerate(cuts):
            binding = self.session.io_binding()
            for name, tensor in self.tensors.items():
                part = tensor.part(
                    batches, None if self.matrix and name in _COLUMN_INPUTS else rows
                )
                bind = binding.bind_output if name in self.results else binding.bind_input
                bind(name, *part.binding())
            for name, tensor in self.scalars.items():
                binding.bind_output(name, *tensor.binding())
            if "divisor" in self.recipe.tensors:
                binding.bind_input(_WHOLE_DIVISOR, *whole.binding())
            if number == 0:
                binding.synchronize_inputs()  # the producer works on another stream
            self.session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            for key in sums.keys() & self.recipe.tensors.keys():
                sums[key].append(float(self.scalars[self.recipe.tensors[key]].owner))
        return sum(sums["total"]), sum(sums["count"])
