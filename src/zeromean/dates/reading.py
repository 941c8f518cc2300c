"""Parses a column of dates whose formats are given or unambiguous."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Cells, Flags
from zeromean.core.errors import BadValues, listed
from zeromean.dates.formats import FIRST_YEAR, PLAIN, layout
from zeromean.dates.shapes import Group, groups, read_group
from zeromean.dates.times import NO_OFFSET, Times

BAD_DATE_REMEDY = "Correct it, or list it under `missing` in load."


def is_typed(cells: Cells) -> bool:
    """Whether the cells are dates already, as in Parquet."""
    return isinstance(cells, pa.Array) and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def as_text(cells: Cells, valid: Flags | None = None) -> Cells:
    """The cells as text. Whole floats such as 20240131.0 become integers first, so that they get no exponent."""
    if isinstance(cells, pa.Array) and pa.types.is_floating(cells.type):
        cells, valid = arrow.numbers(cells)
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        present = ~np.isnan(cells) if valid is None else valid & ~np.isnan(cells)
        numbers = np.where(present, cells, 0)
        if (np.abs(numbers) < 2**53).all() and (numbers == np.floor(numbers)).all():
            cells, valid = numbers.astype(np.int64), present
    return arrow.text(cells, valid)


def read_dates(
    cells: Cells, formats: Sequence[str] = (), valid: Flags | None = None, first_year: int | None = None
) -> Times:
    """The times in a column of text, numbers or timestamps.

    Args:
        cells: The column. A blank cell is missing.
        formats: As for strftime. Text that matches none may still be in a form that has only one reading, such as
            ISO 8601 or `3 Feb 2024`.
        valid: False where a cell of a NumPy array is missing.
        first_year: The earliest year that two digits can stand for. None means 1969, as in POSIX.

    Raises:
        BadValues: For a cell that is not a date.

    >>> read_dates(arrow.strings(["2/1/1970 00:01", "1970-01-01T02:00+01:00"]), ["%d/%m/%Y"]).seconds()
    array([86460.,  3600.])
    """
    if is_typed(cells):
        return Times.of_timestamps(cells)
    count = len(cells)
    times = Times(np.zeros(count, np.int64), np.full(count, NO_OFFSET, np.int32), np.zeros(count, bool))
    for group in groups(as_text(cells, valid)):
        found = _read(group, formats, first_year or FIRST_YEAR)
        if len(group.rows) == count:
            return found
        for whole, part in zip(times, found, strict=True):
            whole[group.rows] = part
    return times


def _read(group: Group, formats: Sequence[str], first_year: int) -> Times:
    for format in (*formats, *PLAIN):
        fields = layout(format, group.shape)
        if fields is None:
            continue
        times = read_group(group, fields, first_year)
        if not times.present.all():
            text = group.text(int(times.present.argmin()))
            raise BadValues(0, f"holds {text!r}, which is not a real date in the format {format!r}.", BAD_DATE_REMEDY)
        return times
    text = group.text(0)[:60]
    if formats:
        raise BadValues(0, f"holds {text!r}, which is not in the format {listed(formats)}.", BAD_DATE_REMEDY)
    raise BadValues(0, f"holds {text!r}, which is not a date with only one reading.", "Give its format.")
