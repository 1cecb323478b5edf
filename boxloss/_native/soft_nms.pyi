from .._types import Array
from .search import Search

class Decay(Search):
    def decay(self, scores: Array, sigma: float, min_score: float) -> Array: ...
