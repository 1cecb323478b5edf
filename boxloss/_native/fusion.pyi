from .._types import Array, Indices
from .search import Search

class Fusion(Search):
    def fuse(self, weights: Array) -> tuple[Indices, Array]: ...
