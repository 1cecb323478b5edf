"""One view of host and device memory, so that chunks are bound by address in the same way."""

import math
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from boxloss._types import Array

from .sessions import runtime

_DLPACK_CUDA = 2


class Tensor(NamedTuple):
    """Packed memory that `owner`, an array or an OrtValue, keeps alive."""

    owner: Any
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    gpu: int | None

    def part(self, batches: range | None, rows: range | None) -> "Tensor":
        """Some of the first axis, of the second, or both. The part must itself be packed."""
        shape, offset = list(self.shape), 0
        for axis, span in enumerate((batches, rows) if batches is not None else (rows,)):
            if span is not None:
                offset += span.start * math.prod(self.shape[axis + 1 :])
                shape[axis] = len(span)
        return self._replace(
            address=self.address + offset * self.dtype.itemsize, shape=tuple(shape)
        )

    def binding(self) -> tuple[Any, ...]:
        """The arguments of `bind_input` and `bind_output`, after the name."""
        device = "cpu" if self.gpu is None else "cuda"
        # An empty device tensor has no address, which onnxruntime refuses although it reads none.
        return device, self.gpu or 0, self.dtype.type, self.shape, self.address or 64


def dtype_of(type_name: str) -> np.dtype[Any]:
    """From onnxruntime's spelling, such as "tensor(float)"."""
    code = TensorProto.DataType.Value(type_name.removeprefix("tensor(").rstrip(")").upper())
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def on_host(array: Array) -> Tensor:
    packed = np.asarray(array, order="C")
    return Tensor(packed, packed.ctypes.data, packed.shape, packed.dtype, None)


def _on_device(value: Any, gpu: int) -> Tensor:
    return Tensor(value, value.data_ptr(), tuple(value.shape()), dtype_of(value.data_type()), gpu)


def gpu_of(value: Any) -> int | None:
    """The number of the GPU that holds `value`, or None for anything else."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    kind, number = value.__dlpack_device__()
    return int(number) if kind == _DLPACK_CUDA else None


def borrow(value: Any, name: str, gpu: int) -> Tensor:
    """A device tensor of any library, through DLPack, with no copy."""
    ort = runtime()
    if not isinstance(value, ort.OrtValue):
        try:
            value = ort.OrtValue.from_dlpack(value.detach() if hasattr(value, "detach") else value)
        except Exception as error:
            raise ValueError(f"{name} cannot be shared; is it contiguous? {error}") from error
    return _on_device(value, gpu)


def upload(tensor: Tensor, gpu: int) -> Tensor:
    value = runtime().OrtValue.ortvalue_from_numpy(tensor.owner, "cuda", gpu)
    return _on_device(value, gpu)._replace(shape=tensor.shape)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], gpu: int | None) -> Tensor:
    if gpu is None:
        return on_host(np.empty(shape, dtype))
    value = runtime().OrtValue.ortvalue_from_shape_and_type(shape, dtype.type, "cuda", gpu)
    return _on_device(value, gpu)
