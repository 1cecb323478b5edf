from .._arrays.inputs import Indices
from .search import Search

class Suppression(Search):
    def find(self) -> Indices: ...

def from_pairs(better: Indices, worse: Indices, count: int) -> Indices: ...
