"""Small tables as text cells, and as HTML for a notebook. Every value is escaped."""

from collections.abc import Mapping
from html import escape
from typing import Any, NamedTuple

from ._wording import cell, heading


class Shown(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    is_text: list[bool]


def shown_columns(title: str, columns: Mapping[str, Any]) -> Shown:
    cells = [[cell(name, value) for value in column.tolist()] for name, column in columns.items()]
    return Shown(
        title,
        [heading(name) for name in columns],
        [list(row) for row in zip(*cells, strict=True)],
        [column.dtype.kind == "O" for column in columns.values()],
    )


def html_table(table: Shown) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ("left" if is_text else "right" for is_text in table.is_text)
        pairs = zip(cells, sides, strict=True)
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for text, side in pairs
            )
            + "</tr>"
        )

    rows = row("th", table.header) * any(table.header) + "".join(
        row("td", own) for own in table.rows
    )
    # The classes keep MathJax from reading a name between dollar signs as a formula.
    title = f"<b>{escape(table.title)}</b>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{title}<table>{rows}</table></div>'
