"""Tells a column's formats and zone from all of its dates, and never guesses between day and month."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import NamedTuple, Self

import numpy as np

from zeromean.core.batch import Cells, Flags
from zeromean.core.errors import BadValues
from zeromean.dates.formats import FIRST_YEAR, KNOWN, layout
from zeromean.dates.reading import NO_DATE, as_text, is_typed, read_dates
from zeromean.dates.shapes import Group, groups, read_group
from zeromean.dates.times import NO_OFFSET, Times, zone_of_offset

_YEAR_2040 = np.datetime64("2040", "us").astype(np.int64)


class _Contest(NamedTuple):
    """Between the formats that match the same texts, such as day first and month first."""

    example: str
    #: For each format that is out, the first text that is no date in it.
    refuted: dict[str, str]


@dataclass(frozen=True)
class DateEvidence:
    """A summary of how a column's dates are written.

    >>> from zeromean.core.arrow import strings
    >>> DateEvidence.of(strings(["1/2/2024"])).merge(DateEvidence.of(strings(["1/13/2024 9:30"]))).formats()
    ['%m/%d/%Y']
    """

    contests: dict[tuple[str, ...], _Contest] = field(default_factory=dict)
    #: None stands for times that name no zone.
    zones: frozenset[str | None] = frozenset()
    #: The formats in which a year of two digits comes out as 2040 or later, and so may well be of the last century.
    far_ahead: frozenset[str] = frozenset()

    @classmethod
    def of(cls, cells: Cells, formats: Sequence[str] = (), valid: Flags | None = None) -> Self:
        """With `formats`, the formats are not in question. Raises BadValues for a cell that is no date."""
        if is_typed(cells):
            return cls(zones=frozenset([getattr(cells.type, "tz", None)]))
        if formats:
            times = read_dates(cells, formats, valid)
            far_ahead = frozenset(format for format in formats if _is_far_ahead(format, times))
            return cls(zones=_zones(times), far_ahead=far_ahead)
        return reduce(cls.merge, map(cls._of_group, groups(as_text(cells, valid))), cls())

    @classmethod
    def _of_group(cls, group: Group) -> Self:
        candidates = _candidates(group.shape)
        if not candidates:
            raise BadValues(0, f"holds {group.text(0)[:60]!r}, which is in no known format.", _remedy(group.shape))
        refuted, zones, far_ahead = {}, frozenset[str | None](), set()
        for format in candidates:
            times = read_group(group, layout(format, group.shape) or {})
            zones |= _zones(times)
            if _is_far_ahead(format, times):
                far_ahead.add(format)
            if not times.present.all():
                refuted[format] = group.text(int(times.present.argmin()))
        # Whether 1/2/24 could have its year first depends on its padding, but it belongs with 01/02/24.
        rivals = _candidates(_padded(group.shape))
        refuted |= {format: group.text(0) for format in rivals if format not in candidates}
        return cls({rivals or candidates: _Contest(group.text(0), refuted)}, zones, frozenset(far_ahead))

    def merge(self, other: Self) -> Self:
        contests = dict(self.contests)
        for rivals, later in other.contests.items():
            earlier = contests.get(rivals, later)
            contests[rivals] = _Contest(earlier.example, later.refuted | earlier.refuted)
        return type(self)(contests, self.zones | other.zones, self.far_ahead | other.far_ahead)

    def formats(self) -> list[str]:
        """One for each way in which dates are written. Raises BadValues where the dates do not settle it."""
        return sorted({_winner(rivals, contest) for rivals, contest in self.contests.items()})

    def first_year(self, formats: Sequence[str]) -> int:
        """Of the hundred that a year of two digits can be. Raises BadValues if the dates cast doubt on the usual."""
        if not self.far_ahead.isdisjoint(formats):
            remedy = "Set `first-year`: with `first-year: 1930`, they run from 1930 to 2029."
            raise BadValues(0, "has years of two digits from 40 to 68, which could be of either century.", remedy)
        return FIRST_YEAR

    def zone(self) -> str | None:
        """The one zone of all the dates, or None if they name none. Raises BadValues if they differ."""
        if len(self.zones) > 1:
            named = " and ".join(sorted(zone or "none" for zone in self.zones)[:3])
            remedy = "Set `zone: local` for the times as written, or convert them, as with `zone: Europe/Berlin`."
            raise BadValues(0, f"has times in several zones, such as {named}.", remedy)
        return next(iter(self.zones), None)


@lru_cache(4096)
def _candidates(shape: bytes) -> tuple[str, ...]:
    return tuple(format for format in KNOWN if layout(format, shape) is not None)


def _remedy(shape: bytes) -> str:
    if shape.partition(b".")[0] == b"00000":
        return "If it is a spreadsheet's day number, `derive` it as round((x - 25569) * 86400), and set `format: '%s'`."
    return f"Give its `format`, as for strftime, or '%s' for seconds since 1970. If it is no date, {NO_DATE.lower()}"


def _padded(shape: bytes) -> bytes:
    return b"0" + shape if shape[:2] in (b"0/", b"0-", b"0.") else shape


def _is_far_ahead(format: str, times: Times) -> bool:
    return "%y" in format and bool((times.clock[times.present] >= _YEAR_2040).any())


def _zones(times: Times) -> frozenset[str | None]:
    offsets = times.offset[times.present]
    distinct = offsets[:1] if (offsets == offsets[:1]).all() else np.unique(offsets)
    return frozenset(None if offset == NO_OFFSET else zone_of_offset(offset) for offset in distinct.tolist())


def _winner(rivals: tuple[str, ...], contest: _Contest) -> str:
    standing = [format for format in rivals if format not in contest.refuted]
    if len(standing) == 1:
        return standing[0]
    if standing:
        choices = " or ".join(f"`format: '{format}'`" for format in standing)
        fact = f"has dates such as {contest.example!r}, and none tells the order of day, month and year."
        raise BadValues(0, fact, f"Only `format` can: add {choices}.")
    failures = ", and ".join(f"{contest.refuted[format]!r} is no real date as {format}" for format in rivals)
    raise BadValues(0, f"fits no one format: {failures}.", NO_DATE)
