"""Lists of pairs: `overlaps` and `iter_overlaps`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._kernels.plans import ALL_PAIRS_PLANS
from .._machine import available_memory
from .._native.index import BoxSet
from .._native.packing import pack
from .._native.pairs import Pairs
from .._types import Array, Engine, Indices, Invalid
from .._wording import byte_size
from .faults import check_boxes
from .inputs import as_count
from .scenes import (
    Progress,
    Rule,
    Scene,
    finish,
    intersecting_rule,
    stage,
    threshold_rule,
    worth_indexing,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEW_PAIRS = 1 << 20


class _Triple(NamedTuple):
    rows: Indices
    cols: Indices
    values: Array


class Overlaps(_Triple):
    """The named tuple `rows, cols, values`, sorted by row and then column."""

    shape: tuple[int, int]  # of the matrix that the pairs come from

    def _replace(self, /, **fields: Any) -> Overlaps:
        result = super()._replace(**fields)
        result.shape = self.shape
        return result

    def to_scipy(self) -> csr_array:
        """The pairs as a sparse (N, M) array."""
        from scipy.sparse import csr_array

        row_starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        return csr_array((self.values, self.cols, row_starts), shape=self.shape, copy=True)


def _overlaps(scene: Scene, *arrays: Array) -> Overlaps:
    result = Overlaps(*arrays)
    result.shape = len(scene.first), len(scene.second)
    return result


def _rule(scene: Scene, threshold: float | None) -> Rule:
    if threshold is None:
        return intersecting_rule()
    return threshold_rule(scene.plan, threshold, scene.dtype)


def all_pairs(
    scene: Scene, rule: Rule, rows: BoxSet, columns: BoxSet, progress: Progress, ways_out: str
) -> tuple[Indices, Indices, Array]:
    limit = rows.count * columns.count
    room = available_memory() if limit > 4 * _FEW_PAIRS else None
    if room is not None:
        limit = min(limit, room // (16 + scene.dtype.itemsize))
    search = Pairs(scene.plan, rows, columns, rule, scene.threads, progress)
    found = search.find(scene.single, 0, limit)
    if found is None:
        raise MemoryError(
            f"There are more than {limit:,} pairs, which would not fit in the "
            f"{byte_size(room or 0)} available. {ways_out}"
        )
    return found


def overlaps(
    boxes1: ArrayLike,
    boxes2: ArrayLike | None = None,
    metric: FormulaLike = "iou",
    *,
    threshold: float | None = None,
    groups1: Any = None,
    groups2: Any = None,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
    progress: Progress = None,
) -> Overlaps:
    """The pairs whose metric is at least `threshold`, without making the matrix.

    Parameters
    ----------
    boxes1, boxes2 : array_like, shapes (N, 4) and (M, 4)
        Without `boxes2`, the boxes are compared with each other, and pairs have row < col.
    threshold : float, optional
        Without one, every pair with a positive intersection is returned.
    groups1, groups2 : array_like or tuple of array_like, optional
        One id per box, as in `grouped`. Only boxes with equal ids are compared.
    progress : function, optional
        Called as `progress(done, total)` in the calling thread. If it raises, the call stops.

    The other arguments are those of `pairwise`.

    Examples
    --------
    >>> overlaps([[0, 0, 2, 2], [7, 7, 9, 9], [0, 0, 2, 1]], threshold=0.5)
    Overlaps(rows=array([0]), cols=array([2]), values=array([0.5]))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    scene = Scene(plan, boxes1, boxes2, groups1, groups2, threads)
    rule, total = _rule(scene, threshold), len(scene.first)
    ways_out = "Use iter_overlaps to get them in chunks, a higher threshold, or top_k."
    found = all_pairs(scene, rule, *scene.box_sets(rule), stage(progress, 0, total), ways_out)
    finish(progress, total)
    return _overlaps(scene, *found)


def iter_overlaps(
    boxes1: ArrayLike,
    boxes2: ArrayLike | None = None,
    metric: FormulaLike = "iou",
    *,
    threshold: float | None = None,
    groups1: Any = None,
    groups2: Any = None,
    chunk_size: int = 1 << 20,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
    progress: Progress = None,
) -> Iterator[Overlaps]:
    """The pairs of `overlaps`, in the same order, in chunks of 1 to `chunk_size` pairs.

    Bad input raises here, not at the first chunk. Leave `boxes1` unchanged until the last one.

    Examples
    --------
    >>> [len(chunk.rows) for chunk in iter_overlaps([[0, 0, 1, 1]] * 4, chunk_size=4)]
    [4, 2]
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    scene = Scene(plan, boxes1, boxes2, groups1, groups2, threads)
    rule, chunk_size = _rule(scene, threshold), as_count(chunk_size, "chunk_size")
    check_boxes(plan, boxes1=scene.first, boxes2=scene.second)
    return (
        _overlaps(scene, *(array[start : start + chunk_size] for array in found))
        for found in _pairs_by_row_range(scene, rule, chunk_size, progress)
        for start in range(0, len(found[0]), chunk_size)
    )


def _pairs_by_row_range(
    scene: Scene, rule: Rule, chunk_size: int, progress: Progress
) -> Iterator[tuple[Indices, Indices, Array]]:
    """Index the columns once, and search as many rows at a time as give a bounded list."""
    side2 = scene.members2.partition
    columns = scene.box_set(scene.second, side2)
    indexed = worth_indexing(scene.members1.partition.counts * rule.prunes, side2.counts)
    pack([columns], indexed, scene.threads)
    columns.build_trees(indexed, rule.has_ceiling)

    # One row's pairs always fit, and the work of setting up a range stays small beside them.
    limit = max(chunk_size, 4 * _FEW_PAIRS, columns.count, columns.groups)
    start, total, span = 0, len(scene.first), _FEW_PAIRS
    while start < total:
        part = slice(start, min(start + span, total))
        rows = scene.box_set(scene.first[part], scene.members1.subset(part).partition)
        pack([rows], indexed, scene.threads)
        report = progress and (lambda *_, done=start: progress(done, total))
        found = Pairs(scene.plan, rows, columns, rule, scene.threads, report).find(
            scene.single, start, limit
        )
        if found is None:
            span = max(rows.count // 4, 1)
            continue
        yield found
        start, span = part.stop, 2 * span if 3 * len(found[0]) < limit else span
        if progress is not None:
            progress(start, total)
