"""Fill the template. It escapes every value, and the page runs no script and loads nothing."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import __version__
from .._analysis import display
from .._analysis.findings import Findings
from .._arrays.inputs import Array
from .._files.reading import PathLike
from .._files.writing import replacing
from .pictures import worst_pictures

_BINS, _ROWS, _CLASS_ROWS, _PICTURES = 25, 20, 2000, 12


class Histogram(NamedTuple):
    title: str
    edges: list[float]
    counts: list[int]


def _histogram(title: str, values: Array) -> Histogram:
    low, high = float(values.min()), float(values.max())
    counts, edges = np.histogram(values, _BINS, (min(low, high - 1e-3 * max(abs(high), 1)), high))
    return Histogram(title, edges.tolist(), counts.tolist())


def check_installed() -> None:
    try:
        import jinja2  # noqa: F401
        import PIL  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'reports need {error.name}: run `pip install ".[cli]"` in a clone of boxloss'
        ) from None


def write_report(findings: Findings, path: Path, pictures: PathLike | None) -> None:
    check_installed()
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    template = environment.from_string((files(__package__) / "template.html").read_text("utf-8"))
    distributions = {title: values() for title, values in findings.distributions.items()}
    layers = findings.layers()
    page = template.render(
        title=findings.title,
        version=__version__,
        sources=findings.sources,
        figures=display.figures(findings.summary),
        notes=display.notes(findings.summary),
        histograms=[
            _histogram(title, values) for title, values in distributions.items() if len(values)
        ],
        tables=list(display.tables(findings, _ROWS, _CLASS_ROWS)),
        layers=[layer for layer in layers if len(layer.rows)],
        pictures=list(worst_pictures(findings, layers, pictures, _PICTURES)),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")
