"""The formulas again, straight from their definitions, sharing no code with boxloss.

They run on exact fractions (rounding only inside exp, log and atan2), or on PyTorch tensors for
autograd.
"""

import math
from fractions import Fraction

import numpy as np

METRICS = ("iou", "giou", "diou", "ciou", "eiou", "iof", "ios", "siou", "mpdiou", "nwd")
OFFSET_LOSSES = ("l1", "l2", "smooth_l1", "focal_l1")
LOSSES = (*METRICS, "log_iou", "focal_eiou", "alpha_iou", "wiou", *OFFSET_LOSSES)


class Exact:
    """With `replay`, the frozen terms take the values that an earlier evaluation recorded."""

    minimum, maximum = min, max
    exp, log, sqrt, atan2 = math.exp, math.log, math.sqrt, math.atan2

    def __init__(self, replay=None):
        self.recorded, self.replay = [], replay and iter(replay)

    def frozen(self, x):
        self.recorded.append(x)
        return next(self.replay) if self.replay else x

    def ratio(self, a, b):
        return a / b if b else 0

    def where(self, condition, a, b):
        return a if condition else b


class Autograd:
    def __init__(self, torch):
        self.exp, self.log, self.sqrt, self.atan2 = torch.exp, torch.log, torch.sqrt, torch.atan2
        self.where, self.ratio, self.frozen = torch.where, torch.div, torch.detach
        self.minimum = lambda a, b: torch.minimum(a, b + 0 * a)
        self.maximum = lambda a, b: torch.maximum(a, b + 0 * a)


def metric(name, a, b, xp, *, gate=-1, theta=4, k=12.8, image_width=640, image_height=480):
    wa, ha, wb, hb = a[2] - a[0], a[3] - a[1], b[2] - b[0], b[3] - b[1]
    across = xp.maximum(xp.minimum(a[2], b[2]) - xp.maximum(a[0], b[0]), 0)
    down = xp.maximum(xp.minimum(a[3], b[3]) - xp.maximum(a[1], b[1]), 0)
    inter = across * down
    union = wa * ha + wb * hb - inter
    cw = xp.maximum(a[2], b[2]) - xp.minimum(a[0], b[0])
    ch = xp.maximum(a[3], b[3]) - xp.minimum(a[1], b[1])
    dx, dy = (a[0] + a[2] - b[0] - b[2]) / 2, (a[1] + a[3] - b[1] - b[3]) / 2
    rho2, c2 = dx**2 + dy**2, cw**2 + ch**2
    iou = xp.ratio(inter, union)
    diou = iou - xp.ratio(rho2, c2)
    match name:
        case "iou":
            return iou
        case "iof":
            return xp.ratio(inter, wa * ha)
        case "ios":
            return xp.ratio(inter, xp.minimum(wa * ha, wb * hb))
        case "giou":
            return iou - xp.ratio(cw * ch - union, cw * ch)
        case "diou":
            return diou
        case "ciou":
            v = 4 / math.pi**2 * (xp.atan2(wb, hb) - xp.atan2(wa, ha)) ** 2
            return diou - xp.frozen(xp.where(iou > gate, xp.ratio(v, 1 - iou + v), 0)) * v
        case "eiou":
            return diou - xp.ratio((wa - wb) ** 2, cw**2) - xp.ratio((ha - hb) ** 2, ch**2)
        case "siou":
            rate = 2 - xp.ratio(2 * abs(dx * dy), rho2)
            distance = sum(1 - xp.exp(-rate * xp.ratio(d, c) ** 2) for d, c in ((dx, cw), (dy, ch)))
            shape = sum(
                (1 - xp.exp(-xp.ratio(abs(p - q), xp.maximum(p, q)))) ** theta
                for p, q in ((wa, wb), (ha, hb))
            )
            return iou - (distance + shape) / 2
        case "mpdiou":
            corners = sum((a[i] - b[i]) ** 2 for i in range(4))
            return iou - corners / (image_width**2 + image_height**2)
        case "nwd":
            return xp.exp(-xp.sqrt(rho2 + ((wa - wb) ** 2 + (ha - hb) ** 2) / 4) / k)
        case "wise_factor":
            return xp.exp(xp.ratio(rho2, xp.frozen(c2)))


def loss(name, a, b, xp, *, gamma=0.5, p=3, floor=1e-6, beta=None, **parameters):
    if name in METRICS:
        return 1 - metric(name, a, b, xp, **parameters)
    if name in OFFSET_LOSSES:
        return sum(_offset_loss(name, abs(a[i] - b[i]), xp, beta) for i in range(4))
    iou = metric("iou", a, b, xp)
    match name:
        case "log_iou":
            return -xp.log(xp.maximum(iou, floor))
        case "focal_eiou":
            return xp.frozen(iou**gamma) * (1 - metric("eiou", a, b, xp))
        case "alpha_iou":
            return 1 - iou**p
        case "wiou":
            return metric("wise_factor", a, b, xp) * (1 - iou)


def _offset_loss(name, x, xp, beta):
    if name in ("l1", "l2"):
        return x ** int(name[1])
    if name == "smooth_l1":
        beta = beta or 1
        return xp.where(x < beta, x**2 / (2 * beta), x - beta / 2)
    beta = beta or 0.8
    alpha = math.e * beta
    near = -alpha * x**2 * (2 * xp.log(xp.maximum(beta * x, 1e-300)) - 1) / 4
    far = -alpha * math.log(beta) * x + alpha * (2 * math.log(beta) + 1) / 4
    return xp.where(x <= 1, near, far)


def corners(fmt, box):
    p, q, r, s = box
    return {
        "xyxy": (p, q, r, s),
        "xywh": (p, q, p + r, q + s),
        "cxcywh": (p - r / 2, q - s / 2, p + r / 2, q + s / 2),
        "yxyx": (q, p, s, r),
        "xyxy_inclusive": (p, q, r + 1, s + 1),
        "ltrb": (-p, -q, r, s),
    }[fmt]


def stored_as(fmt, boxes):
    x1, y1, x2, y2 = np.asarray(boxes).T
    columns = {
        "xyxy": (x1, y1, x2, y2),
        "xywh": (x1, y1, x2 - x1, y2 - y1),
        "cxcywh": ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
        "yxyx": (y1, x1, y2, x2),
        "xyxy_inclusive": (x1, y1, x2 - 1, y2 - 1),
        "ltrb": (-x1, -y1, x2, y2),
    }[fmt]
    return np.stack(columns, axis=-1)


def exact(boxes):
    return [[Fraction(value) for value in box] for box in np.asarray(boxes).tolist()]


def pairwise(name, boxes1, boxes2, **parameters):
    rows, columns = exact(boxes1), exact(boxes2)
    return np.array(
        [[float(metric(name, a, b, Exact(), **parameters)) for b in columns] for a in rows]
    )


def losses(name, pred, target, **parameters):
    pairs = zip(exact(pred), exact(target), strict=True)
    return np.array([float(loss(name, a, b, Exact(), **parameters)) for a, b in pairs])
