from typing import Any

from numpy.typing import NDArray

def rank_within(
    scores: NDArray[Any],
    order: NDArray[Any],
    starts: NDArray[Any],
    counts: NDArray[Any],
    threads: int | None,
) -> None: ...
def average_precisions(
    hits: NDArray[Any],
    skips: NDArray[Any],
    ranking: tuple[Any, Any, Any],
    objects: NDArray[Any],
    recall_points: NDArray[Any],
    repeats: NDArray[Any],
    threads: int | None,
) -> NDArray[Any]: ...
