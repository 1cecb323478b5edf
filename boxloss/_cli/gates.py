"""`--fail-under`: figures of a summary against their least values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# A least value for these would reward a worse model.
_FAULTS = {"missed", "false_positives", "errors", "ap50_lost", "inverted"}
_FAULTS |= {"class_flips", "lost", "new", "objects_lost"}


def _figures(summary: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    """One inside another is named as in errors.missed."""
    for name, value in summary.items():
        if isinstance(value, dict):
            yield from _figures(value, f"{name}.")
        elif value is None or isinstance(value, int | float):
            yield prefix + name, value


def warnings(gates: Sequence[tuple[str, float]]) -> list[str]:
    return [
        f"--fail-under sets a least value, so a larger {name} passes: gate on recall or precision"
        for name, _ in gates
        if name.partition(".")[0] in _FAULTS
    ]


def failures(summary: Mapping[str, Any], gates: Sequence[tuple[str, float]]) -> list[str]:
    """A gate with no name is on the agreement. A figure that is undefined fails."""
    figures, failed = dict(_figures(summary)), []
    for name, least in gates:
        if name and name not in figures:
            raise ValueError(
                f"--fail-under: there is no figure {name!r}, only {', '.join(figures)}"
            )
        names = [name or "agreement"]
        if not name and summary["worst_class_agreement"] is not None:
            names.append("worst_class_agreement")
        for own in names:
            whose = f" ({summary['worst_class']})" if own == "worst_class_agreement" else ""
            if (value := figures[own]) is None:
                failed.append(f"{own} is undefined for these files, so it does not reach {least:g}")
            elif value < least:
                failed.append(f"{own}{whose} is {value:.6g}, under {least:g}")
    return failed
