"""Tells a header from the titles above it and the rows below it, by the rule in dialect.py.

A header proves itself by being no row: it has words where the columns have numbers or times.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.tables.naming import UNNAMED
from zeromean.readers.tables.sample import BadLine, Kind, Row, choices, column_kinds, kind_of
from zeromean.routing.load import Load

_YEARS = range(1800, 2101)


class Top(NamedTuple):
    """The lines above the data."""

    names: tuple[str, ...]
    header: Row | None
    #: Their count.
    lines: int


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """True if the line can be no row, False if it reads as one, and None if all is text and nothing tells."""
    below = [other for other in below if other.cells != row.cells]
    kinds = column_kinds(below or [row])
    recurring = _recurring(row, below)
    alike = [column for column, kind in kinds.items() if kind_of(row.cell(column)) == kind]
    unlike = {column for column, kind in kinds.items() if kind_of(row.cell(column)) not in (kind, "gap")} - recurring
    if len(unlike) > len(alike):
        return True
    if recurring:
        return False
    if alike:
        return _is_axis(row, alike, below, has_corner=bool(unlike) or not row.cells[0])
    return False if any(row.cell(column) not in ("", "#") for column in kinds) else None


def _recurring(row: Row, below: Sequence[Row]) -> set[int]:
    """The columns in which the line's word comes again, as a category does and a name does not."""
    words = (column for column, cell in enumerate(row.cells) if kind_of(cell) == "word")
    others = [other for other in below if other.cells != row.cells]
    return {column for column in words if any(other.cell(column) == row.cells[column] for other in others)}


def _is_axis(row: Row, columns: list[int], below: Sequence[Row], has_corner: bool) -> bool:
    """Whether numbers name their columns: they run in a way that those of no row below do."""
    run = _run([row.cell(column) for column in sorted(columns)])
    if run is None or any(_run([other.cell(column) for column in sorted(columns)]) == run for other in below):
        return False
    if run == "some years":
        return not any(re.fullmatch(r"\d{4}", other.cell(column)) for other in below for column in columns)
    return run != "short count" or has_corner


