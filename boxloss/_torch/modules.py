"""The losses as modules, for code that builds its criteria once."""

from torch import Tensor, nn

from .._formulas.catalog import (
    FormulaLike,
    as_box_loss,
    as_classification_loss,
    check_reduction,
    for_format,
)
from .._types import Invalid
from .functions import BoxReduction, Reduction, binary_focal_loss, box_loss


class BoxLoss(nn.Module):
    """`box_loss` with its options fixed. As in `torch.nn`, it gives the mean by default.

    Examples
    --------
    >>> BoxLoss("focal_eiou", gamma=1.0)
    BoxLoss(focal_eiou(gamma=1), reduction='mean', fmt='xyxy')
    """

    def __init__(
        self,
        loss: FormulaLike = "iou",
        *,
        reduction: BoxReduction = "mean",
        fmt: str = "xyxy",
        invalid: Invalid = "empty",
        **parameters: float,
    ) -> None:
        super().__init__()
        self.loss = as_box_loss(loss).with_parameters(**parameters)
        check_reduction(for_format(self.loss, fmt), reduction)
        self.reduction, self.fmt, self.invalid = reduction, fmt, invalid

    def forward(self, pred: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
        return box_loss(
            pred,
            target,
            self.loss,
            weights=weights,
            reduction=self.reduction,
            fmt=self.fmt,
            invalid=self.invalid,
        )

    def extra_repr(self) -> str:
        return f"{self.loss.label}, reduction={self.reduction!r}, fmt={self.fmt!r}"


class FocalLoss(nn.Module):
    """`binary_focal_loss`, the form that detectors use, with its options fixed.

    Targets have the shape of the inputs. For a softmax over classes, call `focal_loss`.
    """

    def __init__(
        self,
        alpha: float | None = 0.25,
        gamma: float = 2.0,
        *,
        from_logits: bool = True,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__()
        loss = as_classification_loss("binary_focal_loss", from_logits, alpha=alpha, gamma=gamma)
        check_reduction(loss, reduction)
        self.alpha, self.gamma = alpha, gamma
        self.from_logits, self.reduction = from_logits, reduction

    def forward(self, inputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        return binary_focal_loss(
            inputs,
            targets,
            alpha=self.alpha,
            gamma=self.gamma,
            from_logits=self.from_logits,
            weights=weights,
            reduction=self.reduction,
        )

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, gamma={self.gamma}, reduction={self.reduction!r}"
