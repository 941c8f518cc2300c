"""Numbers and names as they are shown."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def number(value: float | None, digits: int = 6) -> str:
    return "-" if value is None or math.isnan(value) else f"{value + 0.0:.{digits}g}"


def abridged(values: Sequence[Any], show: Callable[[Any], str]) -> str:
    """As many values as a satellite has bands, or the shape of nested ones."""
    if values and isinstance(values[0], list):
        return " x ".join(map(str, np.shape(values))) + " values"
    return ", ".join(map(show, values[:13])) + (f", and {len(values) - 13:,} more" if len(values) > 13 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def one_line(name: str) -> str:
    """A line break or a control character in a name must not pass for output of its own."""
    return name if name.isprintable() else repr(name)


def channel_names(count: int) -> list[str]:
    return {1: ["grey"], 3: ["red", "green", "blue"]}.get(count) or [f"band {at}" for at in range(count)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table with names on the left and figures on the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(min(first, 40)), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def shifted_and_scaled(center: Any, scale: Any) -> str:
    """The formula (x - center) / scale, with constants that may be one a channel."""
    if not np.any(center):
        return f"x / {_constant(scale)}"
    shift = f"+ {number(-center)}" if np.ndim(center) == 0 and center < 0 else f"- {_constant(center)}"
    return f"(x {shift}) / {_constant(scale)}"


def _constant(value: Any) -> str:
    return f"[{', '.join(number(each, 10) for each in value)}]" if np.ndim(value) else number(value, 10)


def as_key(name: str) -> str:
    """A column's name as it would be typed in YAML."""
    return name if name.isidentifier() else "'" + name.replace("'", "''") + "'"
