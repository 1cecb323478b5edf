"""The boxes of one source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._types import Array
from .catalog import Catalog
from .raw import Facts, Place

_KEYS = ("xyxy", "image", "label", "score", "crowd", "ignore", "id", "image_name", "label_name")


@dataclass(frozen=True, eq=False, repr=False)
class BoxTable(Mapping[str, Array]):
    """The boxes of a source, as columns: `table.xyxy` or `table["xyxy"]`.

    Attributes
    ----------
    xyxy : ndarray, shape (N, 4)
        float64 corners: in pixels, or from 0 to 1 if `normalized`. Inverted boxes are kept.
    quads : ndarray, shape (N, 8), or None
        If the boxes are rotated, their four corners, for `fmt="quad"`. `xyxy` then holds hulls.
    image, label : ndarray
        The source's own ids, or its names if it has no ids.
    image_name, label_name : ndarray
        Its names, or its ids if it has no names.
    score : ndarray or None
    crowd : ndarray of bool
        Regions, which forgive the predictions inside them: COCO's `iscrowd` and `ignore`, Open
        Images' `IsGroupOf`, KITTI's `DontCare`.
    ignore : ndarray of bool
        Objects that need not be found, and forgive a prediction that matches them: VOC's
        `difficult`, or a MOT row flagged 0.
    id : ndarray
        Each box's id in the source, or else its row.
    area : ndarray or None
        The source's own areas, such as those of COCO's masks, with NaN where it gives none.
    images, labels : Catalog
        Every image and class that the source lists, with or without boxes.
    sizes : ndarray, shape (images, 2), or None
        Width and height, with NaN where unknown.
    """

    source: str
    xyxy: Array
    images: Catalog
    labels: Catalog
    crowd: Array
    ignore: Array
    place: Place = field(default="row {}".format)
    score: Array | None = None
    own_ids: Array | None = None
    area: Array | None = None
    # Widths and heights as the source wrote them. From corners they can differ in the last bit.
    sides: tuple[Array, Array] | None = None
    sizes: Array | None = None
    normalized: bool = False
    facts: Facts = field(default_factory=Facts)
    quads: Array | None = None

    @classmethod
    def from_arrays(
        cls,
        boxes: ArrayLike,
        *,
        image: ArrayLike,
        label: ArrayLike | None = None,
        score: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        fmt: str = "xyxy",
    ) -> "BoxTable":
        """A table from arrays or tensors with one value for each box, or one for all.

        Examples
        --------
        >>> BoxTable.from_arrays([[0, 0, 4, 3], [1, 1, 2, 2]], image=["a", "b"], label="cat")
        <BoxTable: 2 boxes on 2 images from arrays>
        """
        from .builder import build
        from .formats.arrays import read_arrays
        from .raw import Request

        columns = {"image": image, "label": label, "score": score, "crowd": crowd, "ignore": ignore}
        return build(read_arrays(boxes, fmt, columns), Request())

    @property
    def count(self) -> int:
        """The number of boxes. `len` gives the number of columns, as for any mapping."""
        return len(self.xyxy)

    @property
    def image(self) -> Array:
        return self.images.keys[self.images.codes]

    @property
    def label(self) -> Array:
        return self.labels.keys[self.labels.codes]

    @property
    def image_name(self) -> Array:
        return self.images.titles[self.images.codes]

    @property
    def label_name(self) -> Array:
        return self.labels.titles[self.labels.codes]

    @property
    def id(self) -> Array:
        return np.arange(self.count) if self.own_ids is None else self.own_ids

    def to_arrow(self, *, empty_images: bool = False) -> Any:
        """A `pyarrow.Table` with a row for each box, and nulls for what is missing.

        With `empty_images`, an image that has no boxes gets a row with no coordinates.
        """
        from .exporting import flat_columns
        from .writing import to_arrow

        return to_arrow(flat_columns(self, empty_images))

    def to_pandas(self, *, empty_images: bool = False) -> Any:
        """The same as a `pandas.DataFrame`."""
        from .writing import to_pandas

        return to_pandas(self.to_arrow(empty_images=empty_images))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[str]:
        return iter(_KEYS)

    def __getitem__(self, name: str) -> Any:
        if name not in _KEYS:
            raise KeyError(name)
        return getattr(self, name)

    def __len__(self) -> int:
        return len(_KEYS)

    def __repr__(self) -> str:
        return f"<BoxTable: {self.count:,} boxes on {self.images.size:,} images from {self.source}>"

    def _repr_html_(self) -> str:
        from .._notebook import html_table, shown_columns
        from .exporting import flat_columns

        return html_table(shown_columns(repr(self)[1:-1], flat_columns(self, False, most=10)))
