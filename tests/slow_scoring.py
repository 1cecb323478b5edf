"""`score` a second time, box by box in plain Python, from the protocols' own descriptions."""

import math
from collections import Counter
from functools import cache

import numpy as np

from . import oracle
from .scenes import corners

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
ERRORS = ("localization", "class", "both", "duplicate", "background", "missed")


def overlap(pred, true, pixel=0, by_own_area=False):
    (px, py, pw, ph), (tx, ty, tw, th) = pred["bbox"], true["bbox"]
    width = min(px + pw, tx + tw) - max(px, tx) + pixel
    height = min(py + ph, ty + th) - max(py, ty) + pixel
    if width <= 0 or height <= 0:
        return 0
    own, shared = (pw + pixel) * (ph + pixel), width * height
    return shared / (own if by_own_area else own + (tw + pixel) * (th + pixel) - shared)


def exact(name, pred, true):
    return _exact(name, corners(pred), corners(true))


@cache
def _exact(name, a, b):
    loss = oracle.losses(name, np.array([a]), np.array([b])).item()
    return loss if name == "focal_eiou" else 1 - loss


def mean(values):
    values = [value for value in values if value is not None]
    return sum(values) / len(values) if values else None


def share(part, whole):
    return part / whole if whole else None


def average_precision(flags, objects, all_points=False):
    points = [
        (sum(flags[: k + 1]) / objects, sum(flags[: k + 1]) / (k + 1)) for k in range(len(flags))
    ]

    def best_from(recall):
        return max((precision for own, precision in points if own >= recall), default=0)

    if all_points:
        return sum(best_from((k + 1) / objects) for k in range(objects)) / objects
    return mean(map(best_from, np.linspace(0, 1, 101)))


