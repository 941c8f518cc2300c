"""Parses all the texts of one shape at once, as a matrix of bytes. A text's shape is the text with every digit as 0."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells, Flags
from zeromean.dates.formats import FIRST_YEAR, MONTHS, Layout
from zeromean.dates.times import DAY, NO_OFFSET, SECOND, Times

_ZERO = np.uint8(ord("0"))
#: The day on which each month starts, counted from 1970, for the years 0 to 9999.
_MONTH_STARTS = (np.arange(10_000 * 12 + 1) - 1970 * 12).astype("M8[M]").astype("M8[D]").astype(np.int32)


class Group(NamedTuple):
    """The texts that have one shape."""

    shape: bytes
    #: Their row numbers in the column.
    rows: Array
    #: Their bytes, one text a row.
    letters: Array

    def text(self, index: int) -> str:
        return bytes(self.letters[index]).decode()


def groups(cells: Cells) -> Iterator[Group]:
    """The cells that are neither missing nor blank, by shape, in the order of their first rows."""
    rows = np.arange(len(cells))
    if cells.null_count:
        rows, cells = rows[arrow.flags(cells.is_valid())], cells.drop_null()
    if not len(cells):
        return
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, cells.offset * 4)
    letters = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    digits = letters - _ZERO
    shapes = letters - digits * (digits < 10)

    # Usually all texts have one shape, and then nothing needs sorting.
    width = int(offsets[1])
    if width and (np.diff(offsets) == width).all() and np.array_equal(shapes[width:], shapes[:-width]):
        shape = bytes(shapes[:width])
        if shape.strip():
            yield Group(shape, rows, letters.reshape(-1, width))
        return
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(shapes)]
    encoded = pa.Array.from_buffers(pa.binary(), len(cells), buffers).dictionary_encode()
    codes = arrow.numbers(encoded.indices)[0]
    by_shape = np.argsort(codes.astype(np.min_scalar_type(len(encoded.dictionary))), kind="stable")
    ends = np.bincount(codes).cumsum()
    for shape, start, end in zip(encoded.dictionary.to_pylist(), [0, *ends], ends, strict=False):
        if shape.strip():
            members = by_shape[start:end]
            windows = np.lib.stride_tricks.sliding_window_view(letters, len(shape))
            yield Group(shape, rows[members], windows[offsets[members]])


def read_group(group: Group, layout: Layout, first_year: int = FIRST_YEAR) -> Times:
    """Parses the group's texts. One that is not a real day or time, such as 30 February, is not `present`."""
    if "s" in layout:
        seconds = _number(group, layout["s"]).astype(np.int64)
        return Times(seconds * SECOND + _microseconds(group, layout), np.zeros_like(seconds), seconds >= 0)
    days, is_day = _days(group, layout, first_year)
    seconds, is_time = _seconds_of_day(group, layout)
    offset, is_offset = _offset(group, layout)
    clock = days.astype(np.int64) * DAY + seconds.astype(np.int64) * SECOND + _microseconds(group, layout)
    return Times(clock, offset, is_day & is_time & is_offset)


def _number(group: Group, span: slice | None, default: int = 0) -> Array:
    """The integer that each text has at `span`, or `default` if the format has no such field."""
    if span is None:
        return np.full(len(group.rows), default, np.int32)
    total: Array = np.zeros(len(group.rows), np.int32 if span.stop - span.start < 10 else np.int64)
    for position in range(span.start, span.stop):
        total *= 10
        total += group.letters[:, position] - _ZERO
    return total


def _days(group: Group, layout: Layout, first_year: int) -> tuple[Array, Flags]:
    """Days since 1970, and whether each date exists."""
    year = _number(group, layout.get("Y") or layout["y"])
    if "Y" not in layout:
        year = first_year + (year - first_year) % 100
    if "j" in layout:
        day = _number(group, layout["j"])
        start, end = _MONTH_STARTS[year * 12], _MONTH_STARTS[year * 12 + 12]
    else:
        named_month = MONTHS.index(group.shape[layout["b"]][:3].lower()) + 1 if "b" in layout else 1
        month = _number(group, layout.get("m"), named_month)
        day = np.where((month >= 1) & (month <= 12), _number(group, layout.get("d"), 1), 0)
        months = year * 12 + month
        start, end = _MONTH_STARTS.take(months - 1, mode="clip"), _MONTH_STARTS.take(months, mode="clip")
    return start + day - 1, (year > 0) & (day >= 1) & (day <= end - start)


def _seconds_of_day(group: Group, layout: Layout) -> tuple[Array, Flags]:
    hour, minute, second = (_number(group, layout.get(field)) for field in "HMS")
    seconds_of_hour = minute * 60 + second
    if "p" in layout:
        is_hour = hour <= 12
        hour = hour % 12 + (12 if group.shape[layout["p"]].lower() == b"p" else 0)
    else:
        is_hour = (hour < 24) | ((hour == 24) & (seconds_of_hour == 0))  # 24:00 ends the day
    return hour * 3600 + seconds_of_hour, is_hour & (minute < 60) & (second <= 60)


def _microseconds(group: Group, layout: Layout) -> Array | int:
    if "f" not in layout:
        return 0
    span = layout["f"]
    return _number(group, span) * int(10 ** (6 - (span.stop - span.start)))


def _offset(group: Group, layout: Layout) -> tuple[Array, Flags | bool]:
    """Seconds ahead of UTC, and whether each offset is valid."""
    if "z" not in layout:
        return np.full(len(group.rows), NO_OFFSET, np.int32), True
    span = layout["z"]
    zone = group.shape[span]
    if b"0" not in zone:
        return np.zeros(len(group.rows), np.int32), True
    first = span.start + zone.index(b"0")
    hours = _number(group, slice(first, first + 2))
    minutes = _number(group, slice(span.stop - 2, span.stop) if zone.count(b"0") == 4 else None)
    return (hours * 3600 + minutes * 60) * (-1 if b"-" in zone else 1), (hours < 24) & (minutes < 60)
