"""The same metrics and losses as ONNX graphs, and a scorer that runs them on onnxruntime.

Examples
--------
>>> import boxloss.onnx
>>> model = boxloss.onnx.build_loss("giou", reduction="mean")
>>> [value.name for value in model.graph.input]
['pred', 'target']
"""

from ._detectors.detector import Detector
from ._onnx_ops.attach import attach_loss
from ._onnx_ops.losses import build_loss
from ._onnx_ops.metrics import build_metric
from ._onnx_ops.scorer import Scorer
from ._onnx_ops.sessions import CudaUnavailableError

__all__ = [
    "CudaUnavailableError",
    "Detector",
    "Scorer",
    "attach_loss",
    "build_loss",
    "build_metric",
]
