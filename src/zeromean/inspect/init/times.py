"""Finds a table's dates, and whether its rows are a time series."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array
from zeromean.core.errors import BadValues
from zeromean.dates import read_dates
from zeromean.dates.formats import PLAIN
from zeromean.inspect.init.draft import Division
from zeromean.inspect.init.profile import TIME_PARTS, Profile, names_time
from zeromean.readers.tables.naming import free_name

_DAY = 86_400_000_000
_REASON = "a time series: the latest rows are held out"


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


def divisions(columns: dict[str, Profile], dates: dict[str, Dates], taken: list[str]) -> list[Division]:
    """At most one: by what first runs like the time of a series, or may do so once its dates are settled."""
    for name, found in dates.items():
        if found.is_series:
            format = (found.options or {}).get("format")
            options = {"order": name} | ({"format": format} if isinstance(format, str) else {})
            return [Division(options, _REASON, gappy=_with_gaps(columns, [name]))]
    numbers = {
        name: arrow.numbers(cells.times)[0]
        for name, cells in columns.items()
        if cells.times is not None and not cells.dates
    }
    if weights := _weights_of_parts(numbers):
        name = free_name("time", taken)
        expression = " + ".join(f"{part} * {weight}" if weight > 1 else part for part, weight in weights.items())
        return [Division({"order": name}, _REASON, derive={name: expression}, gappy=_with_gaps(columns, weights))]
    for name, times in numbers.items():
        if names_time(name) and _runs_one_way(times):
            return [Division({"order": name}, _REASON, gappy=_with_gaps(columns, [name]))]
    unsettled = [name for name, found in dates.items() if found.question]
    return [Division({"order": name}, "for a time series", "give its `format` too") for name in unsettled[:1]]


def _with_gaps(columns: dict[str, Profile], names: Iterable[str]) -> list[str]:
    return [name for name in names if columns[name].filled < columns[name].rows]


def _weights_of_parts(numbers: dict[str, Array]) -> dict[str, int]:
    """What makes one number, such as 2024013123, of year, month, day and hour. Empty unless that runs one way."""
    parts: list[str] = []
    for spellings in TIME_PARTS:
        found = [name for name in numbers if name.casefold() in spellings and len(numbers[name])]
        if not found:
            break
        parts.append(found[0])
    while len(parts) > 1:
        weights = {part: 100 ** (len(parts) - 1 - position) for position, part in enumerate(parts)}
        count = min(len(numbers[part]) for part in parts)
        if _runs_one_way(np.sum([numbers[part][:count].astype(float) * weights[part] for part in parts], axis=0)):
            return weights
        parts.pop()  # the rows of a day may be in any order
    return {}


def _runs_one_way(times: Array) -> bool:
    """Most steps do, also where the series of one station follows that of another. Shuffled rows have half."""
    up, down = int((times[1:] > times[:-1]).sum()), int((times[1:] < times[:-1]).sum())
    return len(np.unique(times)) >= 10 and max(up, down) >= 4 * min(up, down)
