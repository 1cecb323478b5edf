"""Progress bars on a terminal, and plain text everywhere."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from .._analysis import display
from .._analysis.findings import Findings
from .._wording import visible

_WIDEST_CELL = 48


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty() or not find_spec("tqdm"):
        yield None
        return
    from tqdm import tqdm

    shape = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}"
    with tqdm(desc=visible(title), total=1, leave=False, bar_format=shape) as bar:

        def report(done: int, total: int) -> None:
            bar.total = max(total, 1)
            bar.update(done - bar.n)

        yield report


def print_figures(figures: list[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in figures)
    for name, value in figures:
        print(f"{name:{width}}  {value}")


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
        return
    print_figures(display.figures(summary))
    for note in display.notes(summary):
        print(f"\nNote: {visible(note)}")


def print_findings(findings: Findings, as_json: bool, rows: int) -> None:
    print_summary(findings.summary, as_json)
    if as_json or not rows:
        return
    for table in display.tables(findings, rows, rows):
        lines = [table.header, *([_shortened(text) for text in row] for row in table.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print(f"\n{table.title}")
        for line in lines:
            cells = zip(line, widths, table.is_text, strict=True)
            print(
                "  ".join(
                    text.ljust(n) if left else text.rjust(n) for text, n, left in cells
                ).rstrip()
            )


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else "..." + text[3 - _WIDEST_CELL :]
