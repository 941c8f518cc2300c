"""Reads the top of a CSV: its delimiter, its column names, and where the rows begin.

The rule, here and in header.py, footer.py and totals.py: a reading is taken only if it accounts for all of the input
and no other reading does. Every line is the header, a row, or plainly no row. Where two readings remain, the error
gives the option for each, and has no cure, so that `init` asks it too.
"""

import codecs
import io
import re
from collections import Counter
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.tables import header
from zeromean.readers.tables.numbers import is_number
from zeromean.readers.tables.quoting import UNCLOSED, Quotes
from zeromean.readers.tables.sample import COMMENT, BadLine, Row, choices, column_kinds, split
from zeromean.routing.load import DELIMITERS, Load

ENCODING = "Set `encoding` in load to the file's own, such as cp1252, gbk or utf-16."
_QUOTED = re.compile(r'"[^"]*"')


class Dialect(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    #: The bytes and lines before the first row of data.
    start: int
    lines: int
    #: The lines among those that were left out unasked.
    titles: tuple[str, ...] = ()
    #: The header as it is written, if a line like it can be no row.
    header: str = ""
    #: The cells of a header that `names` replaces.
    replaced: tuple[str, ...] = ()


class _Reading(NamedTuple):
    """What one delimiter makes of the lines."""

    delimiter: str
    rows: list[Row]
    width: int
    #: The rows that have this width.
    table: list[Row]

    @classmethod
    def of(cls, text: str, delimiter: str, load: Load) -> "_Reading":
        rows = split(text, delimiter)
        # Titles may outnumber the rows of a short table, so the lower half has the first say.
        lower, widths = rows[len(rows) // 2 :], Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        scores = {width: [sum(row.fits(width) for row in part) for part in (lower, rows)] for width in sorted(widths)}
        width = max(scores, key=scores.__getitem__, default=1)
        if load.names and any(row.fits(len(load.names)) for row in rows):
            width = len(load.names)
        return cls(delimiter, rows, width, [row for row in rows if row.fits(width)])

    @property
    def misfits(self) -> int:
        return sum(row.line > self.table[0].line for row in self.rows) - len(self.table) + 1

    @property
    def is_proven(self) -> bool:
        return header.proven(self.rows, self.width) is not None

    @property
    def first_line(self) -> int:
        """Where the table starts. R's header is one cell short."""
        start = self.rows.index(self.table[0])
        is_short = start and header.with_row_names(self.rows[start - 1], self.rows[start:], self.width)
        return self.rows[start - bool(is_short)].line

    def drops_rows_of(self, other: "_Reading") -> bool:
        return other.first_line < self.first_line and not self.is_proven

    def explains(self, mark: str) -> bool:
        """Whether another delimiter occurs only as it does within cells: in quotes, in numbers and in prose."""
        unquoted = (row for row in self.table if mark in _QUOTED.sub("", row.text))
        cells = (cell for row in unquoted for cell in row.cells if mark in cell.replace(", ", ""))
        return all(is_number(cell) and not cell.endswith(mark) for cell in cells)


def sniff(head: bytes, load: Load, known: frozenset[str] = frozenset()) -> Dialect:
    """`head` is whole lines from the start of the file. `known` has the names that a saved fit expects."""
    if head[:4096].count(0) * 10 > len(head[:4096]):
        raise BadLine(None, "is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do.", ENCODING)
    raw = list(io.BytesIO(head))
    skipped = range(1, load.skip_rows + 1) if isinstance(load.skip_rows, int) else load.skip_rows or ()
    lines = ["\n" if number in skipped else _decoded(line, number) for number, line in enumerate(raw, 1)]
    comments = 0 if isinstance(load.skip_rows, int) else _count_comments(lines)
    text = "\n" * comments + "".join(lines[comments:])
    delimiter, rows, width, _ = _Reading.of(text, load.separator, load) if load.separator else _choose(text, load)
    if not rows:
        raise BadLine(None, "has no header and no rows.", "Lower `skip-rows`." if skipped else "Remove it.")
    _check_closed(lines[comments : rows[0].end], comments, delimiter)
    if delimiter == "," and not load.names and _is_one_column_with_commas(rows):
        remedy = choices({"delimiter: ';'": "they are marks within its numbers"})
        raise BadLine(rows[0].line, "names one column, but the rows below it have commas.", remedy)
    top = header.read(rows, width, _last_comment(lines[:comments], delimiter), load, known)

    end, last_skipped = top.lines, skipped[-1] if isinstance(skipped, range) and skipped else max(skipped, default=0)
    if any(line.strip() for line in lines[end:last_skipped]) or last_skipped > len(lines):
        raise BadLine(last_skipped, "lies among the data.", "`skip-rows` takes lines above it; use `on-error: skip`.")
    end = max(end, last_skipped)
    start = sum(map(len, raw[:end])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    own = range(top.header.line, top.header.end + 1) if top.header else ()
    titles = (line.strip(f"{delimiter} \r\n") for number, line in enumerate(lines[:end], 1) if number not in own)
    dialect = Dialect(delimiter, top.names, start, end, tuple(filter(None, titles)))
    if top.header and ((len(top.names) > 1 and not top.header.has_number) or header.is_header(top.header, rows)):
        dialect = dialect._replace(header=top.header.text)
    if load.names:
        above = [top.header] if top.header else split(b"".join(raw[:end]).decode("utf-8-sig", "replace"), delimiter)
        dialect = dialect._replace(replaced=next((tuple(row.cells) for row in above if row.fits(width)), ()))
    return dialect


def _decoded(line: bytes, number: int) -> str:
    try:
        return line.decode("utf-8-sig" if number == 1 else "utf-8")
    except UnicodeDecodeError:
        raise BadLine(number, "is not UTF-8.", ENCODING) from None


def _count_comments(lines: list[str]) -> int:
    """The comments and empty lines at the top, unless there is nothing else."""
    return next((index for index, line in enumerate(lines) if line.strip() and not COMMENT.match(line)), 0)


def _last_comment(comments: list[str], delimiter: str) -> Row | None:
    """It may hold the names, as NumPy writes them."""
    line = comments[-1] if comments else ""
    rows = split(line.lstrip("#%/") if delimiter == " " else line, delimiter, len(comments))
    return rows[0] if rows and not line.startswith("sep=") else None


def _choose(text: str, load: Load) -> _Reading:
    """The one delimiter that makes a table of the lines."""
    tried = [_Reading.of(text, mark, load) for mark in f"{DELIMITERS} " if mark in text]
    tables = [reading for reading in tried if _is_table(reading, load)]
    if len(tables) > 1:
        tables = [reading for reading in tables if not any(map(reading.drops_rows_of, tables))]
        winners = [one for one in tables if all(one is other or _beats(one, other) for other in tables)]
        tables = winners or [reading for reading in tables if not reading.misfits] or tables
    if not tables:
        # A ragged table is read with the delimiter of its first line, so that its bad rows are named.
        for reading in tried:
            if _is_ragged(reading) and reading.delimiter != load.decimal:
                return reading._replace(width=len(reading.rows[0].cells))
        return _Reading.of(text, ";" if load.decimal == "," else ",", load)._replace(width=1)
    reading = tables[0]
    if reading.delimiter == "," and not load.names and _is_one_column_with_commas(reading.rows):
        return _Reading.of(text, ";", load)
    if reading.delimiter == " " and not load.names and not column_kinds(reading.table[1:]):
        tables.append(_Reading.of(text, ",", load))  # one column, in which each name has two words
    if len(tables) > 1:
        options = {}
        for delimiter, rows, _, table in tables:
            spelled = {"\t": "tab", " ": "space"}.get(delimiter, repr(delimiter))
            options[f"delimiter: {spelled}"] = f"its cells are {listed((table or rows)[0].cells, 4)}"
        raise BadLine(reading.first_line, "can be cut into cells in more than one way.", choices(options))
    return reading


def _is_table(reading: _Reading, load: Load) -> bool:
    """Whether most lines have the same count of cells, not counting the titles above a proven header."""
    delimiter, rows, width, table = reading
    if width < 2 or len(table) <= reading.misfits or (load.names and width != len(load.names)):
        return False
    has_titles = reading.first_line > rows[0].line
    if isinstance(load.skip_rows, int) and has_titles:
        return False
    if delimiter == load.decimal and table[0].has_number and not load.names:
        return False
    if delimiter != " " or load.names:
        return 2 * len(table) >= len(rows) or reading.is_proven
    # Spaces also stand between words and between thousands.
    if all(is_number(row.text.strip()) for row in rows[1:]):
        return False
    if not column_kinds(table[1:]):
        return len(table) == len(rows) > 2
    return not has_titles or reading.is_proven or not table[0].follows(rows[rows.index(table[0]) - 1])


def _is_ragged(reading: _Reading) -> bool:
    rows = reading.rows
    if reading.delimiter == " ":
        return len(rows) > 1 and all("  " in row.text.strip() for row in rows)
    return bool(rows) and rows[0].width > 1 and any(row.width > 1 for row in rows[1:])


def _beats(one: _Reading, other: _Reading) -> bool:
    """Whether the first reading accounts for the delimiter of the second, and not the other way round."""
    if other.delimiter == " ":
        return not _beats(other, one)
    if one.delimiter == " " and other.delimiter == "\t":  # tabs that only line the columns up
        row = other.table[len(other.table) // 2]
        parts = max((cell.split() for cell in row.cells if not is_number(cell)), key=len, default=[])
        joins_numbers = len(parts) > 1 and all(map(is_number, parts)) and one.table[0].line == other.table[0].line
        return not one.misfits and (joins_numbers or other.misfits > 0)
    if one.delimiter == " ":
        return one.explains(other.delimiter)
    if other.delimiter == "\t":  # nobody types tabs into cells, but they may pad the true delimiter
        return all(cell.endswith(one.delimiter) for cell in other.table[0].cells[:-1] or [""])
    if one.delimiter == "\t":
        return not _beats(other, one)
    return one.explains(other.delimiter) and not other.explains(one.delimiter)


def _is_one_column_with_commas(rows: list[Row]) -> bool:
    """One name, and right below it numbers that the commas would cut in two."""
    top, *below = rows
    is_name = top.width == 1 and not top.has_number and bool(below) and below[0].follows(top)
    return is_name and any(row.width > 1 for row in below) and all(is_number(row.text.strip()) for row in below)


def _check_closed(lines: list[str], lines_above: int, delimiter: str) -> None:
    data = "".join(lines).encode()
    if (offset := Quotes.find(data, delimiter).first_runaway(data, delimiter)) is not None:
        raise BadLine(lines_above + data.count(b"\n", 0, offset) + 1, *UNCLOSED)
