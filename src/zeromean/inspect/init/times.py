"""Finds a table's dates, and whether its rows are a time series."""

from typing import Any, NamedTuple

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array
from zeromean.core.errors import BadValues
from zeromean.dates import read_dates
from zeromean.dates.formats import PLAIN
from zeromean.inspect.init.draft import ByTime
from zeromean.inspect.init.profile import Profile

_DAY = 86_400_000_000


class Dates(NamedTuple):
    #: For the stage `dates`. None if the dates do not settle how they are read.
    options: dict[str, Any] | None
    #: Why not, and what to write.
    question: str = ""
    is_series: bool = False


def dates_in(profile: Profile) -> Dates | None:
    if not profile.dates or profile.times is None or not profile.filled:
        return None
    try:
        formats = profile.dates.formats()
        profile.dates.zone()
        profile.dates.first_year(formats)
    except BadValues as error:
        return Dates(None, f"{error.fact} {error.remedy}")
    clock = read_dates(profile.times, formats).clock
    days = clock.astype("datetime64[us]").astype("datetime64[D]")
    parts = ["year", "month"]
    if (days != days.astype("datetime64[M]")).any():
        parts += ["day", "weekday"]
    if (clock % _DAY).any():
        parts.append("hour")
    # Train alone might not tell day from month.
    stated = {} if set(formats) <= set(PLAIN) else {"format": formats[0] if len(formats) == 1 else formats}
    return Dates({"parts": parts, **stated}, is_series=_runs_one_way(clock))


def split_by_time(columns: dict[str, Profile], dates: dict[str, Dates]) -> ByTime | None:
    """By the first column that runs like the time of a series, or that may do so once its dates are settled."""
    series = [name for name, found in dates.items() if found.is_series]
    series += [name for name, profile in columns.items() if _counts_time(profile)]
    if not series:
        unsettled = (name for name, found in dates.items() if found.question)
        return next((ByTime({"order": name}, "for a time series; give its `format` too") for name in unsettled), None)
    name = series[0]
    format = (dates[name].options or {}).get("format") if name in dates else None
    options = {"order": name} | ({"format": format} if isinstance(format, str) else {})
    if columns[name].filled < columns[name].rows:
        return ByTime(options, "a time series: first `filter` out the rows that have no time")
    return ByTime(options)


def _counts_time(profile: Profile) -> bool:
    """Whether a column of numbers is named like `year`, and runs like the time of a series."""
    return profile.times is not None and not profile.dates and _runs_one_way(arrow.numbers(profile.times)[0])


def _runs_one_way(times: Array) -> bool:
    """Most steps do, also where the series of one station follows that of another. Shuffled rows have half."""
    up, down = int((times[1:] > times[:-1]).sum()), int((times[1:] < times[:-1]).sum())
    return len(np.unique(times)) >= 10 and max(up, down) >= 4 * min(up, down)
