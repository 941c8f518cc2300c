"""Infers a column's formats and time zone from all of its dates. It never guesses between day and month."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import NamedTuple, Self

import numpy as np

from zeromean.core.batch import Cells, Flags
from zeromean.core.errors import BadValues
from zeromean.dates.formats import FIRST_YEAR, KNOWN, layout
from zeromean.dates.reading import BAD_DATE_REMEDY, as_text, is_typed, read_dates
from zeromean.dates.shapes import Group, groups, read_group
from zeromean.dates.times import NO_OFFSET, Times, zone_of_offset

_YEAR_2040 = np.datetime64("2040", "us").astype(np.int64)


class _Candidates(NamedTuple):
    """What is known of the formats that match the same texts, such as day first and month first."""

    example: str
    #: For each format that is ruled out, the first text that is not a valid date in it.
    ruled_out: dict[str, str]


@dataclass(frozen=True)
class DateEvidence:
    """A summary of how a column's dates are written.

    >>> from zeromean.core.arrow import strings
    >>> DateEvidence.of(strings(["1/2/2024"])).merge(DateEvidence.of(strings(["1/13/2024 9:30"]))).formats()
    ['%m/%d/%Y']
    """

    #: Keyed by the formats that match the same texts.
    candidates: dict[tuple[str, ...], _Candidates] = field(default_factory=dict)
    #: None stands for times that name no zone.
    zones: frozenset[str | None] = frozenset()
    #: The formats in which a year of two digits comes out as 2040 or later, and so may well be of the last century.
    unclear_century: frozenset[str] = frozenset()

    @classmethod
    def of(cls, cells: Cells, formats: Sequence[str] = (), valid: Flags | None = None) -> Self:
        """Summarizes the cells. Given `formats`, it infers none. Raises BadValues for a cell that is not a date."""
        if is_typed(cells):
            return cls(zones=frozenset([getattr(cells.type, "tz", None)]))
        if formats:
            times = read_dates(cells, formats, valid)
            unclear_century = frozenset(format for format in formats if _has_unclear_century(format, times))
            return cls(zones=_zones(times), unclear_century=unclear_century)
        return reduce(cls.merge, map(cls._of_group, groups(as_text(cells, valid))), cls())

    @classmethod
    def _of_group(cls, group: Group) -> Self:
        matching = _formats_matching(group.shape)
        if not matching:
            raise BadValues(0, f"holds {group.text(0)[:60]!r}, which is in no known format.", _remedy(group.shape))
        ruled_out, zones, unclear_century = {}, frozenset[str | None](), set()
        for format in matching:
            times = read_group(group, layout(format, group.shape) or {})
            zones |= _zones(times)
            if _has_unclear_century(format, times):
                unclear_century.add(format)
            if not times.present.all():
                ruled_out[format] = group.text(int(times.present.argmin()))
        # 1/2/24 and 01/02/24 must get the same format, though only the second could have its year first.
        rivals = _formats_matching(_padded(group.shape))
        ruled_out |= {format: group.text(0) for format in rivals if format not in matching}
        return cls({rivals or matching: _Candidates(group.text(0), ruled_out)}, zones, frozenset(unclear_century))

    def merge(self, other: Self) -> Self:
        candidates = dict(self.candidates)
        for rivals, later in other.candidates.items():
            earlier = candidates.get(rivals, later)
            candidates[rivals] = _Candidates(earlier.example, later.ruled_out | earlier.ruled_out)
        return type(self)(candidates, self.zones | other.zones, self.unclear_century | other.unclear_century)

    def formats(self) -> list[str]:
        """One format for each way in which the dates are written. Raises BadValues if they are ambiguous."""
        return sorted({_only_format(rivals, known) for rivals, known in self.candidates.items()})

    def first_year(self, formats: Sequence[str]) -> int:
        """The earliest year that two digits can stand for. Raises BadValues if their century is unclear."""
        if not self.unclear_century.isdisjoint(formats):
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
def _formats_matching(shape: bytes) -> tuple[str, ...]:
    return tuple(format for format in KNOWN if layout(format, shape) is not None)


def _remedy(shape: bytes) -> str:
    if shape.partition(b".")[0] == b"00000":
        return "If it is a spreadsheet's day number, `derive` it as round((x - 25569) * 86400), and set `format: '%s'`."
    give_format = "Give its `format`, as for strftime, or '%s' for seconds since 1970."
    return f"{give_format} If it is not a date, {BAD_DATE_REMEDY.lower()}"


def _padded(shape: bytes) -> bytes:
    return b"0" + shape if shape[:2] in (b"0/", b"0-", b"0.") else shape


def _has_unclear_century(format: str, times: Times) -> bool:
    return "%y" in format and reaches_2040(times)


def reaches_2040(times: Times) -> bool:
    return bool((times.clock[times.present] >= _YEAR_2040).any())


def _zones(times: Times) -> frozenset[str | None]:
    offsets = times.offset[times.present]
    distinct = offsets[:1] if (offsets == offsets[:1]).all() else np.unique(offsets)
    return frozenset(None if offset == NO_OFFSET else zone_of_offset(offset) for offset in distinct.tolist())


def _only_format(rivals: tuple[str, ...], known: _Candidates) -> str:
    """The one format that is not ruled out. Raises BadValues if there are several, or none."""
    remaining = [format for format in rivals if format not in known.ruled_out]
    if len(remaining) == 1:
        return remaining[0]
    if remaining:
        choices = " or ".join(f"`format: '{format}'`" for format in remaining)
        fact = f"has dates such as {known.example!r}, and none shows the order of day, month and year."
        raise BadValues(0, fact, f"Give the order with the option `format`: add {choices}.")
    failures = ", and ".join(f"{known.ruled_out[format]!r} is not a real date as {format}" for format in rivals)
    raise BadValues(0, f"fits no one format: {failures}.", BAD_DATE_REMEDY)
