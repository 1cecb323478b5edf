from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from .search import Search

class Outcome(IntEnum):
    LOCALIZATION = 0
    CLASS = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4
    MATCHED = 5
    IGNORED = 6
    OVER_CAP = 7

class Standing(IntEnum):
    JUDGED = 0
    LEFT_OUT = 1
    FORGIVEN_IF_UNMATCHED = 2

ANY_CLASS: int

class Collector(Search): ...

class Matcher(Collector):
    def match(
        self, regions: Collector, rule: Any, pred: Any, truth: Any, classes: int
    ) -> tuple[list[NDArray[Any]], NDArray[Any]]: ...
