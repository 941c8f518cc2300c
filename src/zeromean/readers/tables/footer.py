"""Finds where the rows of a CSV end, above any footnotes, by the rule in dialect.py."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from zeromean.readers.tables import quoting
from zeromean.readers.tables.sample import COMMENT, MOST_LINES, BadLine, Line, choices, kind_of, split, value_columns
from zeromean.routing.load import Load

#: A sign such as * or ©, a rule, a label with a colon, or three words.
_PROSE = re.compile(r"^[*#©†(\[]|^[-_=]{3}|\w: |[^\W\d] \S+ \w")


def last_lines(tail: bytes, delimiter: str, is_whole: bool) -> Iterator[tuple[int, Line]]:
    """Each line with its offset, from the last one up. Unless `is_whole`, the tail starts within a line."""
    # A tail that would end inside a quoted cell has begun inside one.
    inside = not is_whole and quoting.ends_inside(tail, delimiter)[0]
    ends = quoting.Quotes.find(tail, delimiter, inside).outside(np.frombuffer(tail, np.uint8), quoting.NEWLINE) + 1
    number = 0
    for stop, start in pairwise([len(tail), *ends.tolist()[::-1], *[0] * is_whole]):
        number -= tail.count(b"\n", start, stop)  # lines are counted back from the end
        yield from ((start, line) for line in split(tail[start:stop].decode(errors="replace"), delimiter, number))


def count_footnotes(tail: bytes, delimiter: str, width: int, is_whole: bool, load: Load) -> int:
    """How many of the last lines are plainly no rows."""

    def has_values(line: Line) -> bool:
        if (COMMENT.match(line.text) or delimiter == " ") and not line.has_number:
            return False
        return len(line.cells) > 1 and (line.fits(width) or line.cells[-1].isdecimal())

    last = split(tail.rstrip().rpartition(b"\n")[2].decode(errors="replace"), delimiter)
    if width < 2 or (last and last[0].fits(width) and has_values(last[0])):
        return 0
    lines = [line for _, line in islice(last_lines(tail, delimiter, is_whole), MOST_LINES)]
    doubtful = next((index for index, line in enumerate(lines) if has_values(line)), 0)
    rows = lines[doubtful:]
    first_kind = value_columns(rows).get(0)
    for count in range(doubtful, 0, -1):
        line = lines[count - 1]
        is_apart = not line.follows(lines[count])
        if not (_PROSE.search(line.text) or (is_apart and line.width == 1)):
            continue
        if is_apart or COMMENT.match(line.text) or first_kind not in (None, kind_of(line.cells[0].strip("()"))):
            return count
        readings = {f"skip-last: {count}": "it is a note, and the table ends above it"}
        if line.fits(width):
            readings["skip-last: 0"] = "it is a row with gaps"
        has_twins = any(len(row.cells) == 1 and row.fits(width) for row in rows)
        if not has_twins if line.fits(width) else load.on_error == "fail":
            raise BadLine(None, f"ends with {line.text[:80]!r}, which could be a note or a row.", choices(readings))
    return 0
