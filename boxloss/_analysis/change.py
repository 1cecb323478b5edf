"""With a truth, what changed between two models: AP, how sure that is, and the objects found."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._evaluation.figures import mean_of_known
from .._evaluation.ledger import Ledger, is_object
from .._evaluation.matching import THRESHOLDS, classes_of
from .._files.catalog import as_texts, distinct
from .._join.pairing import take_or
from .._types import Array, Indices
from .score import Matched, ScoreOptions, Scoring, Totals
from .steps import Job, Result
from .tables import Table, only, ranked, stacked

_RESAMPLES, _INTERVAL = 400, (0.025, 0.975)


class _Run(NamedTuple):
    """One model against the truth."""

    totals: Totals
    ledger: Ledger | None
    images: Indices  # of each prediction
    objects: Table  # in the truth's order, with the score at which each is found


class _Gathering(Scoring):
    """Scoring that also keeps what resampling the images needs."""

    def partial(self, state: Matched) -> Any:
        pairing, record = state.pairing, state.record
        truth, pred, rows = pairing.first, pairing.second, np.flatnonzero(is_object(record))
        scores = np.ones(pred.count) if pred.score is None else pred.score
        objects = {
            "image": truth.image[rows] + pairing.first_image,
            "class": classes_of(pairing, truth)[rows],
            "label": pairing.labels_of(truth, rows),
            "score": take_or(scores, record.holders[rows], np.nan),
            **truth.columns("truth", rows),
        }
        return super().partial(state), pred.image + pairing.first_image, objects

    def merge(self, partials: Sequence[Any]) -> Any:
        own, images, parts = zip(*partials, strict=True)
        ledger = Ledger.pooled([part.ledger for part in own]) if self.scored else None
        objects = stacked(parts)
        objects = only(objects, np.argsort(objects["truth_row"]))
        return _Run(super().merge(own)[0], ledger, np.concatenate(images), objects), None


class _Resampler:
    """A model's AP when each image counts a given number of times."""

    def __init__(self, run: _Run, images: Indices, scoring: Scoring) -> None:
        assert run.ledger is not None
        none = np.empty(0, np.intp)
        ledger = run.ledger._replace(moved=none, moved_labels=none)
        ranking = ledger.ranking(scoring.threads)
        order = ranking.order  # it is applied once, so that each resample reads memory in order
        self._ledger = ledger._replace(hits=ledger.hits[order], skips=ledger.skips[order])
        self._ranking = ranking._replace(order=np.arange(len(ledger.hits)))
        self._images, self._object_images = images[run.images[order]], images[run.objects["image"]]
        self._object_classes, self._scoring = run.objects["class"], scoring

    def ap(self, times: Indices) -> float:
        objects = np.bincount(
            self._object_classes, times[self._object_images], len(self._ledger.objects)
        )
        ledger = self._ledger._replace(
            objects=np.repeat(objects[:, None].astype(float), len(THRESHOLDS), axis=1)
        )
        precisions, _ = ledger.precisions(
            self._ranking, self._scoring.protocol, self._scoring.threads, times[self._images]
        )
        mean = mean_of_known(precisions.mean(axis=1))
        return np.nan if mean is None else mean


def _interval(
    runs: Sequence[_Run], scorings: Sequence[Scoring], titles: Sequence[Array]
) -> list[float]:
    """A paired bootstrap over the images, with a fixed seed."""
    codes, images = distinct(np.concatenate([as_texts(own) for own in titles]))
    a, b = (
        _Resampler(*model)
        for model in zip(runs, np.split(codes, [len(titles[0])]), scorings, strict=True)
    )
    rng, changes = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(0, len(images), len(images)), minlength=len(images))
        changes.append(b.ap(times) - a.ap(times))
    return list(np.nanquantile(changes, _INTERVAL).tolist())


def add_change(result: Result, jobs: Sequence[Job], options: ScoreOptions) -> None:
    """`jobs` join the truth with A and with B. Objects are counted at A's least score."""
    scorings = [_Gathering(options, job.context, job.threads) for job in jobs]
    runs: list[_Run] = [job.totals(scoring) for job, scoring in zip(jobs, scorings, strict=True)]
    a, b = (run.totals.figures and mean_of_known(run.totals.figures.figures["ap"]) for run in runs)
    titles = [job.context.join.images.titles for job in jobs]
    least = runs[0].totals.min_score
    in_a, in_b = (
        run.objects["score"] >= (least if least and run.ledger else -np.inf) for run in runs
    )
    known = a is not None and b is not None
    result.summary |= {
        "protocol": scorings[0].protocol.name,
        "ap_a": a,
        "ap_b": b,
        "ap_change": b - a if known else None,  # type: ignore[operator]
        "ap_change_interval": _interval(runs, scorings, titles) if known else None,
        "objects_min_score": least,
        "objects_lost": int(np.count_nonzero(in_a & ~in_b)),
        "objects_gained": int(np.count_nonzero(in_b & ~in_a)),
    }
    notes = [*result.summary["notes"], *(note for job in jobs for note in job.context.join.notes)]
    result.summary["notes"] = list(dict.fromkeys(notes))

    objects = runs[0].objects
    table = {
        "image": titles[0][objects["image"]],
        "label": objects["label"],
        "status": np.where(in_a, "lost", "gained").astype(object),
        "a_score": objects["score"],
        "b_score": runs[1].objects["score"],
        **{name: column for name, column in objects.items() if name.startswith("truth_")},
    }
    table = only(table, in_a != in_b)
    gap = np.abs(np.nan_to_num(table["a_score"]) - np.nan_to_num(table["b_score"]))
    result.tables["objects"] = lambda: ranked(table, (table["status"] == "lost").astype(int), gap)
    result.sources = [*result.sources, jobs[0].context.sources[0]]
    result.inputs = [*result.inputs, *jobs[0].context.inputs]
    result.settings |= {name: scorings[0].settings[name] for name in ("protocol", "max_detections")}
