"""Each command as the jobs and analyses that it takes, on one machine or on a cluster."""

from collections.abc import Callable, Sequence

from .._join.outline import JoinOptions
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
    result = job.run(Comparison(options, job.context, job.threads))
    if against_truth is not None:
        from .change import add_change

        add_change(result, [open_job((2, model), joining) for model in (0, 1)], against_truth)
    return result
