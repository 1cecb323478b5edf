"""The metrics and losses for training: tensors in, tensors out, with gradients.

Values are never checked, as that would wait for the device: NaN gives NaN, and an inverted box is
emptied. Half types are computed in float32.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError('boxloss.torch needs PyTorch: pip install "boxloss[torch]"', name="torch")

from ._torch.functions import (
    BestMatch,
    aligned,
    best_match,
    binary_cross_entropy,
    binary_focal_loss,
    box_loss,
    cross_entropy,
    focal_loss,
    pairwise,
    squared_error,
)
from ._torch.modules import BoxLoss, FocalLoss

__all__ = [
    "BestMatch",
    "BoxLoss",
    "FocalLoss",
    "aligned",
    "best_match",
    "binary_cross_entropy",
    "binary_focal_loss",
    "box_loss",
    "cross_entropy",
    "focal_loss",
    "pairwise",
    "squared_error",
]
