"""One file's boxes, as an analysis sees them."""

import numpy as np

from .._arrays.inputs import Array, Indices
from .._files.table import BoxTable


def inverted_rows(xyxy: Array) -> Indices:
    x1, y1, x2, y2 = xyxy.T
    return np.flatnonzero((x2 < x1) | (y2 < y1))


class Side:
    """The boxes of one file that take part, with shared codes for their images and classes."""

    def __init__(
        self, table: BoxTable, images: Indices, labels: Indices, min_score: float | None
    ) -> None:
        self.table = table
        self.kept = None
        if min_score is not None and table.score is not None:
            self.kept = np.flatnonzero(table.score >= min_score)
        self.xyxy, self.crowd = self._kept(table.xyxy), self._kept(table.crowd)
        self.score = None if table.score is None else self._kept(table.score)
        self.image, self.label = self._kept(images), self._kept(labels)

    def _kept(self, column: Array) -> Array:
        return column if self.kept is None else column[self.kept]

    def rows(self, chosen: Indices) -> Indices:
        """Positions in the table."""
        return chosen if self.kept is None else self.kept[chosen]

    def columns(self, prefix: str, chosen: Indices) -> dict[str, Array]:
        """Who and where the chosen boxes are. -1 stands for no box, and gives empty cells."""
        present = chosen >= 0

        def spread(values: Array) -> Array:
            if present.all():
                return values
            full = np.full(len(chosen), np.nan if values.dtype.kind == "f" else 0, values.dtype)
            full[present] = values
            if values.dtype.kind == "O":
                full[~present] = None
            return np.ma.array(full, mask=~present) if values.dtype.kind in "iu" else full

        rows = self.rows(chosen[present])
        columns = {"id": self.table.ids_of(rows), "row": self.table.rows_of(rows)}
        columns |= zip(("x1", "y1", "x2", "y2"), self.xyxy[chosen[present]].T, strict=True)
        if self.score is not None:
            columns["score"] = self.score[chosen[present]]
        return {f"{prefix}_{name}": spread(values) for name, values in columns.items()}
