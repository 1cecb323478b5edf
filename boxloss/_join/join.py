"""Settle images, units and classes, in that order, and check each against the boxes."""

from typing import NamedTuple

import numpy as np

from .._files.builder import as_corners
from .._files.catalog import Catalog
from .._files.errors import BadFileError
from .._formulas.formats import FORMATS
from .._types import Array, Indices
from .._wording import option
from . import classes, images
from .fit import Fit, far_better, fit, most_confident, sampled_images
from .joined import Joined, joined
from .outline import JoinOptions, Outline, Sample, both, examples
from .units import Units, check_scale, no_size, settle_units

_FORMAT_MEANINGS = {
    "xyxy": "two corners",
    "xywh": "a corner and a size",
    "cxcywh": "a centre and a size",
}


class Join(NamedTuple):
    images: Joined
    labels: Joined
    by_class: bool
    units: Units
    notes: list[str]


class _Trial:
    """The second source's most confident boxes on some images, to try readings on."""

    def __init__(
        self, first: Outline, second: Outline, partners: Indices, options: JoinOptions
    ) -> None:
        self.outlines, self._image_size = (first, second), options.image_size
        marked = sampled_images(second, partners >= 0 if (partners >= 0).any() else True)
        self._images = np.flatnonzero(marked)
        self.sample = second.sample(marked)
        self.probes = most_confident(self.sample, first, len(self._images))
        self.targets = self.targets_under(partners)

    def targets_under(self, partners: Indices) -> Sample:
        marked = np.zeros(self.outlines[0].images.size + 1, bool)
        marked[partners[self._images]] = True
        return self.outlines[0].sample(marked[:-1])

    def fit(self, partners: Indices, targets: Sample, probes: Sample) -> Fit:
        first, second = self.outlines
        spare = first.images.size  # for every image that the first lacks
        places = np.arange(spare), np.where(partners < 0, spare, partners)
        units, _ = settle_units(self.outlines, places, spare + 1, self._image_size)
        probes = probes._replace(image=places[1][probes.image])

        def scaled(sample: Sample, outline: Outline) -> Sample:
            scales = units.scales(sample.image, outline.normalized)
            return sample if scales is None else sample._replace(xyxy=sample.xyxy * scales)

        return fit(scaled(targets, first), scaled(probes, second))


def _better_reading(
    sources: str, what: str, counts: tuple[int, int], meaning: str, settle: str, insist: str
) -> BadFileError:
    return BadFileError(
        sources,
        f"their {what} seem to be joined wrongly. Matches in a sample: {counts[0]} as it stands, "
        f"but {counts[1]} {meaning}. If that is right, pass {settle}; if not, {insist}",
    )


def _in_format(sample: Sample, assumed: str, fmt: str) -> Sample:
    x, y = FORMATS["xyxy"].spans(sample.xyxy.T)  # type: ignore[arg-type]  # it is plain arithmetic
    return sample._replace(xyxy=as_corners(FORMATS[assumed].values(x, y), fmt))  # type: ignore[arg-type]


def _check_formats(trial: _Trial, partners: Indices, stated: Fit) -> None:
    for side, outline in enumerate(trial.outlines):
        assumed = None if outline.rotated else outline.facts.assumed_fmt
        if not assumed:
            continue
        pairs = {}
        for fmt in _FORMAT_MEANINGS:
            if fmt != assumed:
                samples = [trial.targets, trial.probes]
                samples[side] = _in_format(samples[side], assumed, fmt)
                pairs[fmt] = trial.fit(partners, *samples).pairs
        best = max(pairs, key=pairs.__getitem__)
        if far_better(pairs[best], stated.pairs, stated.possible):
            raise _better_reading(
                both(*trial.outlines),
                "coordinates",
                (stated.pairs, pairs[best]),
                f"if the four numbers in {outline.source} are {_FORMAT_MEANINGS[best]}",
                option("layout", best, source=side),
                option("layout", assumed, source=side),
            )


