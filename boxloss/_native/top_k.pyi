from .._types import Array, Indices
from .search import Search

class TopK(Search):
    def find(
        self,
        indices: Indices,
        values: Array,
        skip_self: bool,
        overlaps_win: bool,
        prefer_last: bool,
    ) -> None: ...
