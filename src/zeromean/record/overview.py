"""What was fitted, in a few lines, for the end of a build and for a notebook."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from zeromean.core.wording import abridged
from zeromean.record.params import ParamsFile, StageRecord

_COLUMNS = 8
_UNSHOWN = ("rank-error", "counts", "count")


def fitted_lines(stages: Iterable[StageRecord]) -> Iterator[tuple[str, str]]:
    """A line for each of a stage's first columns. The stage's name goes with the first."""
    for stage in stages:
        label = stage.stage.rpartition("/")[2]
        for name, values in islice(stage.fitted.items(), _COLUMNS):
            figures = "  ".join(f"{key} {_figure(value)}" for key, value in values.items() if key not in _UNSHOWN)
            yield label, f"{name}: {figures}"
            label = ""
        if len(stage.fitted) > _COLUMNS:
            yield "", f"and {len(stage.fitted) - _COLUMNS:,} more columns in params.json"


def fitted_table(params: ParamsFile) -> list[tuple[str, str]]:
    """The same under a heading, if anything was fitted."""
    lines = list(fitted_lines(params.stages[1:]))
    return [("stage", "fitted"), *lines] if lines else []


def _figure(value: Any) -> str:
    if isinstance(value, list):
        return f"[{abridged(value, _figure)}]"
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)
