"""Fill the template. It escapes every value, and the page runs no script and loads nothing."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from .. import __version__
from .._analysis.steps import Result
from .._files.pictures import narrowed_folder
from .._files.raw import PathLike
from .._files.writing import replacing
from .._notebook import shown_columns
from .._wording import option
from . import charts
from .pictures import COLOURS, Painter
from .story import story, threshold_words

_ROLES = {
    **dict.fromkeys(("score", "audit"), ("truth: ", "predictions: ")),
    "compare": ("A: ", "B: ", "truth: "),
    "duplicates": ("",),
}
_ROWS, _CLASS_ROWS, _PICTURES, _CLOSE_UPS = 20, 2000, 12, 6


def check_installed() -> None:
    try:
        import jinja2  # noqa: F401
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'reports need jinja2: run `pip install ".[cli]"` in a clone of boxloss'
        ) from None


def _drawings(result: Result, folder: PathLike | None, order: list[str]) -> dict[str, Any]:
    if result.drawings is None:
        return {"close_ups": {}, "pictures": [], "legend": {}, "remark": ""}
    if folder is not None:
        folder = narrowed_folder(folder, result.picture_folder)
    painter, examples = Painter(result.drawings, folder), result.drawings.examples(_CLOSE_UPS)
    found, images = painter.found
    remark = f"Pictures were found for {found:,} of {images:,} images." if found < images else ""
    if folder is None:
        remark = f"To see the pictures under the boxes, give their folder with {option('images')}."
    return {
        "close_ups": {
            name: list(map(painter.close_up, examples[name]))
            for name in order or examples
            # With no picture, a lone rectangle shows nothing.
            if any(found or len(example.layers) > 1 for example in examples[name])
        },
        "pictures": list(painter.worst(result.table("images", _PICTURES))),
        "legend": {
            layer.title: COLOURS[layer.title] for layer in painter.layers if len(layer.rows)
        },
        "remark": remark,
    }


def write_report(result: Result, path: Path, pictures: PathLike | None) -> None:
    check_installed()
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    here = files(__package__)
    told = story(result, _ROWS, _CLASS_ROWS)
    if "sizes" in result.tables and (sizes := result.table("sizes"))["matched"].any():
        told.tables.insert(
            1, shown_columns("By size: up to 32 x 32 pixels, up to 96 x 96, and larger", sizes)
        )
    bars = told.bars.bars if told.bars else []
    page = environment.from_string((here / "template.html").read_text("utf-8")).render(
        title=result.title,
        version=__version__,
        style=(here / "style.css").read_text("utf-8"),
        sources=[
            f"{role}{name}"
            for role, name in zip(_ROLES[result.title], result.sources, strict=False)
        ],
        story=told,
        meanings={bar.name: bar.meaning for bar in bars},
        threshold=threshold_words(result) if result.title == "score" else "",
        plots=charts.plots(result),
        matrix=charts.confusion_matrix(result),
        histogram=result.charts["IoU of matches"]().tolist()
        if "IoU of matches" in result.charts
        else [],
        settings=result.settings,
        **_drawings(result, pictures, [bar.name for bar in bars]),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")
