"""One matrix per group, in one buffer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.catalog import FormulaLike
from .._kernels.plans import ALL_PAIRS_PLANS
from .._lazy import cached_property
from .._machine import check_fits
from .._native import dense
from .._native.rows import result_dtype
from .._types import Array, Engine, Indices, Invalid
from .faults import raise_bad_boxes
from .groups import Partition, id_columns, number_groups
from .inputs import as_box_list


class GroupedMatrices(Mapping[Any, Array]):
    """A read-only mapping from each id to its matrix, in sorted order of the ids.

    An id that only one set has gives a matrix with no rows or no columns.

    Attributes
    ----------
    buffer : ndarray
        All the values. Each matrix is a view of it.
    """

    def __init__(
        self,
        buffer: Array,
        sides: tuple[Partition, Partition],
        ids: list[tuple[Indices, list[Array]]],
    ) -> None:
        self.buffer, self._sides, self._ids = buffer, sides, ids

    @cached_property
    def _groups(self) -> dict[Any, int]:
        groups: dict[Any, int] = {}
        for numbers, columns in self._ids:
            values = [ids.tolist() for ids in columns]
            keys = values[0] if len(values) == 1 else zip(*values, strict=True)
            groups.update(zip(keys, numbers.tolist(), strict=True))
        try:
            return {key: groups[key] for key in sorted(groups)}
        except TypeError:  # a mix of integers and strings has no order
            return groups

    @cached_property
    def _layout(self) -> list[tuple[int, int, int]]:
        heights, widths = (side.counts for side in self._sides)
        ends = np.cumsum(heights * widths)
        return list(zip(ends.tolist(), heights.tolist(), widths.tolist(), strict=True))

    def __getitem__(self, key: Any) -> Array:
        end, height, width = self._layout[self._groups[key]]
        return self.buffer[end - height * width : end].reshape(height, width)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def rows(self, key: Any) -> Indices:
        """The position in `boxes1` of each row of `self[key]`."""
        return self._sides[0].rows(self._groups[key])

    def cols(self, key: Any) -> Indices:
        """The position in `boxes2` of each column of `self[key]`."""
        return self._sides[1].rows(self._groups[key])

    def __repr__(self) -> str:
        return f"<GroupedMatrices: {len(self):,} groups, {self.buffer.size:,} values>"


def _ids_of(partition: Partition, columns: list[Array]) -> tuple[Indices, list[Array]]:
    present = np.flatnonzero(partition.counts)
    first = partition.starts[present]
    rows = first if partition.order is None else partition.order[first]
    return present, [ids[rows] for ids in columns]


def grouped(
    boxes1: ArrayLike,
    boxes2: ArrayLike,
    metric: FormulaLike = "iou",
    *,
    groups1: Any,
    groups2: Any,
    fmt: str = "xyxy",
    invalid: Invalid = "raise",
    threads: int | None = None,
    engine: Engine = "auto",
) -> GroupedMatrices:
    """One `pairwise` matrix for each id, such as each image of a dataset.

    `groups1` and `groups2` give one id per box: integers or strings in any order, or a tuple of
    such arrays, such as `(image, label)`. Rows and columns keep their input order.

    Examples
    --------
    >>> truth = [[0, 0, 2, 2], [0, 0, 4, 4]]
    >>> result = grouped([[0, 0, 2, 1]], truth, groups1=["cat.jpg"], groups2=["cat.jpg", "dog.jpg"])
    >>> result["cat.jpg"], result["dog.jpg"].shape
    (array([[0.5]]), (0, 1))
    """
    plan = ALL_PAIRS_PLANS[metric, fmt, invalid, engine]
    first, second = as_box_list(boxes1, "boxes1", fmt), as_box_list(boxes2, "boxes2", fmt)
    ids1 = id_columns(groups1, "groups1", len(first))
    ids2 = id_columns(groups2, "groups2", len(second))
    side1, side2 = (member.partition for member in number_groups(groups1=ids1, groups2=ids2))

    size, dtype = int(side1.counts @ side2.counts), result_dtype(first, second)
    check_fits(
        size * dtype.itemsize,
        f"The {size:,} values of all the groups",
        "Use overlaps or top_k with the same groups, or pairwise with out= for each group.",
    )
    buffer = np.empty(size, dtype)
    if not dense.fill_matrices(plan, first, second, side1, side2, buffer, threads):
        raise_bad_boxes(plan, boxes1=first, boxes2=second)
    return GroupedMatrices(buffer, (side1, side2), [_ids_of(side1, ids1), _ids_of(side2, ids2)])
