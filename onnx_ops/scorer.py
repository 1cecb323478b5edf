"""Run graphs on onnxruntime."""

import os
from typing import Any

import onnx

from boxloss._arrays.inputs import as_count

from .attached_runs import run_model
from .chunks import ChunkedRun, open_for_chunks
from .feeds import prepare
from .recipe import read_recipe
from .sessions import load_model, model_source, open_session
from .tensors import borrow, dtype_of, gpu_of

# On a CPU, chunks that stay in cache are faster than one large run.
_CPU_BUDGET, _GPU_BUDGET = 1 << 26, 1 << 31


class Scorer:
    """An onnxruntime session that checks its inputs and never changes device silently.

    Parameters
    ----------
    model : ModelProto or path
        From `build_metric`, `build_loss` or `attach_loss`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        "cuda" raises `CudaUnavailableError` unless every boxloss node runs there.
    memory_budget : int, optional
        Bytes for intermediate tensors; larger work is cut into chunks. By default 2 GiB on a GPU
        and 64 MiB on a CPU. A detector is never cut.

    Attributes
    ----------
    device : str
        Where it runs: "cpu" or "cuda".
    why_not_cuda : str or None
        What kept "auto" off the GPU.
    """

    def __init__(
        self,
        model: onnx.ModelProto | str | os.PathLike[str],
        device: str = "auto",
        *,
        memory_budget: int | None = None,
    ) -> None:
        proto = model if isinstance(model, onnx.ModelProto) else load_model(model)
        recipe = read_recipe({entry.key: entry.value for entry in proto.metadata_props})
        self._recipe, self._built = recipe, recipe is not None and recipe.graph != "attached"
        source = open_for_chunks(proto, recipe) if recipe and self._built else model_source(model)
        opened = open_session(source, device, wholly=self._built)
        self._session, self._gpu, self.why_not_cuda = opened
        self.device = opened.device
        default = _CPU_BUDGET if self._gpu is None else _GPU_BUDGET
        self._budget = (
            default if memory_budget is None else as_count(memory_budget, "memory_budget")
        )
        public = {value.name for value in proto.graph.input}
        self._dtypes = {
            i.name: dtype_of(i.type) for i in self._session.get_inputs() if i.name in public
        }

    def __repr__(self) -> str:
        return f"<Scorer on {self.device}, with inputs {', '.join(self._dtypes)}>"

    def run(self, /, **inputs: Any) -> dict[str, Any]:
        """The graph's outputs, by name.

        Host arrays are checked as the CPU functions check them, and give NumPy arrays. CUDA
        tensors are read in place through DLPack, unchecked, and give `OrtValue`s on the GPU.
        """
        if inputs.keys() != self._dtypes.keys():
            raise TypeError(f"the graph takes {list(self._dtypes)}, but got {list(inputs)}")
        for name, value in inputs.items():
            if (gpu := gpu_of(value)) is not None:
                if gpu != self._gpu:
                    here = "cpu" if self._gpu is None else f"cuda:{self._gpu}"
                    raise ValueError(f"{name} is on cuda:{gpu}, but this scorer runs on {here}")
                inputs[name] = borrow(value, name, gpu)
        if self._recipe is None or not self._built:
            return run_model(self._session, self._recipe, inputs, self._gpu)
        tensors = prepare(self._recipe, inputs, self._dtypes)
        return ChunkedRun(self._session, self._recipe, tensors, self._gpu).run(self._budget)
