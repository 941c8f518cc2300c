"""Finds the dialect of a CSV: its delimiter, its column names, and where the rows begin.

The rule: a reading is taken only if it accounts for all of the input and no other reading does. A reading is a
delimiter and a header line. It accounts for the input if each line above the header could be a title, and each line
below it could be a row or is plainly none. Otherwise the error lists the readings, each with its options of `load`.
header.py says what a line could be. footer.py and totals.py apply the rule to the end of the table.
"""

import codecs
import io
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.layouts import Reading, remedy_of, yaml_line
from zeromean.readers.tables.foreign import not_utf8
from zeromean.readers.tables.header import Table
from zeromean.readers.tables.naming import UNNAMED, repeated, told_apart
from zeromean.readers.tables.numbers import is_number
from zeromean.readers.tables.quoting import UNCLOSED, Quotes
from zeromean.readers.tables.sample import COMMENT, BadLine, Line, choices, split
from zeromean.routing.load import DELIMITERS, Load

_QUOTED = re.compile(r'"[^"]*"')
#: No table marks its gaps with more words than this.
_MOST_MARKERS = 8
_BARE_WORDS = {"NA", "NaN", "Inf", "TRUE", "FALSE"}


class Dialect(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    #: The bytes and lines before the first row of data.
    start: int
    lines: int
    #: The lines among those that were left out unasked.
    titles: tuple[str, ...] = ()
    #: The header as it is written, if a line like it cannot be a row.
    header: str = ""
    #: The cells of a header that `names` replaces.
    replaced: tuple[str, ...] = ()
    #: Whether all text is in quotes and numbers are not, as R writes. A bare NA is then a gap in any column.
    quotes_text: bool = False


class _Reading(NamedTuple):
    table: Table
    #: The header, or the first row of a table that has none.
    top: Line
    has_header: bool = True
    #: The lines of units that are left out below the header.
    units: tuple[Line, ...] = ()
    #: The words that mark gaps, if such lines are rows instead.
    markers: tuple[str, ...] = ()

    def names(self, load: Load) -> tuple[str, ...]:
        if load.names or not self.has_header:
            return load.names or tuple(f"c{column + 1}" for column in range(self.table.width))
        filled = max(len(line.cells) for line in (self.top, *self.table.lines) if line.number >= self.top.number)
        # Delimiters after the last name are padding. But if some row has a value there, a later row may have more.
        width = self.table.width if filled > len(self.top.cells) else 0
        columns = range(min(self.top.width, max(filled, width)))
        return tuple(self.top.cell(column) or f"{UNNAMED}{column + 1}" for column in columns)

    def accounts_for_all(self, is_new_data: bool) -> bool:
        table, top = self.table, self.top
        titles = [line for line in table.lines if line.number < top.number]
        rows = [line for line in table.top if line.number > top.number and line.cells != top.cells]
        if self.has_header and not all(table.could_be_title(line, top) for line in titles):
            return False
        # In new data each row gets an answer, so no words are taken for units unasked.
        return is_new_data or all(table.could_be_row(line) for line in rows if line not in self.units)


def sniff(head: bytes, load: Load, known: frozenset[str] = frozenset()) -> Dialect:
    """`head` is whole lines of UTF-8 from the start of the file. `known` has a saved fit's names, in lower case."""
    raw = list(io.BytesIO(head))
    skipped = range(1, load.skip_rows + 1) if isinstance(load.skip_rows, int) else sorted(load.skip_rows or ())
    texts = ["\n" if number in skipped else _decoded(line, number) for number, line in enumerate(raw, 1)]
    comments = list(takewhile(lambda text: text.isspace() or COMMENT.match(text), texts))
    if isinstance(load.skip_rows, int) or len(comments) == len(texts):
        comments = []
    tables = _tables("\n" * len(comments) + "".join(texts[len(comments) :]), load)
    if not tables[0].lines:
        raise BadLine(None, "has no header and no rows.", "Lower `skip-rows`." if skipped else "Remove it.")

    reading = _only_reading(tables, "".join(comments[-1:]), load, known)
    table, top, has_header, units, _ = reading
    written = "".join(texts[top.number - 1 : top.end]).encode()
    if has_header and Quotes.find(written, table.delimiter).first_runaway(written, table.delimiter) is not None:
        raise BadLine(top.number, *UNCLOSED)
    end = (top, *units)[-1].end if has_header else top.number - 1
    last_skipped = skipped[-1] if skipped else 0
    if "".join(texts[end:last_skipped]).strip() or last_skipped > len(texts):
        raise BadLine(last_skipped, "lies among the data.", "`skip-rows` takes lines above it; use `on-error: skip`.")
    end = max(end, last_skipped)

    start = sum(map(len, raw[:end])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    left_out = texts[: top.number - 1] + texts[top.end : end]
    titles = tuple(filter(None, (text.strip(f"{table.delimiter} \r\n") for text in left_out)))
    names = reading.names(load)
    is_no_row = has_header and ((len(names) > 1 and not top.has_number) or table.is_heading(top))
    above = [top] if has_header else split(head[:start].decode("utf-8-sig", "replace"), table.delimiter)
    replaced = next((tuple(line.cells) for line in above if load.names and line.fits(len(names))), ())
    header, quotes_text = top.text if is_no_row else "", has_header and _quotes_text(table, top)
    return Dialect(table.delimiter, names, start, end, titles, header, replaced, quotes_text)


def _quotes_text(table: Table, header: Line) -> bool:
    if re.search(r"\w", _QUOTED.sub("", header.text)):
        return False
    text = "\n".join(row.text for row in table.below(header))
    if '"' not in text:
        return False
    bare = re.findall(r"[\w.]+", _QUOTED.sub("", text))
    quotes_numbers = bool(table.kinds) and not bare
    return not quotes_numbers and all(word[0].isdigit() or word in _BARE_WORDS for word in bare)


def _decoded(line: bytes, number: int) -> str:
    try:
        return line.decode("utf-8-sig" if number == 1 else "utf-8")
    except UnicodeDecodeError as error:
        raise BadLine(number, *not_utf8(error)) from None


def _only_reading(tables: list[Table], comment: str, load: Load, known: frozenset[str]) -> _Reading:
    """The rule itself. That a file has no header is for the user to confirm, since its columns then lack names."""
    readings = [reading for table in tables for reading in _readings(table, comment, load, known)]
    sound = readings
    if len(readings) > 1 and not load.names:
        sound = [reading for reading in readings if reading.accounts_for_all(is_new_data=bool(known))]
    if len(sound) != 1 or not (sound[0].has_header or load.names or load.header is False):
        raise _question([*readings, *_with_notes_below_header(tables[0], readings)], load)
    table, top = sound[0].table, sound[0].top
    if twice := repeated(names := sound[0].names(load)):
        if load.names:
            raise BadLine(top.number, f"`names` has {listed(twice)} twice.", "Rename one.")
        remedy = remedy_of([Reading("a column of each", {"header": True, "names": told_apart(names)})])
        raise BadLine(top.number, f"the header has {listed(twice)} twice.", remedy)
    if table.has_row_names and table.delimiter == "," and not (load.header or table.rows[1].text.startswith('"')):
        remedy = choices({"header: true": "the first cell names the row"})
        remedy += "\n  If another name is missing, give all `names` too. If a cell has a comma, put it in quotes."
        raise BadLine(top.number, f"has {table.width - 1} names, but the rows have {table.width} cells.", remedy)
    return sound[0]


def _with_notes_below_header(table: Table, readings: list[_Reading]) -> list[_Reading]:
    """Offered, but never taken: all lines between the first heading and the first row are left out."""
    header = min((reading.top for reading in readings if reading.table is table), key=lambda line: line.number)
    notes = tuple(line for line in table.top[:-1] if line.number > header.number)
    return [_Reading(table, header, units=notes)] if notes and header in table.headings else []


def _readings(table: Table, comment: str, load: Load, known: frozenset[str]) -> list[_Reading]:
    """A reading for each line that could be the header. `comment` is the one right above the table, if any."""
    if load.names or load.header is False:
        return _readings_with_names(table, load, known)
    lines = table.lines[:1] if isinstance(load.skip_rows, int) else table.top
    fitted = [line for line in lines if 2 * sum(cell.casefold() in known for cell in line.cells) > len(line.cells)]
    headers = fitted[:1] or [line for line in table.headings if line in lines]
    if not headers:
        # A header with another count of cells is taken too, so that the rows that differ from it are named.
        partial = lines if isinstance(load.skip_rows, int) else _right_above_rows(table, comment)
        headers = list(filter(table.is_heading, partial))
    if not headers and load.header:
        headers = [next(filter(table.is_full, lines), lines[-1])]
    if headers:
        return [reading for header in headers for reading in _readings_of_units(table, header, load)]
    starts = [line for line in lines if line is lines[-1] or line in table.rows[:1]]
    with_header = [_Reading(table, line) for line in starts if not table.is_plainly_row(line)]
    return [_Reading(table, line, has_header=False) for line in starts] + with_header


def _right_above_rows(table: Table, comment: str) -> list[Line]:
    """That line, unless it reads as a title. It may be a comment, as NumPy writes its header."""
    *above, first_row = table.top
    comment = comment.lstrip("#%/") if table.delimiter == " " else comment.removeprefix("sep=")
    above = above[-1:] or split(comment, table.delimiter, first_row.number - 1)
    above = [line for line in above if first_row.follows(line) and len(line.cells) >= min(table.width, 2)]
    return [line for line in above if table.delimiter == " " or not table.is_prose(line)]


def _readings_of_units(table: Table, header: Line, load: Load) -> list[_Reading]:
    """Headings with no value that follow the header are units, or rows in which words mark the gaps."""
    as_text = {name for name, type in (load.types or {}).items() if type == "text"}

    def words(line: Line) -> set[str]:
        cells = ((header.cell(column), line.cells[column]) for column in table.words(line))
        return {cell for name, cell in cells if name not in as_text and cell not in load.markers(name)}

    def could_be_units(line: Line) -> bool:
        if table.values(line) or table.opens_paragraph(line):
            return False
        is_unnumbered = 0 in table.kinds and not line.cells[0] and load.header is None and load.skip_rows is None
        return table.is_filler(line) or (bool(words(line) or is_unnumbered) and table.is_heading(line))

    # Between spaces, a column with no unit leaves no empty cell, so the line need not fit.
    lines = table.lines if table.delimiter == " " else table.rows
    below = [line for line in lines[:-1] if line.number > header.number and line.cells != header.cells]
    units = tuple(takewhile(could_be_units, below))
    as_rows = _Reading(table, header, markers=tuple(sorted(set[str]().union(*map(words, units)))))
    return [_Reading(table, header, units=units), as_rows] if units else [as_rows]


def _readings_with_names(table: Table, load: Load, known: frozenset[str]) -> list[_Reading]:
    """With `names` or `header: false`, the first line below any titles is a row, unless it is known to be a header."""
    width = len(load.names or ()) or table.width
    lines = [line for line in table.lines if len(line.cells) > 1 or line.fits(width) or line.has_number]
    headings = table.headings if load.header and not isinstance(load.skip_rows, int) else []
    first = (headings or lines or table.lines)[0]
    cells = [cell.casefold() for cell in first.cells]
    if load.header or cells == [name.casefold() for name in load.names or ()] or set(cells) == known:
        return [_Reading(table, first)]
    if table.width != width:
        raise BadLine(first.number, f"has {len(first.cells)} cells, but `names` has {width}.", "Name every column.")
    is_unstated = load.header is None and load.skip_rows is None and (known or not first.has_number)
    with_header = [_Reading(table, first)] if is_unstated and table.below(first) and table.is_heading(first) else []
    return [*with_header, _Reading(table, first, has_header=False)]


def _question(readings: list[_Reading], load: Load) -> BadLine:
    """Lists each reading with the options that select it. `init` answers it only if there is no choice."""
    outcomes = {}
    for reading in readings:
        table, top, has_header, units, markers = reading
        if len(markers) > _MOST_MARKERS:
            continue
        options = []
        if any(other.table is not table for other in readings):
            options.append("delimiter: " + {"\t": "tab", " ": "space"}.get(table.delimiter, repr(table.delimiter)))
        if units:
            options.append(f"skip-rows: {[*range(1, top.number), *range(top.end + 1, units[-1].end + 1)]}")
        elif top.number > table.lines[0].number or any(other.top.number != top.number for other in readings):
            options.append(f"skip-rows: {top.number - 1}")
        if markers:
            options.append(yaml_line("missing", list(markers)))
        if load.names or not has_header or not table.is_heading(top) or not options:
            options.append(f"header: {str(has_header).lower()}")
        outcome = f"line {top.number} is the header" if has_header else f"line {top.number} is the first row"
        outcome += f", line {units[0].number} is left out" if units else ""
        outcome += f", {listed(markers, 2)} is a gap in a row below it" if markers else ""
        outcomes["` and `".join(options)] = f"{outcome}, and the columns are {_shown(reading.names(load))}"
    top = min((reading.top for reading in readings), key=lambda line: line.number)
    remedy = choices(outcomes)
    if not load.names and not all(reading.has_header for reading in readings):
        remedy += "\n  To name the columns yourself, list their `names`."
    if len(readings) > 1:
        return BadLine(top.number, f"can be read in more than one way: {_shown(top.cells)}.", remedy)
    error = BadLine(top.number, f"is a row, so the file has no header: {_shown(top.cells)}.", remedy)
    return error.cured_by({"header": False} if list(outcomes) == ["header: false"] else None)


def _shown(cells: Sequence[str]) -> str:
    return listed([cell[:40] for cell in cells], 4)


def _tables(text: str, load: Load) -> list[Table]:
    """What each delimiter makes of the text, if it makes a table that accounts for the other delimiters."""
    if load.separator:
        return [Table(text, load.separator, load)]
    blanks = " " if " " in text or "\t\t" in text else ""  # a run of tabs may only line the columns up
    tried = [Table(text, delimiter, load) for delimiter in [*filter(text.__contains__, DELIMITERS), *blanks]]
    tables = [table for table in tried if _is_table(table, load)]
    # A line that another delimiter makes a row of is not a title, unless a header stands below it.
    start = min((table.rows[0].number for table in tables), default=0)
    tables = [table for table in tables if table.rows[0].number == start or table.headings]
    tables = [table for table in tables if all(_explains(table, other) for other in tables)] or tables
    if tables and (tables[0].delimiter != " " or load.names or _is_spaced(tables[0])):
        return tables
    ragged = [table for table in tried if _is_ragged(table) and table.delimiter != load.decimal]
    if ragged and not tables:
        # It is read with the delimiter of its first line, so that its bad rows are named.
        return [Table(text, ragged[0].delimiter, load, len(ragged[0].lines[0].cells))]
    has_commas_in_numbers = any(table.delimiter == "," and _cuts_numbers(table) for table in tried)
    one_column = Table(text, ";" if load.decimal == "," or has_commas_in_numbers else ",", load, width=1)
    return [*tables, one_column]


def _is_ragged(table: Table) -> bool:
    if table.delimiter == " ":
        return len(table.lines) > 1 and all("  " in line.text.strip() for line in table.lines)
    return sum(line.width > 1 for line in table.lines) > 1 and table.lines[0].width > 1


def _is_table(table: Table, load: Load) -> bool:
    """Whether most lines have the same count of cells, not counting the titles above a header."""
    if table.width < 2 or len(table.rows) <= table.misfits or (load.names and table.width != len(load.names)):
        return False
    has_titles = table.rows[0] is not table.lines[0]
    if has_titles and (isinstance(load.skip_rows, int) or (len(table.rows) == 1 and not load.names)):
        return False
    if not load.names:
        if _cuts_numbers(table) or (table.delimiter == load.decimal and table.rows[0].has_number):
            return False
        if table.delimiter == " " and list(table.kinds.values()).count("number") < 2:  # spaces also part words
            return _is_spaced(table) if table.kinds else len(table.rows) == len(table.lines) > 2
    return 2 * len(table.rows) >= len(table.lines) or bool(table.headings)


def _cuts_numbers(table: Table) -> bool:
    """Whether there is one name, and right below it numbers that the delimiter cuts in two, as in 1,5 or 1 234."""
    if len(table.lines) < 2 or not all(is_number(line.text.strip()) for line in table.lines[1:]):
        return False
    name = table.lines[0]
    return (name.width == 1 or table.delimiter == " ") and not name.has_number and table.lines[1].follows(name)


def _is_spaced(table: Table) -> bool:
    """Whether spaces part columns for certain: the lines cannot be one column with its name right above them."""
    return bool(table.kinds and (table.headings or not any(map(table.rows[0].follows, table.lines))))


def _explains(table: Table, other: Table) -> bool:
    """Whether the other delimiter occurs only as it does within cells: in quotes, in numbers and in prose."""
    mark = other.delimiter
    if table is other:
        return True
    if mark == " ":
        return not _explains(other, table)
    if table.delimiter == " " and mark == "\t":  # tabs may only line the columns up
        parts = (cell.split() for cell in other.rows[len(other.rows) // 2].cells if not is_number(cell))
        joins_numbers = any(len(part) > 1 and all(map(is_number, part)) for part in parts)
        return not table.misfits and (joins_numbers or other.misfits > 0)
    if table.delimiter == "\t":  # nobody types tabs into cells, but they may pad the true delimiter
        return not all(cell.endswith(mark) for cell in table.rows[0].cells[:-1] or [""])
    unquoted = (row for row in table.rows if mark in _QUOTED.sub("", row.text))
    cells = (cell for row in unquoted for cell in row.cells if mark in cell.replace(", ", ""))
    return all(is_number(cell) and not cell.endswith(mark) for cell in cells)
