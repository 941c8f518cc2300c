"""The table that compares new data with train, which `apply` and `drift` print."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from zeromean.core.errors import listed
from zeromean.core.wording import aligned, counted, one_line
from zeromean.record.comparison import Figures
from zeromean.run.result import Build
from zeromean.system import storage

if TYPE_CHECKING:
    from zeromean.inspect.drift import Drift

_MOST_COLUMNS = 40
_HEADING = ("column", "missing (train)", "unseen", "out of range", "shift", "spread")


def apply_summary(build: Build) -> str:
    lines = _table(build.comparison.columns if build.comparison else {}, {})
    if build.ignored:
        lines.append(f"ignored {len(build.ignored):,} with no data: {listed(build.ignored, 3)}")
    headline = f"Wrote {sum(build.rows.values()):,} rows to {storage.shown(build.path)}"
    return "\n  ".join([headline, *lines, *build.manifest.notes])


def drift_summary(drift: "Drift") -> str:
    columns, rows = counted(len(drift.columns), "column"), counted(drift.rows, "row")
    headline = f"No drift in {columns}" if drift.passed else f"Drift in {len(drift.drifted):,} of {columns}"
    lines = _table(drift.columns, drift.drifted)
    if drift.not_compared:
        lines.append(f"not compared, since no stage reads them: {listed(drift.not_compared)}")
    return "\n  ".join([f"{headline}, over {rows}", *lines])


def _table(columns: Mapping[str, Figures], failed: Mapping[str, Sequence[str]]) -> list[str]:
    """The columns that differ most from train come first. `failed` has each column's figures that drifted."""
    if not columns:
        return []
    names = sorted(columns, key=lambda name: (name not in failed, -_difference(columns[name])))[:_MOST_COLUMNS]
    heading, *rows = aligned([_HEADING, *((one_line(name), *_cells(columns[name])) for name in names)])
    lines = [heading]
    for name, row in zip(names, rows, strict=True):
        lines.append(f"{row}  <- {', '.join(failed[name])}" if name in failed else row)
    if len(columns) > len(names):
        lines.append(f"and {len(columns) - len(names):,} columns that differ less")
    return lines


def _difference(figures: Figures) -> float:
    """A rough total of how far a column is from train, only to sort by."""
    gaps = abs(figures.missing - (figures.missing_in_train or 0))
    spread = 0 if figures.spread is None else min(abs(figures.spread - 1), 1)
    return gaps + (figures.unseen or 0) + (figures.out_of_range or 0) + abs(figures.shift or 0) + spread


def _cells(figures: Figures) -> tuple[str, ...]:
    return (
        f"{_share(figures.missing)} ({_share(figures.missing_in_train)})",
        _share(figures.unseen),
        _share(figures.out_of_range),
        "-" if figures.shift is None else f"{figures.shift:+.2f}",
        "-" if figures.spread is None else "stuck" if figures.spread == 0 else f"{figures.spread:.2f}x",
    )


def _share(value: float | None) -> str:
    if value is None:
        return "-"
    return "<0.01%" if 0 < value < 0.00005 else f"{value:.2%}"
