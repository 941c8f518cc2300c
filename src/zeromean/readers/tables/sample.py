"""The first lines of a CSV, cut into cells at one delimiter, and the kinds of cell that they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from zeromean.core.errors import ZeromeanError
from zeromean.readers.tables.numbers import MARKERS, WITH_UNIT, is_number

Kind: TypeAlias = Literal["number", "amount", "time", "word", "gap"]

#: `#,name` and `#ff0000` are not comments. `sep=;` is a hint for Excel.
COMMENT = re.compile(r"[#%](?:[#% ]|\s*$)|//|sep=.\s*$")
_TIME, _AMOUNT = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$|\d\d?:\d\d"), re.compile(WITH_UNIT)
MOST_LINES, _MOST_CELLS, _MOST_COLUMNS, _VOTERS = 200, 20_000, 200, 30


class BadLine(ZeromeanError):
    """A fault in a file whose name the caller knows."""

    def __init__(self, line: int | None, fact: str, remedy: str) -> None:
        super().__init__(fact, remedy)
        self.line = line

    def in_file(self, file: str) -> ZeromeanError:
        place = f"{file}:{self.line}" if self.line else file
        return ZeromeanError(self.fact, self.remedy, place=place, cure=self.cure, names_option=True)


def choices(readings: dict[str, str]) -> str:
    """A remedy with a line for each reading: the option of load that selects it, and what it gives."""
    return "\n  ".join(f"With `{option}` in load, {outcome}." for option, outcome in readings.items())


class Line(NamedTuple):
    #: Stripped, and with no empty ones at the end. `width` counts those too.
    cells: list[str]
    width: int
    #: From 1. A line break within quotes makes `end` greater than `number`.
    number: int
    end: int
    text: str

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def fits(self, columns: int) -> bool:
        return len(self.cells) <= columns <= self.width

    def follows(self, other: "Line") -> bool:
        """Whether no empty line lies between."""
        return self.number == other.end + 1

    @property
    def has_number(self) -> bool:
        return any(map(is_number, self.cells))


def split(text: str, delimiter: str, number: int = 1) -> list[Line]:
    """The first lines that are not empty. Python's csv module would need its limit raised for the whole process.

    >>> [line.cells for line in split('a, "b,""c",\\n\\n1,2', ",")]
    [['a', 'b,"c'], ['1', '2']]
    """
    marks = " \t" if delimiter == " " else re.escape(delimiter)
    padding = " " if delimiter == "\t" else " \t"
    cell_pattern = rf'[{padding}]*+(?:"((?:[^"]++|"")*+)"?)?([^{marks}\n]*)([{marks}]|\n|\Z)'
    lines, cells, start, cell_count = list[Line](), [], 0, 0
    for match in re.finditer(cell_pattern, text):
        quoted, plain, stop = match.groups("")
        cells.append((quoted.replace('""', '"') + plain).strip())
        if stop not in ("\n", ""):
            continue
        width, raw = len(cells), text[start : match.start(3)]
        while cells and not cells[-1]:
            cells.pop()
        end = number + raw.count("\n")
        if cells:
            lines.append(Line(cells, len(cells) if delimiter == " " else width, number, end, raw.rstrip("\r")))
        cells, start, number, cell_count = [], match.end(), end + 1, cell_count + width
        if len(lines) > MOST_LINES or (cell_count > _MOST_CELLS and len(lines) > 20):
            break
    return lines


def kind_of(cell: str) -> Kind:
    return _kind_of_start(cell[:64])


@lru_cache(4096)
def _kind_of_start(cell: str) -> Kind:
    if is_number(cell):
        return "number"
    if _TIME.match(cell):
        return "time"
    if _AMOUNT.match(cell):
        return "amount"
    return "word" if cell.lower() not in MARKERS and any(map(str.isalnum, cell)) else "gap"


def value_columns(lines: Sequence[Line]) -> dict[int, Kind]:
    """The columns in which numbers, amounts or times are at least as common as words, each with its kind."""
    voters = lines[:: len(lines) // _VOTERS + 1]
    cells = (enumerate(line.cells[:_MOST_COLUMNS]) for line in voters)
    votes = Counter((column, kind_of(cell)) for line in cells for column, cell in line)
    return {
        column: kind
        for (column, kind), count in reversed(votes.most_common())
        if kind not in ("word", "gap") and count >= votes[column, "word"]
    }
