"""`score`, `compare`, `audit` and `duplicates`, on one machine."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from .._analysis.compare import CompareOptions
from .._analysis.duplicates import DuplicateOptions, Duplicates
from .._analysis.requests import OpenJob, run_comparison
from .._analysis.score import ScoreOptions, Scoring
from .._analysis.steps import LocalJob
from .._arrays.scenes import Progress
from .._files.reading import Source
from .._formulas.catalog import FormulaLike
from .._join.outline import NOTHING, JoinOptions
from .._join.pairing import pair
from .findings import Findings
from .sources import PairOptions, ReadOptions, read_all, split_options


def _read(
    sources: list[Source], options: Mapping[str, Any], threads: int | None, progress: Progress
) -> tuple[OpenJob, JoinOptions]:
    reading, joining = split_options(options)
    tables = read_all(sources, reading, threads, progress)

    def open_job(positions: Sequence[int], joining: JoinOptions) -> LocalJob:
        first, second, *_ = *(tables[at] for at in positions), NOTHING
        return LocalJob(*pair(first, second, joining), threads, progress)

    return open_job, joining


def score(
    truth: Source,
    pred: Source,
    *,
    protocol: str = "auto",
    metric: FormulaLike = "iou",
    iou: float = 0.5,
    min_score: float | str | None = "auto",
    max_detections: int | str | None = "auto",
    loss: FormulaLike = "giou",
    miss_loss: float = 1.0,
    device: str = "cpu",
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[PairOptions],
) -> Findings:
    """AP, counts at the best threshold, and what each type of error costs.

    Parameters
    ----------
    truth, pred : anything that `read_boxes` takes
        `pred` may also be an `.onnx` file or a `boxloss.onnx.Detector`, with `images=`.
    protocol : {"auto", "coco", "voc", "lvis", "mot", "dota"}
        Whose rule to follow. "auto" goes by the truth's format.
    metric : str or Formula
        What predictions are matched by, for AP too.
    iou : float
        The least value of a match, for the counts and tables. AP has its own thresholds.
    min_score : float or "auto"
        The counts and tables leave out predictions with a lower score; AP never does. "auto"
        takes the score with the best F1, and 0 keeps all.
    max_detections : int or "auto"
        The protocol's cap, if "auto". 0 or None lifts it.
    loss : str or Formula
        What images and boxes are ranked by.
    miss_loss : float
        What a miss or a false positive is charged.
    device : {"cpu", "cuda"}
        With "cuda", the losses are computed by the ONNX graphs.
    **options
        Those of `read_boxes`, for both sources. For joining them: `ignore_classes`, `image_size`,
        `image_key`, `image_offset`, `class_offset` and `class_map`; see docs/files.md.

    Returns
    -------
    Findings
        With the tables "errors", "classes", "sizes", "confusion", "curves", "images", "boxes",
        "matches" (the matched boxes alone) and "inverted".

    Examples
    --------
    >>> truth = [{"boxes": [[0, 0, 40, 30]], "labels": [1]}]
    >>> found = [{"boxes": [[0, 0, 40, 25]], "labels": [1], "scores": [0.9]}]
    >>> round(score(truth, found).summary["ap"], 3)
    0.7
    """
    chosen = ScoreOptions(protocol, metric, iou, min_score, max_detections, loss, miss_loss, device)
    open_job, joining = _read([truth, pred], options, threads, progress)
    job = open_job((0, 1), joining)
    return Findings(job.run(Scoring(chosen, job.context, threads)))


def compare(
    a: Source,
    b: Source,
    *,
    truth: Source = None,
    iou: float = 0.5,
    min_score: float | None = None,
    protocol: str = "auto",
    max_detections: int | str | None = "auto",
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[PairOptions],
) -> Findings:
    """How the boxes of `b` differ from those of `a`: two builds of a model, or two annotators.

    `agreement` is 1 for equal sources. A box that is lost, new, moved or rescored lowers it by as
    much as the box is confident. With `truth`, the summary also has the change in AP and its 95%
    interval, and the table "objects" has those that `b` lost and gained.

    Returns `Findings` with the tables "boxes", "images", "classes" and "inverted". The arguments
    are those of `score`.
    """
    chosen = CompareOptions(iou, min_score)
    scoring = chosen.for_truth(protocol, max_detections)
    open_job, joining = _read(
        [a, b] if truth is None else [a, b, truth], options, threads, progress
    )
    return Findings(run_comparison(open_job, joining, chosen, None if truth is None else scoring))


def audit(
    truth: Source,
    pred: Source,
    *,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[PairOptions],
) -> Findings:
    """The likeliest errors in the labels, by the predictions of a model that did not train on them.

    Returns `Findings` with the tables "suspects", "images", "classes" and "inverted". The
    arguments are those of `score`.
    """
    from .._analysis.audit import Audit

    open_job, joining = _read([truth, pred], options, threads, progress)
    job = open_job((0, 1), joining)
    return Findings(job.run(Audit(job.context, threads)))


def duplicates(
    source: Source,
    *,
    iou: float = 0.9,
    min_score: float | None = None,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[ReadOptions],
) -> Findings:
    """The pairs of boxes on one image whose IoU is at least `iou`, with their ids in the source.

    Returns `Findings` with the tables "pairs", "same_class" and "cross_class" (its two halves),
    "classes", "images" and "inverted".
    """
    analysis = Duplicates(DuplicateOptions(iou, min_score), threads)
    open_job, joining = _read([source], options, threads, progress)
    return Findings(open_job((0,), joining).run(analysis))
