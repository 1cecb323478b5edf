"""What is installed, and whether each engine really gives the right answer."""

import platform
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np

from . import __version__
from ._arrays.losses import box_loss
from ._demo import make_dataset
from ._machine import available_memory, default_threads
from ._native import cpu
from ._types import Array
from ._wording import byte_size

_PACKAGES = (
    "numpy",
    "numba",
    "scipy",
    "pyarrow",
    "msgspec",
    "onnx",
    "onnxruntime",
    "onnxruntime-gpu",
    "dask",
)
_TOLERANCE = 3e-6


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def doctor() -> dict[str, dict[str, Any]]:
    """Versions, the machine, and each engine's state: "ok", "unavailable: ..." or "FAILED: ...".

    An engine is ok if it runs the CIoU loss on 1,000 pairs and agrees with the Cython kernels,
    which must themselves give a known value.
    """
    from .onnx import CudaUnavailableError, Scorer, build_loss

    pred = make_dataset(1000, 100)[1]["xyxy"].astype(np.float32)
    target = np.roll(pred, 1, axis=0)
    expected = box_loss(pred, target, "ciou")

    def state(error: Callable[[], Array]) -> str:
        try:
            largest = float(np.abs(error()).max())
        except (ModuleNotFoundError, CudaUnavailableError) as missing:
            return f"unavailable: {missing}"
        except Exception as failure:  # any failure is a finding
            return f"FAILED: {failure}"
        return "ok" if largest <= _TOLERANCE else f"FAILED: values are off by {largest:g}"

    def graph_error(device: str) -> Array:
        return np.asarray(
            Scorer(build_loss("ciou"), device).run(pred=pred, target=target)["loss"] - expected
        )

    return {
        "versions": {"boxloss": __version__, "python": platform.python_version()}
        | {name: _version(name) for name in _PACKAGES},
        "machine": {
            "platform": f"{platform.system()} {platform.machine()}",
            "instruction sets": ", ".join(cpu.AVAILABLE),
            "in use": cpu.ACTIVE,
            "threads": default_threads(),
            "free memory": byte_size(available_memory()),
        },
        "engines": {
            "cython": state(lambda: box_loss([0, 0, 2, 2], [0, 0, 2, 1], "ciou") - 0.534498129299),
            "numba": state(lambda: box_loss(pred, target, "ciou", engine="numba") - expected),
            "onnxruntime cpu": state(lambda: graph_error("cpu")),
            "onnxruntime cuda": state(lambda: graph_error("cuda")),
        },
    }
