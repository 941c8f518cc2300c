"""`split` by `order`: finds the value at which each split starts, exactly and in flat memory.

Each run's dates are read once, and kept as numbers in a work file. A quantile sketch then brackets each start, and
only the few values within the brackets are counted.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array, Floats
from zeromean.core.errors import BadValues, ZeromeanError, listed
from zeromean.core.source import Engine
from zeromean.dates import DateEvidence, Times, read_dates
from zeromean.dates.inference import reaches_2040
from zeromean.dates.times import SECOND
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider, Marker
from zeromean.summaries import Quantiles
from zeromean.system import storage


class _Task(NamedTuple):
    divider: Divider
    rows: Rows
    #: Where its values go.
    location: str
    formats: Sequence[str]


class _Summary(NamedTuple):
    #: Only if the splits are given as shares.
    quantiles: Quantiles | None = None
    #: Only if the dates' format is ambiguous, until all of them have been seen.
    evidence: DateEvidence | None = None


def divide(engine: Engine, divider: Divider, runs: list[Rows], scratch: str) -> tuple[list[str], list[Marker]]:
    """The names of the splits, earliest first, and a marker for each run."""
    split, locations = divider.split, [f"{scratch}/order-{number}" for number in range(len(runs))]
    formats = [split.format] if split.format else []
    tasks = [_Task(divider, rows, location, formats) for rows, location in zip(runs, locations, strict=True)]
    found = reduce(_merged, engine.map("order", _store_values, tasks))
    if found.evidence:
        with _blamed(divider):
            formats = found.evidence.formats()
        found = reduce(_merged, engine.map("order", _store_values, [task._replace(formats=formats) for task in tasks]))
    if found.quantiles:
        shares = np.array([split.shares[name] for name in split.names])
        ends = shares.cumsum()[:-1] / shares.sum()
        names, starts = split.names, _starts_of_shares(engine, locations, found.quantiles, ends, chunks.count(runs))
    else:
        names, starts = _given_starts(divider, formats)
    return names, [partial(_marks, location, starts) for location in locations]


def _merged(first: _Summary, second: _Summary) -> _Summary:
    if first.evidence or second.evidence:
        return _Summary(evidence=(first.evidence or DateEvidence()).merge(second.evidence or DateEvidence()))
    return _Summary(first.quantiles and second.quantiles and first.quantiles.merge(second.quantiles))


@contextmanager
def _blamed(divider: Divider) -> Iterator[None]:
    try:
        yield
    except BadValues as error:
        raise ZeromeanError(f"column {divider.split.order!r} {error.fact}", error.remedy, place=divider.place) from None


def _holds_dates(divider: Divider) -> bool:
    """Numbers such as 20240131 are dates if `from` or `format` says so."""
    starts_at_dates = any(isinstance(start, str) for start in (divider.split.from_ or {}).values())
    return divider.key_column.column.kind != "number" or starts_at_dates or divider.split.format is not None


def _store_values(task: _Task) -> _Summary:
    divider = task.divider
    if not _holds_dates(divider):
        values = divider.key_column.numbers(task.rows)
    else:
        cells = divider.key_column.read(task.rows)
        with _blamed(divider):
            try:
                times = read_dates(cells, task.formats, first_year=divider.split.first_year)
            except BadValues:
                if task.formats:
                    raise
                return _Summary(evidence=DateEvidence.of(cells))
            if divider.split.first_year is None and reaches_2040(times):  # so 1965 might sort after 1970
                evidence = DateEvidence.of(cells, task.formats)
                evidence.first_year(task.formats or evidence.formats())  # raises if the years have two digits
        values = _seconds(times, _is_local_time(divider, task.formats))
    if not np.isfinite(values).all():
        raise divider.gap_error()
    storage.write(task.location, values.tobytes())
    return _Summary(Quantiles.of(values[:, None]) if divider.split.shares else None)


def _stored_values(location: str) -> Floats:
    return np.frombuffer(storage.read(location), np.float64)


def _marks(location: str, starts: Floats, rows: Rows) -> Array:
    return np.searchsorted(starts, _stored_values(location), "right")


def _seconds(times: Times, is_local_time: bool) -> Floats:
    return np.where(times.present, times.clock / SECOND, np.nan) if is_local_time else times.seconds()


def _is_local_time(divider: Divider, formats: Sequence[str]) -> bool:
    """A start with no time zone is compared with each row's local time."""
    return bool(divider.split.from_) and not _start_times(divider, formats).has_offset.any()


def _start_times(divider: Divider, formats: Sequence[str]) -> Times:
    starts = [str(start) for start in (divider.split.from_ or {}).values()]
    try:
        times = read_dates(arrow.strings(starts), formats, first_year=divider.split.first_year)
        if times.present.all():
            return times
    except BadValues:
        pass
    fact = f"`from` has {listed(starts)}, but takes dates, since {divider.split.order!r} holds dates."
    raise ZeromeanError(fact, "Write each as in 2024-06-01, or 2024-06-01 12:00.", place=divider.place)


def _given_starts(divider: Divider, formats: Sequence[str]) -> tuple[list[str], Floats]:
    given = divider.split.from_ or {}
    if _holds_dates(divider):
        starts = _seconds(_start_times(divider, formats), _is_local_time(divider, formats))
    else:
        starts = np.array(list(given.values()), np.float64)
    if len(np.unique(starts[np.isfinite(starts)])) < len(starts):
        raise ZeromeanError("`from` needs a different start for each split.", place=divider.place)
    later = [name for _, name in sorted(zip(starts.tolist(), given, strict=True))]
    return ["train", *later], np.sort(starts)


class _Bracket(NamedTuple):
    """How many values lie below it, and the distinct values within it with their counts."""

    below: int
    values: Floats
    counts: Array


def _brackets(lows: Floats, highs: Floats, location: str) -> list[_Bracket]:
    values = _stored_values(location)
    return [
        _Bracket(int((values < low).sum()), *np.unique(values[(low <= values) & (values <= high)], return_counts=True))
        for low, high in zip(lows, highs, strict=True)
    ]


def _starts_of_shares(engine: Engine, locations: list[str], quantiles: Quantiles, ends: Floats, rows: int) -> Floats:
    """`ends` is the share of the rows that lie before each start."""
    margin = quantiles.rank_error[0] + 3 / rows
    lows, highs = (quantiles.at((ends + shift).clip(0, 1).tolist())[:, 0] for shift in (-margin, margin))
    by_run = list(engine.map("order", partial(_brackets, lows, highs), locations))
    by_start = zip(*by_run, strict=True)
    return np.sort([_start(parts, end * rows, rows) for parts, end in zip(by_start, ends, strict=True)])


def _start(parts: Sequence[_Bracket], wanted: float, rows: int) -> float:
    """The value with the count of rows before it that is nearest to `wanted`. Equal values stay on one side."""
    values, inverse = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
    counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]))
    candidates = np.append(values, np.nextafter(values[-1], np.inf))
    before = sum(part.below for part in parts) + np.append(0, counts.cumsum())
    leaves_none = (before == 0) | (before == rows)
    return float(candidates[(abs(before - wanted) + leaves_none * rows).argmin()])
