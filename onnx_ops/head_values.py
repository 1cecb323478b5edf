"""A head's scores as NumPy arrays, and the checks that only real outputs allow."""

from collections.abc import Mapping

import numpy as np

from boxloss._types import Array
from boxloss._wording import option

from .heads import Head


def class_probabilities(head: Head, parts: Mapping[str, Array]) -> Array:
    """(..., classes), without "nothing" and before any objectness."""
    scores = parts["class_scores"]
    if head.layout.activation is None:
        return scores
    logits = scores.astype(np.result_type(scores, np.float32), copy=False)
    if head.layout.activation == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(shares[..., :-1] / shares.sum(axis=-1, keepdims=True))


def best_scores(head: Head, parts: Mapping[str, Array]) -> Array:
    """(B, N). A head of boxes alone gives 1."""
    if head.layout.scores is None:
        return np.ones(parts["boxes"].shape[:-1], np.float32)
    if head.layout.scores == "best":
        return parts["scores"][..., 0]
    best: Array = class_probabilities(head, parts).max(axis=-1)
    return best * parts["objectness"][..., 0] if head.layout.objectness else best


def check_activation(head: Head, parts: Mapping[str, Array]) -> None:
    """Most queries find nothing. A softmax says so by its last class, a sigmoid by low logits."""
    if not head.guessed or parts["boxes"].shape[1] < 50:
        return
    logits = parts["class_scores"]
    says_nothing = np.mean(logits.argmax(axis=-1) == logits.shape[-1] - 1)
    seems = None
    if says_nothing > 0.5 and np.mean(logits[..., -1] > 0) > 0.5:
        seems = "detr"
    elif says_nothing < 0.5 and np.mean(logits.max(axis=-1) < 0) > 0.5:
        seems = "detr_sigmoid"
    if seems not in (None, head.layout_name):
        raise ValueError(
            f"the model was taken for {head.layout_name}, but its logits look like {seems}'s: "
            f"pass {option('layout', seems)}, or insist with {option('layout', head.layout_name)}"
        )
