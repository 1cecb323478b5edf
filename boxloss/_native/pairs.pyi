from .._types import Array, Indices
from .search import Search

class Pairs(Search):
    def find(
        self, upper: bool, row_offset: int, limit: int, hasty: bool = False
    ) -> tuple[Indices, Indices, Array] | None: ...
