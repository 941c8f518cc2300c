"""Tells a header from the titles above it and from the data below it."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError, listed
from zeromean.readers.tables.numbers import MARKERS, is_number

UNNAMED = "unnamed-"
_YEARS = range(1800, 2201)


class BadLine(ZeromeanError):
    """A fault in a file whose name the caller knows."""

    def __init__(self, line: int | None, fact: str, remedy: str) -> None:
        super().__init__(fact, remedy)
        self.line = line

    def at(self, file: str) -> ZeromeanError:
        place = f"{file}:{self.line}" if self.line else file
        return ZeromeanError(self.fact, self.remedy, place=place, cure=self.cure)


class Row(NamedTuple):
    #: Stripped, and with no empty ones at the end.
    cells: list[str]
    width: int
    line: int
    #: The count of lines up to its end.
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_number(self) -> bool:
        return any(map(is_number, self.cells))


def usual_width(rows: list[Row]) -> int:
    counts = Counter(row.width for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def find(rows: list[Row]) -> int:
    """The header's place. Above it lie titles and notes, which fill few cells, or stand apart."""
    width = usual_width(rows)
    most = max(len(row.cells) for row in rows if row.width == width)
    for at, (row, following) in enumerate(pairwise(rows[:50])):
        stands_apart = following.line > row.end + 1 and heads_numbers(following, rows[at + 2 :])
        is_wide = len(row.cells) >= most and (row.filled > 1 or most == 1 or not row.cells[0])
        above_data = row.filled > 1 and following.has_number and len(following.cells) >= most
        if not stands_apart and (is_wide or above_data):
            return at
        if row.filled > 1 and following.has_number and all(map(is_number, row.cells)):
            return 0  # data is never a title
    ends_in_header = len(rows) <= 50 and len(rows[0].cells) < len(rows[-1].cells) and not rows[-1].has_number
    return len(rows) - 1 if ends_in_header else 0


def first_data(rows: list[Row], width: int) -> int:
    """Where a file with no header starts, below any titles."""
    titles = [width > 1 and row.width != width and row.filled == 1 and not row.has_number for row in rows]
    return 0 if all(titles) else titles.index(False)


def heads_numbers(row: Row, below: list[Row]) -> bool:
    """Whether a row of words stands above numbers."""
    if row.has_number:
        return False
    above = [row.cells[at] for at in _numeric_columns(below) if at < len(row.cells)]
    return bool(above) and not any(cell.lower() in MARKERS for cell in above)


def names(header: Row, below: list[Row]) -> tuple[str, ...]:
    width = min(header.width, max(len(row.cells) for row in (header, *below)))
    if _reads_as_data(header, below):
        example = ", ".join(f"c{at + 1}" for at in range(min(width, 30))) + ", ..." * (width > 30)
        raise BadLine(
            header.line,
            f"reads as data, not as a header: {listed(header.cells, 4)}.",
            f"Name its {width} columns in load, as in `names: [{example}]`. If it is the header, give its own cells.",
        ).cured_by({"names": [f"c{at + 1}" for at in range(width)]})
    cells = [*header.cells, *[""] * (width - len(header.cells))]
    found = tuple(cell or f"{UNNAMED}{at}" for at, cell in enumerate(cells, 1))
    if repeated := twice(found):
        remedy = f"Rename one, or give all `names` with `skip-rows: {header.end}`."
        raise BadLine(header.line, f"the header has {listed(repeated)} twice.", remedy)
    return found


def twice(names: tuple[str, ...]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _numeric_columns(rows: list[Row]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in rows[:20]:
        for at, cell in enumerate(row.cells[:200]):
            votes[at] += 1 if is_number(cell) else 0 if cell.lower() in MARKERS else -1
    return {at for at, vote in votes.items() if vote > 0}


def _reads_as_data(header: Row, below: list[Row]) -> bool:
    """Whether numbers stand above most columns of numbers, and are not the kind that names columns."""
    cells = dict(enumerate(header.cells))
    # A gap is no sign either way.
    numeric = {at for at in _numeric_columns(below) if cells.get(at, "").lower() not in MARKERS}
    above = {at: cell for at, cell in cells.items() if is_number(cell) and (at in numeric or not below)}
    if len(above) * 2 <= len(numeric):
        return False
    words = {at: cell for at, cell in cells.items() if cell and at not in above}
    if any(
        row.cells[at] == word
        for row in below
        for at, word in words.items()
        if at < len(row.cells) and row.cells != header.cells
    ):
        return True
    if all(cell.isdecimal() and len(cell) < 20 for cell in above.values()):
        return not _is_series({at: int(cell) for at, cell in above.items()}, below)
    return not _is_axis(list(above.values()))


def _is_series(numbers: dict[int, int], below: list[Row]) -> bool:
    """Whether whole numbers, by their places, run like 1, 2, 3 or like years."""
    values = list(numbers.values())
    if len(values) == 1:
        [at] = numbers
        under = [row.cells[at] for row in below if at < len(row.cells)]
        return values[0] in _YEARS and not any(
            len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS for cell in under
        )
    steps = {after - before for before, after in pairwise(values)}
    side_by_side = max(numbers) - min(numbers) == len(numbers) - 1
    regular = max(steps) == 1 or (len(steps) == 1 and len(values) > 2) or (values[0] in _YEARS and values[-1] in _YEARS)
    return min(steps) > 0 and side_by_side and regular


def _is_axis(cells: list[str]) -> bool:
    """Many rising numbers name the columns of a spectrum."""
    with suppress(ValueError):
        return len(cells) >= 50 and all(float(before) < float(after) for before, after in pairwise(cells))
    return False