class SlowScoring:
    def __init__(self, document, results, protocol="coco", metric="iou", cap=100):
        self.truth, self.results, self.voc, self.metric = (
            document["annotations"],
            results,
            protocol == "voc",
            metric,
        )
        self.classes = {own["id"]: own["name"] for own in document["categories"]}
        self.images = sorted(own["id"] for own in document["images"])
        self.order = sorted(
            range(len(results)), key=lambda k: (-results[k]["score"], results[k]["image_id"], k)
        )
        seen, self.rank = Counter(), {}
        for k in self.order:
            self.rank[k] = seen[group := (results[k]["image_id"], results[k]["category_id"])]
            seen[group] += 1
        self.cap, self.matches = cap or math.inf, {}

    def value(self, pred, true):
        if true["iscrowd"] or self.metric == "iou":
            return overlap(pred, true, int(self.voc), true["iscrowd"])
        return -math.inf if min(pred["bbox"][2:]) < 0 else exact(self.metric, pred, true)

    def counts(self, true, size=(0, math.inf)):
        return not (true["iscrowd"] or true.get("difficult")) and size[0] <= true["area"] <= size[1]

    def candidates(self, pred, same_class=True):
        return [
            (self.value(pred, true), row)
            for row, true in enumerate(self.truth)
            if true["image_id"] == pred["image_id"]
            and (true["category_id"] == pred["category_id"]) == same_class
        ]

    def match(self, threshold, size=(0, math.inf)):
        if (threshold, size) not in self.matches:
            self.matches[threshold, size] = self._match(threshold, size)
        return self.matches[threshold, size]

    def _match(self, threshold, size):
        """For each prediction: the row of its object, "false" or "ignored"."""
        verdicts, taken = {}, set()
        for k in self.order:
            pred = self.results[k]
            near = [pair for pair in self.candidates(pred) if pair[0] >= threshold]
            if self.voc:
                best = max(
                    (pair for pair in near if not self.truth[pair[1]]["iscrowd"]),
                    key=lambda pair: pair[0],
                    default=None,
                )
                near = [pair for pair in near if pair == best or self.truth[pair[1]]["iscrowd"]]
            free = [
                (self.counts(self.truth[row], size), value, row)
                for value, row in near
                if row not in taken
            ]
            area = (pred["bbox"][2] + self.voc) * (pred["bbox"][3] + self.voc)
            if self.rank[k] >= self.cap:
                verdicts[k] = "ignored"
            elif free:
                counts, _, row = max(free)
                verdicts[k] = row if counts else "ignored"
                taken |= {row} if self.counts(self.truth[row]) else set()
            else:
                in_range = size[0] <= area <= size[1] or (self.voc and size == (0, math.inf))
                verdicts[k] = "false" if in_range else "ignored"
        return verdicts

    def by_class(self, threshold, size=(0, math.inf), most=math.inf):
        """AP and recall, for the classes that have objects."""
        verdicts, figures = self.match(threshold, size), {}
        for label in self.classes:
            objects = sum(
                self.counts(own, size) for own in self.truth if own["category_id"] == label
            )
            rows = [
                k
                for k in self.order
                if self.results[k]["category_id"] == label and self.rank[k] < most
            ]
            flags = [verdicts[k] != "false" for k in rows if verdicts[k] != "ignored"]
            if objects:
                figures[label] = average_precision(flags, objects, self.voc), sum(flags) / objects
        return figures

    def figure(self, which, thresholds=THRESHOLDS, label=None, **options):
        tables = (self.by_class(threshold, **options) for threshold in thresholds)
        return mean(
            pair[which] for table in tables for own, pair in table.items() if label in (None, own)
        )

    def figures(self):
        return {
            "ap": self.figure(0),
            "ap50": self.figure(0, THRESHOLDS[:1]),
            "ap75": self.figure(0, THRESHOLDS[5:6]),
            "ar": self.figure(1),
            **{f"ar{most}": self.figure(1, most=most) for most in (1, 10, 100)},
            **{
                f"{kind}_{name}": self.figure(k, size=size)
                for k, kind in enumerate(("ap", "ar"))
                for name, size in SIZES.items()
            },
        }

    def error(self, k, threshold):
        """Its type, and the row of the box that it is about, or None."""

        def nearest(pairs):
            return max(((value, -row) for value, row in pairs if value > 0), default=(0, None))

        own, own_row = nearest(self.candidates(self.results[k]))
        others = self.candidates(self.results[k], same_class=False)
        other, other_row = nearest(pair for pair in others if self.counts(self.truth[pair[1]]))
        if 0.1 <= own <= threshold:
            return "localization", -own_row
        if other >= threshold:
            return "class", -other_row
        if own > threshold:
            return "duplicate", -own_row
        row = other_row if other > own else own_row
        return "background" if other <= 0.1 else "both", row and -row

    def at(self, least, threshold=0.5):
        """Matched pairs, false and ignored predictions, and missed objects."""
        kept = {
            k: own for k, own in self.match(threshold).items() if self.results[k]["score"] >= least
        }
        pairs = {k: own for k, own in kept.items() if not isinstance(own, str)}
        false, ignored = (
            [k for k, own in kept.items() if own == word] for word in ("false", "ignored")
        )
        missed = [
            row
            for row, own in enumerate(self.truth)
            if self.counts(own) and row not in pairs.values()
        ]
        return pairs, false, ignored, missed

    def rates(self, least, threshold=0.5, key=None, value=None):
        pairs, false, ignored, missed = self.at(least, threshold)
        pairs = {k: row for k, row in pairs.items() if key is None or self.truth[row][key] == value}
        false, ignored = (
            sum(key is None or self.results[k][key] == value for k in own)
            for own in (false, ignored)
        )
        missed, matched = (
            sum(key is None or self.truth[row][key] == value for row in missed),
            len(pairs),
        )
        return {
            "matched": matched,
            "missed": missed,
            "false_positives": false,
            "ignored": ignored,
            "precision": share(matched, matched + false),
            "recall": share(matched, matched + missed),
            "f1": share(2 * matched, 2 * matched + missed + false),
            **{
                f"mean_{name}": mean(
                    exact(name, self.results[k], self.truth[row]) for k, row in pairs.items()
                )
                for name in ("iou", "giou", "diou", "ciou", "eiou", "focal_eiou")
            },
        }

    def best_score(self, threshold=0.5):
        scores = {own["score"] for own in self.results}
        f1, score = max((self.rates(own, threshold)["f1"] or 0, own) for own in scores)
        return score if f1 else 0

    def errors(self, least, threshold=0.5):
        """Each as (type, prediction, true box)."""
        _, false, _, missed = self.at(least, threshold)
        found = [(kind, k, row) for k in false for kind, row in [self.error(k, threshold)]]
        claimed = {row for kind, _, row in found if kind in ERRORS[:2]}
        return found + [("missed", None, row) for row in missed if row not in claimed]

    def ap50_lost(self):
        verdicts, errors = self.match(0.5), self.errors(0)
        unfound, claimants = set(self.at(0)[3]), {}
        for kind, k, row in errors:
            if kind in ERRORS[:2] and row in unfound:
                claimants.setdefault(row, k)

        def mended(kind, label):
            gone = {k for own, k, _ in errors if own == kind}
            entries = [
                (-self.results[k]["score"], 0, verdicts[k] != "false" or k in gone)
                for k in self.order
                if self.results[k]["category_id"] == label and verdicts[k] != "ignored"
                if k not in gone or (kind == "localization" and k in claimants.values())
            ]
            moved = [
                k
                for row, k in claimants.items()
                if k in gone and kind == "class" and self.truth[row]["category_id"] == label
            ]
            entries += [(-self.results[k]["score"], 1, True) for k in moved]
            objects = sum(self.counts(own) for own in self.truth if own["category_id"] == label)
            objects -= sum(
                own == kind == "missed" and self.truth[row]["category_id"] == label
                for own, _, row in errors
            )
            flags = [flag for *_, flag in sorted(entries, key=lambda entry: entry[:2])]
            return average_precision(flags, objects, self.voc) if objects else 0

        base = self.by_class(0.5)
        return {
            kind: mean(mended(kind, label) - base[label][0] for label in base) for kind in ERRORS
        }
