"""The steps of an analysis. One machine and a cluster run the same ones.

    each partition:  examine --> partial              describe
    once:                          '--> merge --(shared)--^   '--> finish

A partition holds whole images. On one machine there is a single one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

from .._arrays.scenes import Progress
from .._join.pairing import Context, Pairing, Side
from .._types import Array, Indices
from .tables import MOST_LISTED, Ranked, Table, inverted_table

Tables = Mapping[str, Callable[[], Ranked]]


class Layer(NamedTuple):
    """Boxes to draw alike."""

    title: str
    side: Side
    rows: Indices


class Example(NamedTuple):
    """One finding to show close up. Its first layer holds the box in question."""

    image: int
    caption: str
    layers: list[Layer]


class Drawings(NamedTuple):
    pairing: Pairing
    layers: Callable[[], list[Layer]]
    examples: Callable[[int], Mapping[str, list[Example]]] = lambda _: {}  # so many of each kind


class Details(NamedTuple):
    """What a partition adds to the result."""

    sums: Mapping[str, Array]  # by class, or single counts: they add up over partitions
    tables: Tables  # their rows are ranked together
    pooled: Mapping[str, Callable[[], Array]] = {}  # they are put end to end
    drawings: Drawings | None = None


class Conclusion(NamedTuple):
    summary: dict[str, Any]
    tables: Tables
    charts: Mapping[str, Callable[[], Any]] = {}  # for the report


@dataclass
class Result:
    title: str
    summary: dict[str, Any]
    tables: dict[str, Callable[[], Ranked]]
    sources: Sequence[str]
    inputs: Sequence[str]  # paths that no output may replace
    settings: dict[str, Any]
    charts: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    drawings: Drawings | None = None
    picture_folder: str | None = None  # where the first source found its pictures
    abridged: Collection[str] = ()  # tables of which a cluster sent only the first rows

    def table(self, name: str, limit: int | None = None) -> Table:
        return self.tables[name]().first(limit)


class Analysis(ABC):
    """It holds only settings, so that it can travel to workers."""

    title: ClassVar[str]
    table_names: ClassVar[Sequence[str]]  # the default first
    settings: dict[str, Any]

    @abstractmethod
    def examine(self, pairing: Pairing, progress: Progress = None) -> Any:
        """Do the matching. The state that this returns stays with the partition."""

    def partial(self, state: Any) -> Any:
        """What does not add up, but must be seen whole."""
        return None

    def merge(self, partials: Sequence[Any]) -> tuple[Any, Any]:
        """Totals for `finish`, and what `describe` must know of them, such as a threshold."""
        return None, None

    @abstractmethod
    def describe(self, state: Any, shared: Any) -> Details: ...

    @abstractmethod
    def finish(self, context: Context, totals: Any, details: Details) -> Conclusion: ...


class Job(Protocol):
    """Joined sources, wherever their boxes are."""

    context: Context
    threads: int | None

    def totals(self, analysis: Analysis) -> Any: ...

    def run(self, analysis: Analysis) -> Result: ...


def with_inverted(details: Details, *sides: Side) -> Details:
    table = inverted_table(*sides)
    sums = {**details.sums, "inverted": len(table.keys[0])}
    return details._replace(sums=sums, tables={**details.tables, "inverted": lambda: table})  # type: ignore[arg-type]


def conclude(analysis: Analysis, context: Context, totals: Any, details: Details) -> Result:
    summary, own_tables, charts = analysis.finish(context, totals, details)
    tables = {**details.tables, **own_tables}
    notes = [*context.join.notes, *summary.pop("notes", [])]
    summary |= {
        "images": len(context.join.images.titles),
        "inverted": int(details.sums["inverted"]),
        "inverted_places": tables["inverted"]().first(MOST_LISTED)["place"].tolist(),
        "notes": notes,
    }
    return Result(
        analysis.title,
        summary,
        {name: tables[name] for name in analysis.table_names if name in tables},
        context.sources,
        context.inputs,
        analysis.settings | context.settings,
        charts,
        details.drawings,
        context.facts[0].pictures,
    )


class LocalJob:
    def __init__(
        self, context: Context, pairing: Pairing, threads: int | None, progress: Progress
    ) -> None:
        self.context, self.threads = context, threads
        self._pairing, self._progress = pairing, progress

    def totals(self, analysis: Analysis) -> Any:
        state = analysis.examine(self._pairing, self._progress)
        return analysis.merge([analysis.partial(state)])[0]

    def run(self, analysis: Analysis) -> Result:
        state = analysis.examine(self._pairing, self._progress)
        totals, shared = analysis.merge([analysis.partial(state)])
        return conclude(analysis, self.context, totals, analysis.describe(state, shared))


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise ValueError(f"the IoU threshold must be above 0 and at most 1; got {iou}")
    return iou


def check_min_score(min_score: Any, *words: str) -> Any:
    if (
        min_score is not None
        and min_score not in words
        and (isinstance(min_score, str) or min_score != min_score)
    ):
        raise ValueError(
            f"the least score must be {' or '.join(['a number', *map(repr, words)])}; got "
            f"{min_score!r}"
        )
    return min_score


def check_order(context: Context) -> None:
    truth, pred = context.outlines
    low, high = truth.score_range or (0, 0)
    if low < high and pred.boxes and not pred.scored:
        raise ValueError(
            f"the truth ({truth.source}) has scores and the predictions have none: are they "
            "swapped? The truth goes first. If they are not, drop its scores, or use compare"
        )


def unscored_notes(context: Context, min_score: Any, sides: Sequence[int]) -> list[str]:
    outlines = [context.outlines[side] for side in sides if min_score not in (None, "auto", 0)]
    return [
        f"{own.source} has no scores, so all its boxes are kept."
        for own in outlines
        if own.boxes and not own.scored
    ]
