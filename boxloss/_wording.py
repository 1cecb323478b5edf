"""Phrases that error messages share."""

from collections.abc import Collection, Mapping
from contextvars import ContextVar
from typing import TypeVar

_Choice = TypeVar("_Choice")
# Set by the command line: what it calls each source, by position, and under None the one
# that is being read. Under an option's name is the source that it is for. In the library it is
# None.
COMMAND_SOURCES: ContextVar[Mapping[int | str | None, str] | None] = ContextVar(
    "sources", default=None
)


def option(name: str, value: object = None, *, source: int | None = None) -> str:
    """An option as its user would write it: an argument in Python, a flag on the command line.

    `source` is the position of the one source that the option is for.
    """
    sources = COMMAND_SOURCES.get()
    if sources is None:
        argument = f"{name}=" if value is None else f"{name}={value!r}"
        return argument if source is None else f"read_boxes(..., {argument})"
    whose = sources.get(source) or sources.get(name)
    flag = (f"--{whose}-{name}" if whose else f"--{name}").replace("_", "-")
    return (
        flag if value is None else f'{flag} "{value}"' if " " in str(value) else f"{flag} {value}"
    )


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

    def spelled(word: str) -> str:
        if word.endswith("iou"):
            return word[:-3].upper() + "IoU"
        return word.upper() if word.rstrip("0123456789") in ("a", "b", "ap", "ar", "f") else word

    title = " ".join(map(spelled, name.replace("_", " ").split()))
    return title[:1].upper() + title[1:]


def cell(name: str, value: object) -> str:
    """A value of the column `name`, for people to read."""
    if value is None or value != value:
        return "-"
    if isinstance(value, dict):
        return ", ".join(
            f"{key.replace('_', ' ')} {cell(key, part)}" for key, part in value.items()
        )
    if isinstance(value, float):
        return f"{value:,.4f}" if name.endswith("agreement") else f"{value:,.3f}"
    identifies = name.endswith(("id", "row", "image", "label"))
    return f"{value:,}" if type(value) is int and not identifies else visible(str(value))
