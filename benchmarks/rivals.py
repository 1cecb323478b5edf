"""What a skilled user would write: PyTorch with no branch to break a graph, and a Numba loop."""

import math

import numba
import numpy as np
import torch

EPSILON = 1e-9


def _overlap(a, b):
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    across = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp(min=0)
    down = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp(min=0)
    shared = across * down
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    return shared / (union + EPSILON), union


def _hull(a, b):
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    return (
        torch.maximum(ax2, bx2) - torch.minimum(ax1, bx1),
        torch.maximum(ay2, by2) - torch.minimum(ay1, by1),
    )


def iou(a, b):
    return _overlap(a, b)[0]


def giou(a, b):
    (overlap, union), (width, height) = _overlap(a, b), _hull(a, b)
    return overlap - (width * height - union) / (width * height + EPSILON)


def diou(a, b, overlap=None):
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    width, height = _hull(a, b)
    distance = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    return (iou(a, b) if overlap is None else overlap) - distance / (width**2 + height**2 + EPSILON)


def ciou(a, b):
    def angle(box):
        x1, y1, x2, y2 = box.unbind(-1)
        return torch.atan((x2 - x1) / (y2 - y1 + EPSILON))

    overlap, v = iou(a, b), 4 / math.pi**2 * (angle(b) - angle(a)) ** 2
    return diou(a, b, overlap) - (v / (1 - overlap + v + EPSILON)).detach() * v


FORMULAS = {"iou": iou, "giou": giou, "diou": diou, "ciou": ciou}


def by_column(boxes):
    """The same boxes with each coordinate contiguous, which lets a matrix's loop vectorise."""
    return boxes.movedim(-1, 0).contiguous().movedim(0, -1)


def compiled(function):
    return torch.compile(function, fullgraph=True, dynamic=False)


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def numba_iou(a, b):
    """Every pair. It checks nothing, and fastmath lets it round as it likes."""
    out = np.empty((len(a), len(b)), a.dtype)
    x1, y1, x2, y2 = b[:, 0].copy(), b[:, 1].copy(), b[:, 2].copy(), b[:, 3].copy()
    areas, zero = (x2 - x1) * (y2 - y1), np.float32(0)
    for i in numba.prange(len(a)):
        left, top, right, bottom = a[i, 0], a[i, 1], a[i, 2], a[i, 3]
        area = (right - left) * (bottom - top) + np.float32(EPSILON)
        for j in range(len(b)):
            across = max(min(right, x2[j]) - max(left, x1[j]), zero)
            shared = across * max(min(bottom, y2[j]) - max(top, y1[j]), zero)
            out[i, j] = shared / (area + areas[j] - shared)
    return out
