"""The built-in names, and the one way from a user's argument to a `Formula`."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias, get_args, overload

from .._graph.text import as_steps, from_steps
from .._wording import check_choice
from . import ceilings, classification, gaussians, geometry, losses, metrics
from .definition import Definition, Disjoint, Formula
from .encodings import GEOMETRY_OF, check_format
from .kinds import BINARY, LOSS, METRIC, OFFSETS, SOFTMAX, A, B, Kind, kind_named

FormulaLike: TypeAlias = "str | Formula | Callable[..., Any]"

_EXPONENT = (0.0, 1e6)
_LENGTH = (1e-18, 1e18)
_UNIT = (0.0, 1.0)


class _BuiltIn(Definition):
    def __init__(self, function: Callable[..., Any], kind: Kind, **facts: Any) -> None:
        facts.setdefault("needs_pixels", True)
        super().__init__(function, kind, **facts)
        self.built_in = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.name, self.kind.name)


def _built_in(name: str, kind: str) -> Definition:
    return next(d for d in BUILT_INS if (d.name, d.kind.name) == (name, kind))


_overlap = partial(_BuiltIn, kind=METRIC, lower_bound=0.0, disjoint="zero", needs_pixels=False)
_penalised = partial(_BuiltIn, kind=METRIC, disjoint="nonpositive")

BOX_FORMULAS: dict[str, Definition] = {
    definition.name: definition
    for definition in (
        _overlap(metrics.iou),
        _penalised(metrics.giou, lower_bound=-1.0, ceiling=ceilings.giou, needs_pixels=False),
        _penalised(metrics.diou, lower_bound=-1.0, saturates=True, ceiling=ceilings.diou),
        _penalised(metrics.ciou, lower_bound=-1.5, upright_only=True, ceiling=ceilings.diou),
        _penalised(metrics.eiou, lower_bound=-2.25, upright_only=True, ceiling=ceilings.diou),
        _overlap(metrics.iof),
        _overlap(metrics.ios),
        _penalised(metrics.siou, lower_bound=-2.0, upright_only=True, limits={"theta": _EXPONENT}),
        _penalised(
            metrics.mpdiou,
            ceiling=ceilings.mpdiou,
            limits={"image_width": _LENGTH, "image_height": _LENGTH},
        ),
        _BuiltIn(
            metrics.nwd,
            METRIC,
            lower_bound=0.0,
            ceiling=ceilings.nwd,
            saturates=True,
            upright_only=True,
            limits={"k": _LENGTH},
        ),
        _BuiltIn(gaussians.probiou, METRIC, lower_bound=0.0, needs_pixels=False),
        _BuiltIn(gaussians.kfiou, METRIC, lower_bound=0.0, needs_pixels=False),
        _BuiltIn(gaussians.gwd, LOSS, limits={"tau": (1.0, 1e6)}),
        _BuiltIn(gaussians.kld, LOSS, limits={"tau": (1.0, 1e6)}, needs_pixels=False),
        _BuiltIn(losses.log_iou, LOSS, needs_pixels=False, limits={"floor": (1e-30, 1.0)}),
        _BuiltIn(
            losses.focal_eiou,
            LOSS,
            normalizer=losses.focal_weight,
            worst_loss=3.25,
            upright_only=True,
            limits={"gamma": _EXPONENT},
        ),
        _BuiltIn(losses.alpha_iou, LOSS, needs_pixels=False, limits={"p": _EXPONENT}),
        _BuiltIn(losses.wiou, LOSS, upright_only=True),
        _BuiltIn(losses.l1, OFFSETS),
        _BuiltIn(losses.l2, OFFSETS),
        _BuiltIn(losses.smooth_l1, OFFSETS, limits={"beta": (0.0, 1e18)}),
        _BuiltIn(losses.focal_l1, OFFSETS, limits={"beta": (1e-18, 1.0)}),
    )
}
METRIC_NAMES = tuple(name for name, d in BOX_FORMULAS.items() if d.kind.is_metric)

# By name, and by whether the inputs are logits.
CLASSIFICATION_FORMULAS: dict[tuple[str, bool], Definition] = {
    (function.__name__, kind.takes_logits): _BuiltIn(
        function, kind, limits={"alpha": _UNIT, "gamma": _EXPONENT}
    )
    for function, family in (
        (classification.binary_cross_entropy, BINARY),
        (classification.binary_focal_loss, BINARY),
        (classification.squared_error, BINARY),
        (classification.cross_entropy, SOFTMAX),
        (classification.focal_loss, SOFTMAX),
    )
    for kind in family
}
LOSS_NAMES = (
    *BOX_FORMULAS,
    *(name for name, from_logits in CLASSIFICATION_FORMULAS if from_logits),
)
OVERLAP_DEPTH = _BuiltIn(metrics.overlap_depth, METRIC)
INTERSECTION = _overlap(geometry.intersection)
HELPERS = (OVERLAP_DEPTH, INTERSECTION)  # only searches use them, as tiles
BUILT_INS = (*BOX_FORMULAS.values(), *CLASSIFICATION_FORMULAS.values(), *HELPERS)


@overload
def formula(
    source: FormulaLike,
    /,
    *,
    kind: Literal["metric", "loss"] = ...,
    lower_bound: float = ...,
    disjoint: Disjoint = ...,
    **parameters: float | None,
) -> Formula: ...
@overload
def formula(
    *,
    kind: Literal["metric", "loss"] = ...,
    lower_bound: float = ...,
    disjoint: Disjoint = ...,
    **parameters: float | None,
) -> Callable[[Callable[..., Any]], Formula]: ...
def formula(source: FormulaLike | None = None, /, **options: Any) -> Any:
    """Set a formula's parameters, or make a formula from your own function.

    Parameters
    ----------
    source : str, Formula or function
        A built-in name, or a function of two boxes written with `boxloss.ops`. The function is
        traced once, here. Leave `source` out to get a decorator.
    kind : {"metric", "loss"}
        Whether your function is a similarity, whose loss is 1 - metric, or is the loss itself.
    lower_bound : float
        The least value of your metric. `top_k` puts it in empty slots.
    disjoint : {"any", "nonpositive", "zero"}
        What your metric gives for boxes that share no area. The last two let searches skip them.
    **parameters : float
        Values for the formula's parameters. Changing them compiles nothing.

    Examples
    --------
    >>> formula("focal_eiou", gamma=1.0)
    formula('focal_eiou', gamma=1.0)
    """
    if source is None:
        return lambda function: formula(function, **options)
    if isinstance(source, str):
        return Formula(BOX_FORMULAS[check_choice("the name", source, BOX_FORMULAS)], options)
    if isinstance(source, Formula):
        return source.with_parameters(**options)
    if not callable(source):
        raise TypeError(f"expected a name, a formula or a function, not {source!r}")
    definition = Definition(
        source,
        kind_named(check_choice("kind", options.pop("kind", "metric"), ("metric", "loss"))),
        lower_bound=float(options.pop("lower_bound", -math.inf)),
        disjoint=check_choice("disjoint", options.pop("disjoint", "any"), get_args(Disjoint)),
    )
    graph = definition.graph  # tracing now reports mistakes here, and fixes the globals it reads
    # `ops.ciou` traces to the very graph of "ciou".
    definition.needs_pixels = any(
        own.needs_pixels and own.graph is graph
        for own in BOX_FORMULAS.values()
        if own.name == definition.name
    )
    made = Formula(definition, options)
    facts = definition.name, definition.kind.name, definition.lower_bound, definition.disjoint
    defaults = Formula(definition, {})._values
    definition.text = json.dumps([*facts, defaults, as_steps(graph)])
    return made


def classification_text(name: str, from_logits: bool) -> str:
    return f"{name} of {'logits' if from_logits else 'probabilities'}"


@lru_cache(256)
def _definition_from_text(text: str) -> Definition:
    if not text.startswith("["):
        return BOX_FORMULAS[check_choice("the formula", text, BOX_FORMULAS)]
    name, kind, lower_bound, disjoint, defaults, steps = json.loads(text)
    graph = from_steps(steps, [*A, *B])
    definition = Definition(
        lambda *_, **__: graph, kind_named(kind), lower_bound=lower_bound, disjoint=disjoint
    )
    definition.name, definition.defaults = name, defaults
    return definition


def formula_from_text(text: str, values: Sequence[float]) -> Formula:
    """From `Definition.text` or `classification_text`, and no parameter values or all of them."""
    for (name, from_logits), definition in CLASSIFICATION_FORMULAS.items():
        if text == classification_text(name, from_logits):
            given: dict[str, float | None] = dict(zip(definition.defaults, values, strict=True))
            if given.get("alpha") == classification.NO_ALPHA:
                given["alpha"] = None
            return as_classification_loss(name, from_logits, **given)
    definition = _definition_from_text(text)
    return Formula(definition, dict(zip(definition.defaults, values, strict=False)))


def for_format(source: Formula, fmt: str) -> Formula:
    """The formula on the geometry of `fmt`."""
    shapes = GEOMETRY_OF[check_format("fmt", fmt)]
    definition = source.definition.on(shapes)
    if definition is None:
        others = ", ".join(name for name, own in BOX_FORMULAS.items() if own.on(shapes))
        raise ValueError(f"{source.name} has no meaning for {shapes.plural}; these have: {others}")
    return source if definition is source.definition else Formula(definition, source._values)


def as_metric(metric: FormulaLike) -> Formula:
    if metric is None or (isinstance(metric, str) and metric not in BOX_FORMULAS):
        check_choice("metric", metric, METRIC_NAMES)
    result = formula(metric)
    if not result.definition.kind.is_metric:
        raise ValueError(f"{result.name} is a loss, not a metric: pass it to box_loss")
    return result


def as_box_loss(loss: FormulaLike) -> Formula:
    if callable(loss):
        raise TypeError(
            "a bare function could be a metric or a loss: pass formula(function) for "
            '1 - metric, or formula(function, kind="loss") for the value itself'
        )
    return formula(loss if isinstance(loss, Formula) else check_choice("loss", loss, BOX_FORMULAS))


def as_classification_loss(name: str, from_logits: bool, **parameters: float | None) -> Formula:
    """The named loss. Unlike other parameters, `alpha=None` means no balancing, not the default."""
    definition = CLASSIFICATION_FORMULAS[name, bool(from_logits)]
    result = Formula(definition, parameters)
    if "alpha" in parameters and parameters["alpha"] is None:
        result._values["alpha"] = classification.NO_ALPHA
    return result


def as_any_loss(loss: FormulaLike, from_logits: bool, **parameters: float | None) -> Formula:
    if isinstance(loss, str) and check_choice("loss", loss, LOSS_NAMES) not in BOX_FORMULAS:
        return as_classification_loss(loss, from_logits, **parameters)
    return as_box_loss(loss).with_parameters(**parameters)


def check_reduction(loss: Formula, reduction: str) -> None:
    if reduction == "normalized" and not loss.definition.normalizer:
        raise ValueError(f'reduction="normalized" is for focal_eiou alone, not for {loss.name}')
    check_choice("reduction", reduction, ("none", "sum", "mean", "normalized"))
