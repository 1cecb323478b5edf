from typing import Any

from numpy.typing import NDArray

def rank_by_class(
    scores: NDArray[Any],
    labels: NDArray[Any],
    rows: NDArray[Any],
    moved: NDArray[Any],
    moved_labels: NDArray[Any],
    classes: int,
    threads: int | None,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def average_precisions(
    hits: NDArray[Any],
    skips: NDArray[Any],
    when_moved: int,
    ranking: tuple[Any, Any, Any],
    objects: NDArray[Any],
    recall_points: NDArray[Any],
    repeats: NDArray[Any],
    threads: int | None,
) -> NDArray[Any]: ...