def _check_images(
    trial: _Trial, reading: images.ImageReading, partners: Indices, stated: Fit
) -> None:
    first, second = trial.outlines
    for other in images.other_readings(first, second, reading):
        found = images.partners_under(first, second, other).of_second
        if np.array_equal(found, partners) or not (found >= 0).any():
            continue
        tried = trial.fit(found, trial.targets_under(found), trial.probes)
        if far_better(tried.pairs, stated.pairs, max(tried.possible, stated.possible)):
            counts, meaning = (stated.pairs, tried.pairs), f"if images are joined {other.meaning}"
            insist = reading.options
            if other.offset and not reading.offset:
                insist += f" {option('image_offset', 0)}"
            raise _better_reading(
                both(first, second), "images", counts, meaning, other.options, insist
            )


def _may_be_apart(first: Catalog, second: Catalog, options: JoinOptions) -> bool:
    """Whether sharing no entry is no sign of trouble. It is if only one side has names."""
    return options.in_parts and (first.names is None) == (second.names is None)


def _checked_fit(
    first: Outline,
    second: Outline,
    reading: images.ImageReading,
    partners: Indices,
    options: JoinOptions,
) -> Fit:
    trial = _Trial(first, second, partners, options)
    sized = options.image_size is not None or any(
        o.sizes is not None and (o.sizes > 2).any() for o in (first, second)
    )
    check_scale((first, second), (trial.targets, trial.sample), sized)
    stated = trial.fit(partners, trial.targets, trial.probes)
    if 2 * stated.pairs < stated.possible or not stated.pairs:
        if options.image_key is None and options.image_offset is None:
            _check_images(trial, reading, partners, stated)
        _check_formats(trial, partners, stated)
    if not (partners >= 0).any() and not _may_be_apart(first.images, second.images, options):
        raise BadFileError(
            both(first, second), f"they share no image: {examples(first.images, second.images)}"
        )
    return stated


def _check_shared_classes(
    first: Outline, second: Outline, partners: Indices, options: JoinOptions
) -> None:
    if not (partners >= 0).any() and not _may_be_apart(first.labels, second.labels, options):
        raise BadFileError(
            both(first, second),
            f"they share no class: {examples(first.labels, second.labels)}. Give the class names "
            f"({option('names')}), or ignore classes ({option('ignore_classes')})",
        )


def _checked_classes(
    first: Outline, second: Outline, boxes: Fit, options: JoinOptions
) -> tuple[classes.ClassReading, Indices]:
    reading = classes.stated_reading(first, second, options)
    partners = classes.partners_under(first, second, reading)
    if options.class_offset is not None or options.class_map is not None:
        if reading != classes.AS_WRITTEN:
            _check_shared_classes(first, second, partners, options)
        return reading, partners
    others = classes.other_readings(first, second, reading)
    used, stated = second.boxes_by_label > 0, boxes.agreeing(partners)
    found = {other: classes.partners_under(first, second, other) for other in others}
    best = max(found, key=lambda other: (boxes.agreeing(found[other]), others[other]), default=None)
    if best is not None:
        agreeing = boxes.agreeing(found[best])
        # A list that lacks some of the numbers, until they are read another way, speaks too.
        listed = (
            first.labels.names is not None
            and (partners[used] < 0).any()
            and (found[best][used] >= 0).all()
        )
        # A model that always says one class agrees with a shift as often as that class occurs.
        if 2 * agreeing >= boxes.pairs and (
            far_better(agreeing, stated, boxes.pairs) or (listed and agreeing > 2 * stated)
        ):
            if others[best]:
                return best, found[best]
            insist = (
                option("class_offset", 0) if not reading.by_name else f"check {option('names')}"
            )
            raise _better_reading(
                both(first, second),
                "classes",
                (stated, agreeing),
                best.meaning,
                best.options,
                insist,
            )
    _check_shared_classes(first, second, partners, options)
    return reading, partners


def _is_one_kind_of_object(outline: Outline) -> bool:
    """MOT's class column, with no names, only tells pedestrians from what does not count."""
    return (
        outline.facts.format.startswith("mot")
        and outline.labels.names is None
        and int(np.count_nonzero(outline.objects_by_label)) <= 1
    )


