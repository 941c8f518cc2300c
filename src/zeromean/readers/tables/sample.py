"""A few lines of a CSV cut into cells, and what kinds of cell they hold. Detection looks at nothing else."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from zeromean.core.errors import ZeromeanError
from zeromean.readers.tables.numbers import MARKERS, is_number

Kind: TypeAlias = Literal["number", "time", "word", "gap"]

#: `#,name` and `#ff0000` are no comments. `sep=;` is a hint for Excel.
COMMENT = re.compile(r"[#%](?:[#% ]|\s*$)|//|sep=.\s*$")
_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$|\d\d?:\d\d")
_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS, _VOTERS = 200, 20_000, 200, 30


class BadLine(ZeromeanError):
    """A fault in a file whose name the caller knows."""

    def __init__(self, line: int | None, fact: str, remedy: str) -> None:
        super().__init__(fact, remedy)
        self.line = line

    def at(self, file: str) -> ZeromeanError:
        place = f"{file}:{self.line}" if self.line else file
        return ZeromeanError(self.fact, self.remedy, place=place, cure=self.cure)


def choices(readings: dict[str, str]) -> str:
    """A remedy with a line for each reading: the option of load that selects it, and what it gives."""
    return "\n  ".join(f"With `{option}` in load, {outcome}." for option, outcome in readings.items())


class Row(NamedTuple):
    #: Stripped, and with no empty ones at the end.
    cells: list[str]
    #: The count of cells, with the empty ones at the end.
    width: int
    #: Its first and last line, from 1.
    line: int
    end: int
    text: str

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def fits(self, columns: int) -> bool:
        return len(self.cells) <= columns <= self.width

    def follows(self, other: "Row") -> bool:
        """Whether no empty line lies between."""
        return self.line == other.end + 1

    @property
    def has_number(self) -> bool:
        return any(map(is_number, self.cells))


def split(text: str, delimiter: str, first_line: int = 1) -> list[Row]:
    """The first rows that are not empty. Python's csv module has a limit on cells, which is set for the process.

    >>> [row.cells for row in split('a, "b,""c",\\n\\n1,2', ",")]
    [['a', 'b,"c'], ['1', '2']]
    """
    marks = " \t" if delimiter == " " else re.escape(delimiter)
    padding = " " if delimiter == "\t" else " \t"
    cell_pattern = rf'[{padding}]*+(?:"((?:[^"]++|"")*+)"?)?([^{marks}\n]*)([{marks}]|\n|\Z)'
    rows, cells, start, line, total = list[Row](), [], 0, first_line, 0
    for match in re.finditer(cell_pattern, text):
        quoted, plain, stop = match.groups("")
        cells.append((quoted.replace('""', '"') + plain).strip())
        if stop not in ("\n", ""):
            continue
        width, raw = len(cells), text[start : match.start(3)]
        while cells and not cells[-1]:
            cells.pop()
        end = line + raw.count("\n")
        if cells:
            rows.append(Row(cells, len(cells) if delimiter == " " else width, line, end, raw.rstrip("\r")))
        cells, start, line, total = [], match.end(), end + 1, total + width
        if len(rows) > _MOST_ROWS or (total > _MOST_CELLS and len(rows) > 20):
            break
    return rows


def kind_of(cell: str) -> Kind:
    return _kind_of_start(cell[:64])


@lru_cache(4096)
def _kind_of_start(cell: str) -> Kind:
    if is_number(cell):
        return "number"
    if _TIME.match(cell):
        return "time"
    return "word" if cell.lower() not in MARKERS and any(map(str.isalnum, cell)) else "gap"


def column_kinds(rows: Sequence[Row]) -> dict[int, Kind]:
    """The columns in which numbers, or times, are at least as common as words."""
    voters = rows[:: len(rows) // _VOTERS + 1]
    votes = Counter((column, kind_of(cell)) for row in voters for column, cell in enumerate(row.cells[:_MOST_COLUMNS]))
    return {
        column: kind
        for (column, kind), count in reversed(votes.most_common())
        if kind in ("number", "time") and count >= votes[column, "word"]
    }
