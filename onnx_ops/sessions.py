"""Open an onnxruntime session on the device that was asked for, or say why that cannot be done.

Left to itself, onnxruntime runs a CUDA session on the CPU when a library is missing.
"""

import contextlib
import io
import os
import re
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from boxloss._machine import default_threads

from .builder import PREFIX

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_INSTALL_GPU = (
    'Run `pip uninstall onnxruntime`, then `pip install ".[gpu]"` in a clone of boxloss. That '
    "brings onnxruntime-gpu with CUDA 13 and cuDNN 9; the NVIDIA driver must be there already."
)


class CudaUnavailableError(RuntimeError):
    """A graph cannot run wholly on CUDA here."""


def runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read when the runtime loads
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'running a graph needs onnxruntime: in a clone of boxloss, run `pip install ".[cpu]"`, '
            'or `pip install ".[gpu]"` for CUDA'
        ) from None
    return onnxruntime


def device_number(device: str) -> int:
    named = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if not named:
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N"; got {device!r}')
    return int(named[1] or 0)


def load_model(path: str | os.PathLike[str], with_weights: bool = False) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf", load_external_data=with_weights)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"{os.fspath(path)}: not a whole ONNX model: {error}") from None
    if not model.graph.output:
        raise ValueError(f"{os.fspath(path)}: not an ONNX model, as it has no outputs")
    return model


def model_source(model: onnx.ModelProto | str | os.PathLike[str]) -> bytes | str:
    """A path is kept, so that onnxruntime finds external data."""
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else os.fspath(model)


def _options() -> Any:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = default_threads()  # its own count ignores affinity and quotas
    return options


def cpu_session(model: bytes | str) -> Any:
    try:
        return runtime().InferenceSession(model, _options(), providers=[_CPU])
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):  # its errors share no base class
            raise
        raise ValueError(f"onnxruntime cannot load the model: {error}") from None


def cuda_session(model: bytes | str, number: int, *, wholly: bool) -> Any:
    """Unless `wholly`, a detector's own nodes may use the CPU; boxloss's never may."""
    ort = runtime()
    if _CUDA not in ort.get_available_providers():
        raise CudaUnavailableError(f"this onnxruntime has no CUDA provider. {_INSTALL_GPU}")
    options = _options()
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if wholly:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said):  # it prints the libraries that it could not load
            ort.preload_dlls()
        providers = [(_CUDA, {"device_id": number})]
        session = ort.InferenceSession(model, options, providers=providers, enable_fallback=False)
        failure = "" if session.get_providers()[0] == _CUDA else "the CUDA provider did not load"
    except Exception as error:  # onnxruntime's errors share no base class
        failure = " ".join(str(error).split())
    if failure:
        missing = sorted(set(re.findall(r"Failed to load ([^\s:]+)", said.getvalue())))
        cause = f"these libraries did not load: {', '.join(missing)}" if missing else failure
        raise CudaUnavailableError(f"CUDA cannot be used: {cause}. {_INSTALL_GPU}")

    strays = {
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != _CUDA
        for node in part.get_nodes()
        if node.name.startswith(PREFIX)
    }
    if strays:
        raise CudaUnavailableError(
            f"this onnxruntime has no CUDA kernel for {', '.join(sorted(strays))} at the model's "
            "opset. Export the detector at opset 18, or upgrade onnxruntime-gpu."
        )
    session.disable_fallback()
    return session


class Opened(NamedTuple):
    session: Any
    gpu: int | None
    why_not_cuda: str | None = None

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else "cuda"


def open_session(model: bytes | str, device: str, *, wholly: bool) -> Opened:
    number, why_not_cuda = device_number(device), None
    if device != "cpu":
        try:
            return Opened(cuda_session(model, number, wholly=wholly), number)
        except CudaUnavailableError as error:
            if device != "auto":
                raise
            why_not_cuda = str(error)
    return Opened(cpu_session(model), None, why_not_cuda)
