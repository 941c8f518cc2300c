"""The parts of a date, such as its weekday."""

from functools import cache, cached_property

import numpy as np

from zeromean.core.batch import Array, Floats
from zeromean.dates.times import DAY, SECOND

#: The length of each part's cycle. Where it varies, the longest, so that no two values get the same angle.
PERIODS = {
    "quarter": 4,
    "month": 12,
    "week": 53,
    "day": 31,
    "weekday": 7,
    "yearday": 366,
    "hour": 24,
    "minute": 60,
    "second": 60,
}
_SECONDS_IN = {"hour": 3600, "minute": 60, "second": 1}


class Calendar:
    """Takes clock readings apart, in the Gregorian calendar. `clock` is in microseconds since 1970.

    >>> Calendar(np.array([0])).part("weekday")  # a Thursday
    array([3])
    """

    def __init__(self, clock: Array) -> None:
        self._clock = clock
        self._days = clock // DAY

    @cached_property
    def _seconds(self) -> Array:
        seconds: Array = ((self._clock - self._days * DAY) // SECOND).astype(np.int32)
        return seconds

    def part(self, name: str) -> Array:
        """`year`, or one of `PERIODS`."""
        if name in _SECONDS_IN:
            return np.asarray(self._seconds // _SECONDS_IN[name] % PERIODS[name])
        # Many rows share few days, so the part is computed once for each day and then looked up.
        first, last = (int(self._days.min()), int(self._days.max())) if len(self._days) else (0, 0)
        if last - first < len(self._days):
            return np.asarray(_part_of_day(name, np.arange(first, last + 1))[self._days - first])
        return _part_of_day(name, self._days)


def _part_of_day(name: str, days: Array) -> Array:
    dates = days.astype("M8[D]")
    if name == "weekday":
        part = (days + 3) % 7
    elif name == "week":  # ISO 8601: a week belongs to the year of its Thursday
        thursdays = days - _part_of_day("weekday", days) + 3
        part = (_part_of_day("yearday", thursdays) + 6) // 7
    elif name in ("day", "yearday"):
        part = days - dates.astype("M8[M]" if name == "day" else "M8[Y]").astype("M8[D]").astype(np.int64) + 1
    else:
        years, months = np.divmod(dates.astype("M8[M]").astype(np.int64), 12)
        part = {"year": years + 1970, "quarter": months // 3 + 1, "month": months + 1}[name]
    return np.asarray(part)


@cache
def circle(name: str) -> tuple[Floats, Floats]:
    """The sine and the cosine for each value of a cyclic part."""
    angles = 2 * np.pi * np.arange(PERIODS[name] + 1) / PERIODS[name]
    # Rounded, or noon would have a sine of 1e-16, which `normalize` could scale up as if it were data.
    return np.sin(angles).round(15) + 0.0, np.cos(angles).round(15) + 0.0
