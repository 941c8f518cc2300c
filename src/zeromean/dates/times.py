"""Points in time, and their zones."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells, Flags, Floats

SECOND = 1_000_000
DAY = 86_400 * SECOND
NO_OFFSET = -(2**31)
_NAIVE = pa.timestamp("us")


class Times(NamedTuple):
    """One entry a row. Where a row is not `present`, the other two are arbitrary."""

    #: What a clock on the wall showed, in microseconds since 1970.
    clock: Array
    #: How many seconds that clock was ahead of UTC, or `NO_OFFSET` where the date does not say.
    offset: Array
    present: Flags

    @classmethod
    def of_timestamps(cls, cells: Cells) -> "Times":
        """Converts an Arrow array of timestamps or dates."""
        zone = getattr(cells.type, "tz", None)
        stamps = _microseconds(cells.cast(pa.timestamp("us", zone), safe=False))
        present = arrow.flags(cells.is_valid())
        if zone is None:
            return cls(stamps, np.full(len(cells), NO_OFFSET), present)
        clock = _clock_in(zone, np.where(present, stamps, 0))
        return cls(clock, (clock - stamps) // SECOND, present)

    @property
    def has_offset(self) -> Flags:
        flags: Flags = self.present & (self.offset != NO_OFFSET)
        return flags

    def utc(self) -> Array:
        """Microseconds since 1970 in UTC. A time with no offset is taken to be in UTC."""
        return self.clock - np.where(self.has_offset, self.offset, 0).astype(np.int64) * SECOND

    def clock_in(self, zone: str) -> Array:
        """What a clock in `zone` showed. A time with no offset is taken to be in that zone already."""
        has_offset = self.has_offset
        return np.where(has_offset, _clock_in(zone, self.utc()), self.clock) if has_offset.any() else self.clock

    def seconds(self, zone: str | None = None) -> Floats:
        """Seconds since 1970 in UTC, with NaN for a gap. A time with no offset is in `zone`, or else in UTC."""
        utc = self.utc()
        if zone is not None:
            naive = arrow.from_numpy(np.where(self.present, self.clock, 0)).view(_NAIVE)
            placed = pc.assume_timezone(naive, zone, ambiguous="earliest", nonexistent="latest")
            utc = np.where(self.has_offset, utc, _microseconds(placed))
        return np.where(self.present, utc / SECOND, np.nan)


def _microseconds(stamps: Cells) -> Array:
    return arrow.numbers(stamps.view(pa.int64()))[0]


def _clock_in(zone: str, utc: Array) -> Array:
    return _microseconds(pc.local_timestamp(arrow.from_numpy(utc).view(pa.timestamp("us", zone))))


def zone_of_offset(seconds: int) -> str:
    """Writes an offset from UTC as a time zone.

    >>> zone_of_offset(-12_600)
    '-03:30'
    """
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def check_zone(zone: str) -> None:
    """Raises ValueError unless it is a zone's name or an offset."""
    try:
        _clock_in(zone, np.zeros(1, np.int64))
    except pa.ArrowInvalid:
        raise ValueError(f"there is no zone {zone!r}. Give a name such as Europe/Berlin or UTC, or '+02:00'.") from None
