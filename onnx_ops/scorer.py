"""Run graphs on onnxruntime."""

import os
from collections.abc import Mapping
from typing import Any

import onnx

from boxloss._arrays.inputs import as_array, as_boxes, as_count, as_flags

from .chunks import ChunkedRun, open_for_chunks
from .feeds import check_box_values, narrowed, prepare
from .recipe import read_recipe
from .sessions import CudaUnavailableError, cpu_session, cuda_session, device_number
from .tensors import Tensor, borrow, dtype_of, gpu_of, on_host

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
        number = device_number(device)
        proto = (
            model
            if isinstance(model, onnx.ModelProto)
            else onnx.load(model, load_external_data=False)
        )
        recipe = read_recipe({entry.key: entry.value for entry in proto.metadata_props})
        self._recipe, self._built = recipe, recipe is not None and recipe.graph != "attached"
        source: bytes | str
        if recipe is not None and self._built:
            source = open_for_chunks(proto, recipe)
        else:
            source = (
                proto.SerializeToString()
                if isinstance(model, onnx.ModelProto)
                else os.fspath(model)
            )

        self._gpu: int | None = None
        self.why_not_cuda: str | None = None
        if device != "cpu":
            try:
                self._session, self._gpu = cuda_session(source, number, wholly=self._built), number
            except CudaUnavailableError as error:
                if device != "auto":
                    raise
                self.why_not_cuda = str(error)
        if self._gpu is None:
            self._session = cpu_session(source)
        self.device = "cpu" if self._gpu is None else "cuda"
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
            return self._run_detector(inputs)
        tensors = prepare(self._recipe, inputs, self._dtypes)
        return ChunkedRun(self._session, self._recipe, tensors, self._gpu).run(self._budget)

    def _checked_targets(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if self._recipe is None:
            return {}
        name, mask_name = (self._recipe.tensors[key] for key in ("targets", "target_mask"))
        if isinstance(inputs[name], Tensor) or isinstance(inputs[mask_name], Tensor):
            return {}
        targets = narrowed(as_boxes(inputs[name], name, self._recipe.fmt), name, self._dtypes[name])
        mask = as_flags(inputs[mask_name], mask_name)
        if mask.shape != targets.shape[:-1]:
            raise ValueError(f"{mask_name} must have shape {targets.shape[:-1]}, not {mask.shape}")
        check_box_values(self._recipe, name, targets, mask)
        return {name: targets, mask_name: mask}

    def _run_detector(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        tensors = {
            name: value if isinstance(value, Tensor) else on_host(as_array(value, name))
            for name, value in {**inputs, **self._checked_targets(inputs)}.items()
        }
        for name, tensor in tensors.items():
            if tensor.dtype != self._dtypes[name]:
                raise TypeError(
                    f"{name} is {tensor.dtype}, but the model takes {self._dtypes[name]}"
                )
        on_gpu = any(tensor.gpu is not None for tensor in tensors.values())
        names = [output.name for output in self._session.get_outputs()]
        binding = self._session.io_binding()
        for name, tensor in tensors.items():
            binding.bind_input(name, *tensor.binding())
        for name in names:
            binding.bind_output(name, *(("cuda", self._gpu) if on_gpu else ("cpu", 0)))
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        outputs = binding.get_outputs() if on_gpu else binding.copy_outputs_to_cpu()
        return dict(zip(names, outputs, strict=True))