def _join_classes(
    first: Outline, second: Outline, boxes: Fit | None, options: JoinOptions
) -> tuple[Joined, bool, list[str]]:
    a, b = first.labels, second.labels
    classless = [o for o in (first, second) if not o.labels.known or _is_one_kind_of_object(o)]
    if boxes is None or classless or options.ignore_classes:
        # It is worth a note only if the other source's classes go unused.
        noted = boxes and not options.ignore_classes and not _is_one_kind_of_object(first)
        notes = [
            f"{own.source} names no classes, so any two boxes may match."
            for own in classless[:1]
            if noted
        ]
        alike = (a.names is None) == (b.names is None)
        partners = np.full(b.size, -1)
        if alike and a.known == b.known:
            partners = (
                classes.partners_under(first, second, classes.BY_NAME)
                if a.known
                else np.zeros(1, np.intp)
            )
        return joined(a, b, partners), False, notes
    reading, partners = _checked_classes(first, second, boxes, options)
    given = options.class_offset is not None or options.class_map is not None
    titles: Array | None = None
    if not reading.by_name and b.names is None and reading.mapping is None:
        titles = classes.numbers_under(first, second, reading)
    return (
        joined(a, b, partners, titles, second.boxes_by_label > 0),
        True,
        classes.class_notes(first, second, reading, partners, given, options.in_parts),
    )


def _check_unused(first: Outline, second: Outline, options: JoinOptions) -> None:
    """Without their images or classes, boxes would match that should not."""
    shared = [name for name in first.facts.unused if name in second.facts.unused]
    if shared and not first.images.known and not second.images.known:
        raise BadFileError(
            both(first, second),
            f"no column is known to name the image. If {' or '.join(shared):.200} does, call it "
            "image; if all the boxes are on one image, drop it",
        )
    for own, other in ((first, second), (second, first)):
        lacks = not own.labels.known and np.count_nonzero(other.objects_by_label) > 1
        suspects = [name for name in own.facts.unused if name not in other.facts.unused]
        if lacks and suspects and not options.ignore_classes:
            raise BadFileError(
                own.source,
                f"no column is known to name the class. If {' or '.join(suspects):.200} does, call "
                f"it label; if none does, pass {option('ignore_classes')}",
            )


def _join_images(first: Outline, second: Outline, partners: Indices, offset: int) -> Joined:
    a, b = first.images, second.images
    # A source that names no image, and has one to share or no boxes, adds no image of its own.
    if a.known and not b.known and a.size:
        return joined(a, b, np.zeros(1, np.intp))
    if b.known and not a.known and b.size:
        own, other, titles = joined(b, a, np.zeros(1, np.intp))
        return Joined(other, own, titles)
    return joined(a, b, partners, images.shifted(b.titles, offset))


def join(first: Outline, second: Outline, options: JoinOptions) -> Join:
    """A source with no boxes fits anything, so nothing is checked against it."""
    outlines, both_have_boxes = (first, second), first.boxes and second.boxes
    reading, partners = images.read_images(first, second, options)
    notes = [note for outline in outlines for note in outline.facts.notes]
    boxes = None
    if both_have_boxes:
        _check_unused(first, second, options)
        boxes = _checked_fit(first, second, reading, partners, options)
        notes += images.image_notes(first, second, reading, partners, options.in_parts)
    common = _join_images(first, second, partners, reading.offset)
    units, unsized = settle_units(outlines, common[:2], len(common.titles), options.image_size)
    if len(unsized):
        raise no_size(outlines, common.titles.tolist()[unsized[0]])
    labels, by_class, class_notes = _join_classes(first, second, boxes, options)
    notes += [*class_notes, *classes.spelling_notes(first), *classes.spelling_notes(second)]
    notes += [
        f"{o.source} names no images, so it counts as one image."
        for o in outlines
        if o.boxes and not o.images.known
    ]
    if units.partly_normalized:
        notes.append(
            "Images that only one source has boxes on keep coordinates from 0 to 1, where "
            "their size is unknown."
        )
    return Join(common, labels, by_class, units, list(dict.fromkeys(notes)))
