from .._arrays.scenes import Progress, Rule
from .index import BoxSet
from .plan import Plan

class Search:
    def __init__(
        self,
        plan: Plan,
        rows: BoxSet,
        columns: BoxSet,
        rule: Rule,
        threads: int | None,
        progress: Progress,
    ) -> None: ...
