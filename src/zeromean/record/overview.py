"""What was fitted, in a few lines, for the end of a build and for a notebook."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from zeromean.core.wording import abridged
from zeromean.record.params import ParamsFile, StageRecord

_COLUMNS = 8
_UNSHOWN = ("rank-error", "counts", "count")


def fitted_lines(stages: Iterable[StageRecord]) -> Iterator[tuple[str, str]]:
    """A label and a line for each stage's first few columns. Only a stage's first line has its name as label."""
    for stage in stages:
        label = stage.stage.rpartition("/")[2]
        for name, values in islice(stage.fitted.items(), _COLUMNS):
            figures = "  ".join(f"{key} {_figure(value)}" for key, value in values.items() if key not in _UNSHOWN)
            yield label, f"{name}: {figures}"
            label = ""
        if len(stage.fitted) > _COLUMNS:
            yield "", f"and {len(stage.fitted) - _COLUMNS:,} more columns in params.json"


def fitted_table(params: ParamsFile) -> list[tuple[str, str]]:
    """`fitted_lines` under a heading, or nothing if nothing was fitted."""
    lines = list(fitted_lines(params.stages[1:]))
    return [("stage", "fitted"), *lines] if lines else []


def _figure(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, list):
        return f"[{abridged(value, _figure)}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
