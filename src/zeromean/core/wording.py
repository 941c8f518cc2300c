"""Formats numbers, names and tables for messages."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_MOST_SHOWN = 13  # the bands of Sentinel-2


def number(value: float | None, digits: int = 6) -> str:
    return "-" if value is None or math.isnan(value) else f"{value + 0.0:.{digits}g}"


def abridged(values: Sequence[Any], show: Callable[[Any], str]) -> str:
    """The first few values and a count of the rest, or only the shape of nested lists."""
    if values and isinstance(values[0], list):
        return " x ".join(map(str, np.shape(values))) + " values"
    shown = ", ".join(map(show, values[:_MOST_SHOWN]))
    return f"{shown}, and {len(values) - _MOST_SHOWN:,} more" if len(values) > _MOST_SHOWN else shown


def counted(count: int, noun: str) -> str:
    """A count with its noun: 1 row, 2,000 rows, 3 classes."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"


def one_line(name: str) -> str:
    """Quotes a name that has a line break or a control character, so that it cannot garble the output."""
    return name if name.isprintable() else repr(name)


def channel_names(count: int) -> list[str]:
    return {1: ["grey"], 3: ["red", "green", "blue"]}.get(count) or [f"band {band}" for band in range(count)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table with names on the left and figures on the right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    name_width = min(name_width, 40)
    return ["  ".join([name.ljust(name_width), *map(str.rjust, figures, widths)]) for name, *figures in rows]


def shifted_and_scaled(center: Any, scale: Any) -> str:
    """The formula (x - center) / scale, where each constant is a number or one number per channel."""
    if not np.any(center):
        return f"x / {_constant(scale)}"
    shift = f"+ {number(-center)}" if np.ndim(center) == 0 and center < 0 else f"- {_constant(center)}"
    return f"(x {shift}) / {_constant(scale)}"


def _constant(value: Any) -> str:
    return f"[{', '.join(number(entry, 10) for entry in value)}]" if np.ndim(value) else number(value, 10)


def as_key(name: str) -> str:
    """A column's name as it would be typed in YAML."""
    return name if name.isidentifier() else "'" + name.replace("'", "''") + "'"
