"""Pixels, or coordinates from 0 to 1."""

from typing import NamedTuple

import numpy as np

from .._files.errors import BadFileError
from .._types import Array, Indices
from .._wording import option
from .outline import ImageSize, Outline, Sample


class Units(NamedTuple):
    sizes: Array  # of each joined image, NaN where unknown
    normalized: bool  # all boxes stay from 0 to 1
    partly_normalized: bool  # those on images of unknown size do

    def scales(self, images: Indices, normalized: bool) -> Array | None:
        """What the corners on each of these images are multiplied by, if anything."""
        if not normalized or self.normalized:
            return None
        return np.tile(np.nan_to_num(self.sizes[images], nan=1), 2)


def settle_units(
    outlines: tuple[Outline, Outline],
    places: tuple[Indices, Indices],
    count: int,
    image_size: ImageSize,
) -> tuple[Units, Indices]:
    """Normalised boxes become pixels, unless all are normalised and a size is unknown.

    `places` are each source's images among the `count` joined ones. Also returns the images whose
    size is needed, but not known.
    """
    sizes = np.full((count, 2), np.nan if image_size is None else image_size, float)
    for outline, own in zip(outlines[::-1], places[::-1], strict=True):
        if outline.sizes is not None:
            known = (outline.sizes[:, 0] < 1e18) & (outline.sizes[:, 1] < 1e18)
            sizes[own[known]] = outline.sizes[known]
    filled = [
        (outline, own) for outline, own in zip(outlines, places, strict=True) if outline.boxes
    ]
    none = np.empty(0, np.intp)
    if not any(outline.normalized for outline, _ in filled):
        return Units(sizes, False, False), none
    with_boxes = [own[outline.boxes_by_image > 0] for outline, own in filled]
    unsized = [own[np.isnan(sizes[own, 0])] for own in with_boxes]
    lacking = any(
        len(own) for own, (outline, _) in zip(unsized, filled, strict=True) if outline.normalized
    )
    if not lacking or all(outline.normalized for outline, _ in filled):
        return Units(sizes, lacking, False), none
    # The boxes of an image that the other source leaves empty match nothing at any size.
    return Units(sizes, False, True), np.intersect1d(*unsized)


def no_size(outlines: tuple[Outline, Outline], title: object) -> BadFileError:
    return BadFileError(
        next(outline.source for outline in outlines if outline.normalized),
        f"it is normalised and the other source is not, but nothing gives the size of image "
        f"{title!r}: give the pictures ({option('images')}) or the image size "
        f"({option('image_size')})",
    )


def check_scale(
    outlines: tuple[Outline, Outline], samples: tuple[Sample, Sample], sized: bool
) -> None:
    """By the typical box, so that no outlier decides."""
    reaches = [np.sort(np.abs(sample.xyxy).max(axis=1)) for sample in samples]
    reach = [float(own[len(own) // 2]) if len(own) else 0 for own in reaches]
    for side, outline in enumerate(outlines):
        in_pixels = sized or reach[1 - side] > 8 or outlines[1 - side].normalized
        if 0 < reach[side] <= 1.25 and in_pixels and not outline.normalized:
            raise BadFileError(
                outline.source,
                "it has coordinates from 0 to 1 where pixels are expected: add the word "
                f"normalized to its layout, as in {option('layout', 'normalized', source=side)}",
            )
        if reach[side] > 2 and outline.normalized:
            raise BadFileError(
                outline.source,
                f"it should have coordinates from 0 to 1, but they are near {reach[side]:.0f}: "
                f"give a layout for pixels, as in {option('layout', 'label cxcywh', source=side)}",
            )
