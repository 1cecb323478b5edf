from .._types import Array, Indices

PADDING: int

class BoxSet:
    count: int
    groups: int
    id_array: Indices
    def __init__(
        self,
        padded_boxes: Array,
        ids: Indices,
        starts: Indices,
        counts: Indices,
        shapes: Array | None = None,
    ) -> None: ...
    def build_trees(self, groups: Indices, with_sizes: bool) -> None: ...
