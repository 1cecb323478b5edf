"""Each command as the jobs and analyses that it takes, on one machine or on a cluster."""

from collections.abc import Callable, Sequence

from .._files.catalog import as_texts
from .._join.outline import JoinOptions
from .._types import Array
from .compare import CompareOptions, Comparison
from .score import ScoreOptions
from .steps import Job, Result

# From the positions of one or two sources, and how to join them.
OpenJob = Callable[[Sequence[int], JoinOptions], Job]


def run_comparison(
    open_job: OpenJob,
    joining: JoinOptions,
    options: CompareOptions,
    against_truth: ScoreOptions | None,
) -> Result:
    """The sources are A, B and perhaps the truth. With one, offsets and keys are for joining it."""
    between = (
        joining
        if against_truth is None
        else JoinOptions(joining.ignore_classes, joining.image_size)
    )
    job = open_job((0, 1), between)
    truth_jobs = [] if against_truth is None else [open_job((2, k), joining) for k in (0, 1)]
    labels = _class_titles(job, truth_jobs)
    result = job.run(Comparison(options, job.context, job.threads, labels))
    if against_truth is not None:
        from .change import add_change

        add_change(result, truth_jobs, against_truth)
    return result


def _class_titles(job: Job, truth_jobs: Sequence[Job]) -> Array:
    """The truth's, where the models give only numbers, which may count from elsewhere."""
    own = job.context.join.labels
    named = [other.context.join for other in truth_jobs if other.context.join.by_class]
    if own.titles.dtype.kind == "O" or len(named) < 2:
        return own.titles
    titles = own.titles.astype(named[0].labels.titles.dtype)
    for places, (_, in_truth, names) in zip(own[:2], (join.labels for join in named), strict=True):
        known = (places >= 0) & (in_truth >= 0)
        titles[places[known]] = names[in_truth[known]]
    return as_texts(titles) if titles.dtype.kind == "O" else titles
