from .._types import Array, Indices
from .search import Search

class Match(Search):
    def resolve(
        self, partners: Indices, values: Array, scores: Array | None, column_ids: int
    ) -> None: ...
