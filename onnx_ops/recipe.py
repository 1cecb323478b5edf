"""What a graph says about itself, in its metadata. The scorer checks and cuts inputs by it."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from boxloss import __version__
from boxloss._formulas.definition import Formula
from boxloss._formulas.kinds import Kind, kind_named

from .heads import Head

_PREFIX = "boxloss."
_FORMAT = 1


class Recipe(NamedTuple):
    graph: str  # "loss", "attached", or a metric's mode
    formula: str
    parameters: Mapping[str, float]
    kind: Kind
    fmt: str = "xyxy"
    invalid: str = "raise"
    batched: bool = False
    reduction: str = "none"
    ignore_index: int | None = None
    classes: int | None = None
    tensors: Mapping[str, str] = {}  # the names of tensors that the scorer looks for
    large_nodes: int = 0
    # Of an attached loss. Graphs from 0.1.0 lack these.
    head: Head | None = None
    min_score: float = 0.0
    added_outputs: Sequence[str] = ()

    def metadata(self, large_nodes: int) -> dict[str, str]:
        """Each field under "boxloss.NAME", as JSON."""
        finite = {name: value for name, value in self.parameters.items() if math.isfinite(value)}
        fields = self._replace(parameters=finite, large_nodes=large_nodes)._asdict()
        fields |= {"kind": self.kind.name, "version": __version__, "format": _FORMAT}
        return {_PREFIX + name: json.dumps(value) for name, value in fields.items()}


def recipe_for(graph: str, formula: Formula, **fields: Any) -> Recipe:
    return Recipe(graph, formula.name, formula.parameters, formula.definition.kind, **fields)


def read_recipe(metadata: Mapping[str, str]) -> Recipe | None:
    """None for a model that boxloss did not make."""
    if _PREFIX + "format" not in metadata:
        return None
    if json.loads(metadata[_PREFIX + "format"]) > _FORMAT:
        raise ValueError(f"this graph needs boxloss {metadata[_PREFIX + 'version']} or later")
    stored = (name for name in Recipe._fields if _PREFIX + name in metadata)
    fields = {name: json.loads(metadata[_PREFIX + name]) for name in stored}
    head = Head(*fields["head"]) if fields.get("head") else None
    return Recipe(**fields)._replace(kind=kind_named(fields["kind"]), head=head)
