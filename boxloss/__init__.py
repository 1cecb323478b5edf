"""The IoU family of detection metrics and losses, fast and exact."""

__version__ = "0.1.0"

from . import ops
from ._arrays.grouped import GroupedMatrices, grouped
from ._arrays.matrices import aligned, convert, pairwise
from ._formulas.catalog import formula
from ._formulas.definition import Formula

__all__ = ["Formula", "GroupedMatrices", "aligned", "convert", "formula", "grouped", "ops", "pairwise"]
