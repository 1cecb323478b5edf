"""Progress bars on a terminal, and plain text everywhere."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from .._wording import cell, heading, visible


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
    from .._report.story import notes

    print_figures(
        [
            (heading(name), cell(name, own))
            for name, own in summary.items()
            if type(own) is int and name != "inverted"
        ]
    )
    for note in notes(summary):
        print(f"Note: {visible(note)}")
