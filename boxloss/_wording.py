"""Phrases that error messages share."""

from collections.abc import Collection
from typing import TypeVar

_Choice = TypeVar("_Choice")


def check_choice(what: str, value: _Choice, choices: Collection[object]) -> _Choice:
    """Return `value` if it is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def visible(text: str) -> str:
    """Control characters as escapes, so that a name from a file cannot drive a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def heading(name: str) -> str:
    """From a column's name, such as "mean_giou", to its title."""
    words = name.replace("_", " ").split()
    spelled = " ".join(
        w[:-3].upper() + "IoU" if w.endswith("iou") else w.upper() if w in ("a", "b") else w
        for w in words
    )
    return spelled[:1].upper() + spelled[1:]


def cell(name: str, value: object) -> str:
    """A value of the column `name`, for people to read."""
    if value is None or value != value:
        return "-"
    if isinstance(value, dict):
        return ", ".join(
            f"{key.replace('_', ' ')} {cell(key, part)}" for key, part in value.items()
        )
    if isinstance(value, float):
        return f"{value:,.4f}"
    identifies = name.endswith(("id", "row", "image", "label"))
    return f"{value:,}" if type(value) is int and not identifies else visible(str(value))