def _run(cells: list[str]) -> str | None:
    """How numbers run that rise or fall throughout, where that is too regular for measurements."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return None
    steps = {after - before for before, after in pairwise(values)}
    if steps and min(steps) <= 0 <= max(steps):
        return None
    if all(value.is_integer() and int(value) in _YEARS for value in values):
        return "each year" if steps in ({1}, {-1}) else "some years"
    if len(values) >= (5 if len(steps) == 1 else 50):
        return "even steps" if len(steps) == 1 else "spectrum"
    return "short count" if steps == {1} and values[0] in (0, 1) else None


def proven(rows: list[Row], width: int) -> int | None:
    """The place of a header that proves itself, above the first full row."""
    fitting = [index for index, row in enumerate(rows) if row.fits(width)]
    kinds = column_kinds([rows[index] for index in fitting[1:]])
    # A spreadsheet pads its titles with empty cells, which leave the last column of numbers unnamed.
    full = (index for index in fitting if kinds and len(rows[index].cells) > max(*kinds, width > 1))
    found = None
    for index in full:
        row, below = rows[index], rows[index + 1 :]
        if not is_header(row, below):
            break
        if found is None or (below and below[0].follows(row) and not row.follows(rows[index - 1])):
            found = index  # the first of the paragraph that holds the data
    return found


def _could_be_row(row: Row, width: int, kinds: dict[int, Kind]) -> bool:
    """Whether a line has values, and no words, in the columns of numbers. `Year:,2020` has a label."""
    found = {kind_of(row.cell(column)) == kind for column, kind in kinds.items() if kind_of(row.cell(column)) != "gap"}
    return row.fits(width) and found == {True} and not row.cells[0].endswith(":")


def with_row_names(row: Row, below: list[Row], width: int) -> Row | None:
    """R writes no name above its row names. This is the header with that cell added, if the rows allow it."""
    labels = [other.cells[0] for other in below]
    is_one_short = row.width == width - 1 and (len(row.cells) > 1 or row.text.startswith('"'))
    if not is_one_short or len(set(labels)) < len(labels) or not all(other.fits(width) for other in below):
        return None
    return row._replace(cells=["", *row.cells], width=width)


def read(rows: list[Row], width: int, comment: Row | None, load: Load, known: frozenset[str]) -> Top:
    """`comment` is the last one above `rows`. `known` has the names that a saved fit expects, in lower case."""
    if load.names or load.header is False:
        names = load.names or tuple(f"c{number}" for number in range(1, width + 1))
        return _with_names(rows, names, load, known)
    header = _find(rows, width, comment, load, known)
    below = [row for row in rows if row.line > header.end]
    columns = min(header.width, max(len(row.cells) for row in (header, *below)))
    names = tuple(header.cell(column) or f"{UNNAMED}{column + 1}" for column in range(columns))
    if not load.header and not _is_known(header, known):
        verdict = is_header(header, below)
        has_gaps = not all(map(header.cell, range(1, columns))) and load.skip_rows is None
        if verdict is False or (verdict is None and has_gaps):
            raise _header_or_row(header, below, names, has_titles=rows[0].line < header.line)
    if repeated := twice(names):
        remedy = "Rename one, or give all `names` with `header: true`."
        raise BadLine(header.line, f"the header has {listed(repeated)} twice.", remedy)
    return Top(names, header, _last_header_line(header, below, names, load, is_new_data=bool(known)))


def _find(rows: list[Row], width: int, comment: Row | None, load: Load, known: frozenset[str]) -> Row:
    """The line that is the header, if the file has one."""
    if isinstance(load.skip_rows, int):
        start = 1 if with_row_names(rows[0], rows[1:], width) and rows[1:] else 0
    else:
        full = (index for index, row in enumerate(rows) if row.fits(width) and len(row.cells) >= min(width, 2))
        start = next(full, 0)
        place = proven(rows, width)
        if place is not None and not (place == start and rows[place].has_number):
            kinds = column_kinds(rows[place + 1 :])
            if any(_could_be_row(row, width, kinds) for row in rows[:place]):
                raise _which_line(rows[start], rows[place])
            return rows[place]
    first, below = rows[start], rows[start + 1 :]
    if _is_known(first, known):
        return first
    verdict = is_header(first, below)
    above = rows[start - 1] if start else comment
    if above and (header := _header_above(above, rows[start:], width, load)):
        if is_header(header, rows[start:]) or isinstance(load.skip_rows, int):
            return header
        if header.fits(width) and verdict is False and not header.has_number:
            return header
    if load.skip_rows is None and verdict is None:
        if start and first.follows(rows[start - 1]):
            raise _which_line(rows[0], first)
        if len(below) > 1 and not below[0].follows(first) and below[1].follows(below[0]) and width > 1:
            raise _which_line(first, below[0])
    return first


def _header_above(above: Row, rows: list[Row], width: int, load: Load) -> Row | None:
    """A comment, or a line with another count of cells, as the header of the rows right below it."""
    if not rows[0].follows(above) or (", " in above.text and ", " not in rows[0].text):  # prose
        return None
    if header := with_row_names(above, rows, width):
        if "," in above.text and not rows[0].text.startswith('"') and not load.header:
            # A decimal comma without quotes makes one more cell too.
            remedy = choices({"header: true": "the first cell names the row"})
            remedy += "\n  If another name is missing, give all `names` too. If a cell has a comma, put it in quotes."
            raise BadLine(above.line, f"has {width - 1} names, but the rows have {width} cells.", remedy)
        return header
    return above if len(above.cells) >= min(width, 2) and not is_header(rows[0], rows[1:]) else None


def _last_header_line(header: Row, below: list[Row], names: tuple[str, ...], load: Load, is_new_data: bool) -> int:
    """Units and the like go on below the names: lines with words, and no value, in the columns of numbers."""
    kinds = column_kinds(below)
    typed = {column for column, name in enumerate(names) if (load.types or {}).get(name) == "text"}
    kinds = {column: kind for column, kind in kinds.items() if column < len(names) and column not in typed}

    def words(row: Row) -> set[str]:
        cells = (row.cell(column) for column in kinds if row.cell(column) not in load.markers(names[column]))
        return {cell for cell in cells if kind_of(cell) == "word"}

    def is_heading(row: Row) -> bool:
        return bool(words(row)) and not any(kind_of(row.cell(column)) == kind for column, kind in kinds.items())

    if len(below) > 2 and len(names) > 1 and not is_new_data and _says_nothing(below[0], below[1:]):
        return below[0].end
    more = list(takewhile(is_heading, below))
    if not more or len(more) == len(below) or not is_header(more[0], below[1:]):
        return header.end
    # One word may mark a gap, text beside the words may name a row, and prose that happens to fit may be a title.
    has_text = any(cell for row in more for column, cell in enumerate(row.cells) if column not in kinds)
    may_be_title = len(names) < 3 or ", " in header.text or header.text.split(" ") == header.cells
    if len(words(more[0])) > 1 and not (has_text or may_be_title or is_new_data):
        return more[-1].end
    lines = [*(load.skip_rows if isinstance(load.skip_rows, tuple) else ()), *(row.line for row in more)]
    if isinstance(load.skip_rows, int):
        lines = [*range(1, load.skip_rows + 1), *lines]
    markers = sorted(set[str]().union(*map(words, more)))
    readings = {
        f"skip-rows: {sorted(lines)}": f"it is left out, as units are, and the columns are {listed(names, 4)}",
        f"skip-rows: {more[-1].line - 1}": f"all above line {more[-1].line} is a title, and that line has the names",
        f"missing: {markers}": "it is a row with gaps",
    }
    raise BadLine(more[0].line, f"has words where the rows have numbers: {listed(markers, 4)}.", choices(readings))


def _says_nothing(row: Row, others: list[Row]) -> bool:
    """Whether a line is only dashes, or fills only a first column that no row fills, as an export's query does."""
    is_alone = len(row.cells) == 1 and row.width > 3 and not any(other.cells[0] for other in others)
    return (is_alone and not row.has_number) or all(re.fullmatch(r"[-=:+\[\]]*", cell) for cell in row.cells)


