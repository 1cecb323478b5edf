"""KITTI's labels and results. The 2D box is read."""

from ..layouts import layout_names, parse_layout
from ..raw import Columns, Facts, RawTable
from .grid import NUMBER, Grid

_LAYOUT = parse_layout("kitti")


def fits(grid: Grid) -> bool:
    """A class's name, how far it is cut off and hidden, then 12 numbers and perhaps a score."""
    if not ((grid.widths == 15) | (grid.widths == 16)).all():
        return False
    return (
        grid.all_match(0, r"\pL.*")
        and grid.all_match(1, NUMBER)
        and grid.all_match(2, r"-?\d(\.0*)?")
    )


def read(source: str, grid: Grid) -> RawTable:
    names = layout_names(_LAYOUT, grid.width(), source)
    columns = {name: grid.column(k) for k, name in enumerate(names) if name}
    return RawTable(
        source, Columns.of(columns, grid.place), untyped=True, laid_out=True, facts=Facts("kitti")
    )
