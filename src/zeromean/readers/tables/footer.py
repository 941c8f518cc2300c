"""Finds where the rows of a CSV end, above any footnotes, by the rule in dialect.py."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from zeromean.readers.tables import quoting
from zeromean.readers.tables.dialect import Dialect
from zeromean.readers.tables.quoting import NEWLINE, Quotes
from zeromean.readers.tables.sample import COMMENT, BadLine, Row, choices, column_kinds, kind_of, split
from zeromean.routing.load import Load

#: A sign such as * or ©, a label with a colon, or three words.
_PROSE = re.compile(r"^[*#©†(\[]|\w: |[^\W\d] \S+ \w")
_MOST_LINES = 200


class Line(NamedTuple):
    offset: int
    row: Row
    #: An empty line stands above it.
    apart: bool


def last_lines(tail: bytes, delimiter: str, is_whole: bool) -> Iterator[Line]:
    """The rows that are not empty, from the last one up. Unless `is_whole`, the tail starts within a row."""
    # A tail that would end inside a quoted cell has begun inside one.
    inside = not is_whole and quoting.ends_inside(tail, delimiter)[0]
    ends = Quotes.find(tail, delimiter, inside).outside(np.frombuffer(tail, np.uint8), NEWLINE) + 1
    stop, below, apart = len(tail), None, False
    for start in [*ends.tolist()[::-1], *[0] * is_whole]:
        rows = split(tail[start:stop].decode(errors="replace"), delimiter)
        if rows:
            if below:
                yield below._replace(apart=apart)
            below = Line(start, rows[0], False)
        stop, apart = start, not rows
    if below:
        yield below


def footnotes(tail: bytes, dialect: Dialect, is_whole: bool, load: Load) -> list[Line]:
    """The last lines that are plainly no rows, from the last one up."""
    width = len(dialect.names)

    def has_no_values(row: Row) -> bool:
        if (COMMENT.match(row.text) or dialect.delimiter == " ") and not row.has_number:
            return True
        return len(row.cells) == 1 or not (row.fits(width) or all(map(str.isdecimal, row.cells[-1:])))

    last = split(tail.rstrip().rpartition(b"\n")[2].decode(errors="replace"), dialect.delimiter)
    if width < 2 or (last and last[0].fits(width) and not has_no_values(last[0])):
        return []
    lines = list(islice(last_lines(tail, dialect.delimiter, is_whole), _MOST_LINES))
    if dialect.delimiter == " " and not any(line.row.has_number for line in lines):
        return []
    count = next((index for index, line in enumerate(lines) if not has_no_values(line.row)), 0)
    table = [line.row for line in lines[count:]]
    starts_with_values = 0 in column_kinds(table)
    could_be_row = any(len(row.cells) == 1 and row.fits(width) for row in table)
    for index in reversed(range(count)):
        _, row, apart = lines[index]
        if not (_PROSE.search(row.text) or (apart and row.width == 1)):
            continue
        has_letters = kind_of(row.cells[0]) == "word" and any(map(str.isalpha, row.cells[0]))
        if apart or (starts_with_values and has_letters) or COMMENT.match(row.text):
            return lines[: index + 1]
        if (row.fits(width) and not could_be_row) or (not row.fits(width) and load.on_error == "fail"):
            readings = {f"skip-last: {index + 1}": "it is a note, and the table ends above it"}
            readings |= {"skip-last: 0": "it is a row with gaps"} if row.fits(width) else {}
            raise BadLine(None, f"ends with {row.text[:80]!r}, which could be a note or a row.", choices(readings))
    return []
