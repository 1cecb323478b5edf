"""Collect ONNX nodes under readable, unique names, in forms valid from opset 13 on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from boxloss import __version__
from boxloss._graph.precision import FLOAT32, FLOAT64
from boxloss._wording import check_choice

from .recipe import Recipe

OLDEST_OPSET, OPSET = 13, 18  # onnx's own default is newer than onnxruntime accepts
PREFIX = "boxloss/"
DTYPES = ("float32", "float64", "float16")
Shape = Sequence[str | int]


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _inputs_of(inner)


class Builder:
    """Tensors are passed around as names. Inputs have `dtype`; float16 is widened."""

    def __init__(self, dtype: Any, taken: Iterable[str] = (), opset: int = OPSET) -> None:
        if opset not in range(OLDEST_OPSET, (newest := onnx.defs.onnx_opset_version()) + 1):
            raise ValueError(f"opset must be from {OLDEST_OPSET} to {newest}, not {opset!r}")
        self.opset = helper.make_opsetid("", int(opset))
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        self.input_dtype = check_choice("dtype", name, DTYPES)
        self.precision = FLOAT64 if name == "float64" else FLOAT32
        self.dtype = self.precision.name
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.large_nodes = 0  # how many are as large as the whole problem, N x M for a matrix
        self.scope = ""
        self._taken = set(taken)

    def unique(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name

    def op(self, op_type: str, *inputs: str, large: bool = False, **attributes: Any) -> str:
        name = self.unique(f"{PREFIX}{self.scope}/{op_type}")
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        self.large_nodes += large
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        array = np.asarray(value, dtype or self.dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.constants:
            label = f"{array.item():.6g}" if array.size == 1 else "list"
            name = self.unique(f"{PREFIX}constant/{label}")
            self.constants[key] = numpy_helper.from_array(array, name)
        return str(self.constants[key].name)

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def cast(self, x: str, dtype: Any = None, *, large: bool = False) -> str:
        return self.op("Cast", x, to=element_type(dtype or self.dtype), large=large)

    def filled_like(self, x: str, value: float, dtype: Any = None) -> str:
        # Shape fed straight into Expand stays on the GPU; any arithmetic on it would not.
        return self.op("Expand", self.constant(value, dtype), self.op("Shape", x))

    def total(self, x: str) -> str:
        """The sum of everything, in float64."""
        wide = x if self.dtype == "float64" else self.cast(x, "float64")
        return self.op("ReduceSum", wide, keepdims=0)

    def columns(self, boxes: str, rank: int, width: int = 4) -> list[str]:
        """The numbers of (..., width), each contiguous: one transpose beats a gather for each."""
        moved = self.op("Transpose", boxes, perm=[rank - 1, *range(rank - 1)])
        parts = [self.unique(f"{PREFIX}{self.scope}/column{k}") for k in range(width)]
        name = self.unique(f"{PREFIX}{self.scope}/Split")
        sizes = self.integers(*[1] * width)
        self.nodes.append(helper.make_node("Split", [moved, sizes], parts, name, axis=0))
        return [self.squeeze(part, 0) for part in parts]

    def squeeze(self, x: str, axis: int = -1) -> str:
        return self.op("Squeeze", x, self.integers(axis))

    def unsqueeze(self, x: str, axis: int = -1) -> str:
        return self.op("Unsqueeze", x, self.integers(axis))

    def transposed(self, x: str, rank: int) -> str:
        """With its last two axes swapped."""
        return self.op("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])

    def repeat(self, step: Callable[[str], tuple[str, str]], state: str, rank: int) -> str:
        """The last state. `step` gives whether to go on, and the next state."""
        outer, self.nodes = self.nodes, []
        turn, going, before = (self.unique(f"{PREFIX}loop/{k}") for k in ("turn", "going", "state"))
        again, after = step(before)
        inner, self.nodes = self.nodes, outer

        def declared(name: str, dtype: Any, axes: int = 0) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, element_type(dtype), [None] * axes)

        inputs = [
            declared(turn, np.int64),
            declared(going, bool),
            declared(before, self.dtype, rank),
        ]
        outputs = [declared(again, bool), declared(after, self.dtype, rank)]
        body = helper.make_graph(inner, self.unique(f"{PREFIX}loop"), inputs, outputs)
        return self.op("Loop", "", self.constant(True, bool), state, body=body, large=True)

    def best(self, values: str, rank: int) -> tuple[str, str]:
        """The first maximum of the last axis and its index. ReduceMax would need cuDNN."""
        index = self.op("ArgMax", values, axis=rank - 1, keepdims=1, large=True)
        return self.op("GatherElements", values, index, axis=rank - 1), index

    def input(self, name: str, shape: Shape, dtype: Any = None) -> str:
        """A new input. One of the graph's own dtype is returned widened."""
        name = self.unique(name)
        self.inputs.append(
            helper.make_tensor_value_info(name, element_type(dtype or self.input_dtype), shape)
        )
        return name if dtype or self.input_dtype == self.dtype else self.cast(name)

    def output(self, name: str, tensor: str, shape: Shape, dtype: Any = None) -> str:
        name, last = self.unique(name), self.nodes[-1]
        if list(last.output) == [tensor]:
            last.output[0] = name
        else:
            self.op("Identity", tensor)
            self.nodes[-1].output[0] = name
        self.outputs.append(
            helper.make_tensor_value_info(name, element_type(dtype or self.dtype), shape)
        )
        return name

    def append_to(self, model: onnx.ModelProto, recipe: Recipe) -> None:
        """Add the nodes that the outputs need, and the recipe as metadata."""
        needed, nodes = {output.name for output in self.outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(_inputs_of(node))
                nodes.append(node)
        model.graph.node.extend(reversed(nodes))
        model.graph.initializer.extend(c for c in self.constants.values() if c.name in needed)
        model.graph.input.extend(self.inputs)
        model.graph.output.extend(self.outputs)
        known: Mapping[str, str] = {entry.key: entry.value for entry in model.metadata_props}
        helper.set_model_props(model, {**known, **recipe.metadata(self.large_nodes)})

    def model(self, name: str, recipe: Recipe) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph([], name, [], []),
            opset_imports=[self.opset],
            ir_version=helper.find_min_ir_version_for([self.opset]),
            producer_name="boxloss",
            producer_version=__version__,
        )
        self.append_to(model, recipe)
        onnx.checker.check_model(model, full_check=True)
        return model
