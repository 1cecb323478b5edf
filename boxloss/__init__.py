"""The IoU family of detection metrics and losses, fast and exact.

Names are imported on first use, so that a program pays only for the parts that it calls.
`__init__.pyi` lists them for type checkers and editors.
"""

from importlib import import_module

__version__ = "0.1.0"

_NAMES = {
    "_api.analyses": ("audit", "compare", "duplicates", "score"),
    "_api.findings": ("Findings",),
    "_api.matrix": ("write_matrix",),
    "_arrays.grouped": ("GroupedMatrices", "grouped"),
    "_arrays.classification": (
        "binary_cross_entropy",
        "binary_focal_loss",
        "cross_entropy",
        "focal_loss",
        "median_frequency_weights",
        "squared_error",
    ),
    "_arrays.assignment": ("Assignment", "assign"),
    "_arrays.merging": ("Merged", "Rescored", "merge", "soft_nms"),
    "_arrays.losses": ("box_loss",),
    "_arrays.matching": ("Matches", "match"),
    "_arrays.matrices": ("aligned", "convert", "pairwise"),
    "_arrays.pairs": ("Overlaps", "iter_overlaps", "overlaps"),
    "_arrays.partners": ("TopKResult", "top_k"),
    "_arrays.suppression": ("nms",),
    "_demo": ("demo_tables",),
    "_doctor": ("doctor",),
    "_files.errors": ("BadFileError",),
    "_files.exporting": ("write_boxes",),
    "_files.reading": ("read_boxes",),
    "_files.table": ("BoxTable",),
    "_formulas.catalog": ("formula",),
    "_formulas.definition": ("Formula",),
}
_SUBMODULES = ("dask", "onnx", "ops", "torch")
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