def _with_names(rows: list[Row], names: tuple[str, ...], load: Load, known: frozenset[str]) -> Top:
    """With `names`, the first line below any titles is a row, unless it is known to be a header."""
    if repeated := twice(names):
        raise BadLine(None, f"`names` has {listed(repeated)} twice.", "Rename one.")
    width = len(names)
    titles = list(takewhile(lambda row: len(row.cells) == 1 and not row.fits(width) and not row.has_number, rows))
    start = len(titles) if len(titles) < len(rows) else 0
    if load.header and not isinstance(load.skip_rows, int):
        start = proven(rows, width) or start
    first, below = rows[start], rows[start + 1 :]
    cells = [cell.casefold() for cell in first.cells]
    if load.header or cells == [name.casefold() for name in names] or set(cells) == known:
        return Top(names, first, first.end)
    if load.header is None and load.skip_rows is None and is_header(first, below) and (known or not first.has_number):
        readings = {"header: true": "`names` replaces it", "header: false": "it is the first row"}
        raise BadLine(first.line, "reads as a header, but `names` is set.", choices(readings))
    if not any(row.fits(width) for row in (first, *below)):
        raise BadLine(first.line, f"has {len(first.cells)} cells, but `names` has {width}.", "Name every column.")
    return Top(names, None, first.line - 1)


def _is_known(row: Row, known: frozenset[str]) -> bool:
    return 2 * sum(cell.casefold() in known for cell in row.cells) > len(row.cells)


def _is_plainly_row(row: Row, below: list[Row]) -> bool:
    """Whether a line of numbers has nothing that could be a name: its words recur, or its numbers are in no order."""
    numbers = [cell for cell in row.cells if kind_of(cell) == "number"]
    words = [column for column, cell in enumerate(row.cells) if kind_of(cell) == "word"]
    if words:
        return bool(numbers) and _recurring(row, below) == set(words)
    if len(set(numbers)) < len(numbers):
        return True
    with suppress(ValueError):
        values = list(map(float, numbers))
        return values not in (sorted(values), sorted(values, reverse=True)) and "." in "".join(numbers)
    return False


def _header_or_row(row: Row, below: list[Row], names: tuple[str, ...], has_titles: bool) -> BadLine:
    # With no header to prove it, lines above the table may be short rows.
    no_header = f"skip-rows: {row.line - 1}` and `header: false" if has_titles else "header: false"
    numbered, cells = f"c1 to c{len(names)}", listed(row.cells, 4)
    if _is_plainly_row(row, below):
        remedy = f"Set `{no_header}` in load for the columns {numbered}, or list their `names`."
        error = BadLine(row.line, f"is a row, so the file has no header: {cells}.", remedy)
        return error.cured_by(None if has_titles else {"header": False})
    readings = {
        no_header: f"it is the first row, and the columns are {numbered}, or as `names` lists them",
        "header: true": f"the columns are {listed(names, 4)}",
    }
    return BadLine(row.line, f"could be the header or a row: {cells}.", choices(readings))


def _which_line(upper: Row, lower: Row) -> BadLine:
    readings = {
        f"skip-rows: {row.line - 1}": f"the columns are {listed(row.cells, 4)}, of line {row.line}"
        for row in (lower, upper)
    }
    return BadLine(upper.line, "could be a title or the header.", choices(readings))


def twice(names: tuple[str, ...]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
