"""A story as plain text, or as a notebook's HTML."""

from html import escape

from .._analysis.steps import Result
from .._notebook import Shown, html_table
from .._wording import visible
from .story import Bars, Figures, story

_WIDTH, _WIDEST_CELL, _BAR = 100, 40, 12


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else "..." + text[3 - _WIDEST_CELL :]


def _bars_as_table(bars: Bars) -> Shown:
    rows = [
        [bar.name, *bar.values, "#" * round(bar.length * _BAR), bar.meaning] for bar in bars.bars
    ]
    return Shown(
        bars.title,
        ["Type", *bars.header, "", ""],
        rows,
        [True, *[False] * len(bars.header), True, True],
    )


def table_text(table: Shown) -> str:
    from tabulate import tabulate

    rows = [[_shortened(text) for text in row] for row in (table.header, *table.rows)]
    sides = ["left" if is_text else "right" for is_text in table.is_text]
    lines = tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True).splitlines()
    return "\n".join([table.title, *(f"  {line}".rstrip() for line in lines)])


def _figures_text(figures: Figures) -> str:
    lines = [""]
    for name, value in figures.values:
        if len(lines[-1]) + len(name) + len(value) > _WIDTH - 4:
            lines.append("")
        lines[-1] += f"   {name} {value}"
    return "\n".join([figures.title, *(line[1:] for line in lines)])


def as_text(result: Result, rows: int) -> str:
    told = story(result, rows, rows)
    tables = [*([_bars_as_table(told.bars)] if told.bars else []), *told.tables]
    blocks = ["\n".join(map(_figures_text, told.headline)), *map(table_text, tables)]
    return "\n\n".join(
        filter(None, [*blocks, "\n".join(f"Note: {visible(note)}" for note in told.notes)])
    )


def as_html(result: Result) -> str:
    told = story(result, 5, 5)
    figures = [
        Shown(
            own.title,
            [name for name, _ in own.values],
            [[value for _, value in own.values]],
            [False] * len(own.values),
        )
        for own in told.headline
    ]
    tables = [*figures, *([_bars_as_table(told.bars)] if told.bars else []), *told.tables]
    notes = "".join(
        f'<p class="tex2jax_ignore mathjax_ignore">Note: {escape(note)}</p>' for note in told.notes
    )
    return "".join(map(html_table, tables)) + notes
