"""Says what a line at the top of a table could be: a title, the header, units or a row. dialect.py has the rule.

A heading is a line that stands out from the rows below it, as words do above numbers. The header is one of those.
"""

import re
from functools import cached_property
from itertools import pairwise

from zeromean.readers.tables.sample import Line, kind_of, split, value_columns
from zeromean.routing.load import Load

_YEAR = re.compile(r"(?:18|19|20)\d\d")
_USUAL_NAME = re.compile(
    r"[a-z]|(?i:(?:.*[ _])?(?:id|key|(?:file)?name|label|class|category|type|code|text|description|file|path|image)"
    r"|title|sentence|sentiment|question|answer)"
)
_IDENTIFIER = re.compile(r"[a-z_]+")


class Table:
    """What one delimiter makes of the lines."""

    def __init__(self, text: str, delimiter: str, load: Load, width: int = 0) -> None:
        self.delimiter, self.lines = delimiter, _above_notes(split(text, delimiter))
        self.width = width or self._usual_width(len(load.names or ()))
        #: The lines with a cell for each column.
        self.rows = [line for line in self.lines if line.fits(self.width)]
        self.kinds = value_columns([row for row in self.rows if row.cells != self.rows[0].cells] or self.rows)
        self.has_row_names = self._name_row_names()

    def _usual_width(self, named: int) -> int:
        if named and any(line.fits(named) for line in self.lines):
            return named
        # Titles may outnumber the rows of a short table, so the lower half has the first say.
        parts = self.lines[len(self.lines) // 2 :], self.lines
        widths = sorted({line.width for line in self.lines if len(line.cells) > 1})
        return max(widths, key=lambda width: [sum(line.fits(width) for line in part) for part in parts], default=1)

    def _name_row_names(self) -> bool:
        """R writes no name above its row names. Such a header gets an empty first cell."""
        index = self.lines.index(self.rows[0]) - 1 if self.rows else -1
        if index < 0 or len({row.cells[0] for row in self.rows}) < len(self.rows) or self.is_heading(self.rows[0]):
            return False
        line = self.lines[index]
        is_one_short = line.width == self.width - 1 and (line.width > 1 or line.text.startswith('"'))
        if not is_one_short or not self.rows[0].follows(line) or line.has_number or ", " in line.text:
            return False
        self.lines[index] = line._replace(cells=["", *line.cells], width=self.width)
        self.rows.insert(0, self.lines[index])
        return True

    @cached_property
    def top(self) -> list[Line]:
        """The lines down to the first that reads as data. A later paragraph with a header of its own extends them."""
        start = 0
        for index, (above, line) in enumerate(pairwise(self.lines[:-1]), 1):
            if not line.follows(above) and self.is_full(line) and self.opens_paragraph(line):
                heads_data = self.words(line) and not self.values(line) and self.is_data(self.lines[index + 1])
                is_new = all(line.cells != other.cells for other in self.lines[:index])
                start = index if is_new and (heads_data or (index == 1 and not self.kinds)) else start
        first = next(filter(self.is_data if self.kinds else self.is_full, self.lines[start:]), self.lines[0])
        return self.lines[: self.lines.index(first) + 1]

    @cached_property
    def headings(self) -> list[Line]:
        return [line for line in self.top if self.is_full(line) and self.is_heading(line)]

    @property
    def misfits(self) -> int:
        return sum(line.number >= self.rows[0].number for line in self.lines) - len(self.rows)

    def below(self, line: Line) -> list[Line]:
        return [row for row in self.rows if row.number > line.number and row.cells != line.cells]

    def values(self, line: Line) -> list[int]:
        """The columns of numbers or times in which the line has such a value."""
        return sorted(column for column, kind in self.kinds.items() if kind_of(line.cell(column)) == kind)

    def words(self, line: Line) -> list[int]:
        """The columns of numbers or times in which it has something else."""
        return [column for column, kind in self.kinds.items() if kind_of(line.cell(column)) not in (kind, "gap")]

    def is_data(self, line: Line) -> bool:
        """`Year:,2020` has a value too, but behind a label."""
        is_labelled = line.cells[0].endswith(":")
        return line.fits(self.width) and bool(self.values(line)) and not self.words(line) and not is_labelled

    def is_full(self, line: Line) -> bool:
        """A spreadsheet pads its titles with empty cells, which leave the last column of numbers unnamed."""
        return line.fits(self.width) and len(line.cells) > max([min(self.width - 1, 1), *self.kinds])

    def opens_paragraph(self, line: Line) -> bool:
        index = self.lines.index(line)
        before, after = self.lines[index - 1], self.lines[index + 1 : index + 2]
        return index > 0 and not line.follows(before) and any(other.follows(line) for other in after)

    def is_prose(self, line: Line) -> bool:
        """Whether its delimiters stand as they would in a sentence."""
        if self.delimiter == " ":
            return line.text.split(" ") == line.cells
        return self.delimiter == "," and ", " in line.text and not all(", " in row.text for row in self.below(line))

    def could_be_title(self, line: Line, header: Line) -> bool:
        is_apart = header.number - line.end > sum(line.end < other.number <= header.number for other in self.lines)
        is_no_header = not self.is_full(line) or is_apart or self.is_prose(line) or line.cells[0].endswith(":")
        return is_no_header and not self.is_data(line)

    def is_filler(self, line: Line) -> bool:
        """Whether a line is only dashes, or fills only a first column that no row fills, as an export's query does."""
        is_alone = len(line.cells) == 1 and self.width > 3 and not any(row.cells[0] for row in self.below(line))
        is_rule = all(re.fullmatch(r"[-=:+\[\]]*", cell) for cell in line.cells)
        return self.width > 1 and len(self.below(line)) > 1 and (is_rule or (is_alone and not line.has_number))

    def could_be_row(self, line: Line) -> bool:
        """One word among numbers may mark a gap, and text beside the words may name the row."""
        if self._is_lone_unit(line):
            return False
        if self.values(line) or not self.is_heading(line):
            return not self.is_filler(line)
        has_text = any(cell for column, cell in enumerate(line.cells) if column not in self.kinds)
        is_one_marker = len({line.cells[column] for column in self.words(line)}) == 1
        return (has_text or is_one_marker or self.width < 3) and not self.opens_paragraph(line)

    def _is_lone_unit(self, line: Line) -> bool:
        """Whether it has just one word, above numbers, and lacks the name that every row starts with."""
        is_alone = self.width > 3 and sum(map(bool, line.cells)) == 1 == len(self.words(line))
        return is_alone and 0 not in self.kinds and all(row.cells[0] for row in self.below(line))

    def is_heading(self, line: Line) -> bool:
        values, recurring = self.values(line), self._recurring(line)
        if len(set(self.words(line)) - recurring) > len(values):
            return True
        if recurring:
            return False
        return self._is_axis(line, values) if values else self._stands_out_from_text(line)

    def is_plainly_row(self, line: Line) -> bool:
        """Whether it cannot be names: its words recur as categories do, or its numbers are in no order."""
        numbers = _numbers(line, self.values(line))
        is_unordered = numbers not in (sorted(numbers), sorted(numbers, reverse=True))
        # Whole numbers in no order may still be the ids of the columns, unless each is like the values below it.
        if is_unordered and (not all(number.is_integer() for number in numbers) or self._is_within_range(line)):
            return True
        if "word" not in map(kind_of, line.cells):
            return len(set(numbers)) < len(numbers)
        return bool(self._recurring(line)) and not self.words(line) and not self._stands_out_from_text(line)

    def _is_within_range(self, line: Line) -> bool:
        below = self.below(line)
        for column in range(self.width):
            own, others = _numbers(line, [column]), [number for row in below for number in _numbers(row, [column])]
            if not (own and others and min(others) <= own[0] <= max(others)):
                return False
        return True

    def _recurring(self, line: Line) -> set[int]:
        """The columns in which the line's word comes again, as a category does and a name does not."""
        words = {(column, cell) for column, cell in enumerate(line.cells) if kind_of(cell) == "word"}
        return {column for row in self.below(line) for column, _ in words.intersection(enumerate(row.cells))}

    def _is_axis(self, line: Line, columns: list[int]) -> bool:
        """Whether numbers name their columns: they are years, or run in order, and those of no row below do."""

        def is_series(row: Line) -> bool:
            numbers = _numbers(row, columns)
            steps = {after - before for before, after in pairwise(numbers)}
            # pandas numbers its columns from 0, beside an empty corner.
            is_count = steps == {1} and numbers[0] in (0, 1) and (not row.cells[0] or bool(self.words(row)))
            is_long = len(numbers) >= (5 if len(steps) == 1 else 50)
            return is_count or (is_long and (min(steps) > 0 or max(steps) < 0))

        below = self.below(line)
        are_years = all(_YEAR.fullmatch(line.cell(column)) for column in columns)
        if are_years and not any(all(re.fullmatch(r"\d{4}", row.cell(column)) for column in columns) for row in below):
            return True
        return is_series(line) and not any(map(is_series, below))

    def _stands_out_from_text(self, line: Line) -> bool:
        """Whether a line of text has a usual name, or an identifier above other text. Any row may be merely odd."""
        below = [row for row in self.rows if row.number > line.number]
        if not below or (0 in self.kinds and line.cells[0] in ("", "#") and all(row.cells[0] for row in below)):
            return True  # it is alone, or has an empty corner above row numbers
        for column, name in enumerate(line.cells):
            cells = set(filter(None, (row.cell(column) for row in below)))
            if _USUAL_NAME.fullmatch(name) and not any(len(cell) == 1 == len(name) for cell in cells):
                return True
            if cells and _IDENTIFIER.fullmatch(name) and not any(map(_IDENTIFIER.fullmatch, cells)):
                return True
        return False


def _above_notes(lines: list[Line]) -> list[Line]:
    """Without the last lines, if they are narrow and end in words, as numbered footnotes do.

    They may outnumber the rows of a short table, and must have no say in its width. footer.py judges what they are.
    """
    if not lines:
        return lines
    last = max(reversed(lines), key=lambda line: line.width)
    below = lines[lines.index(last) + 1 :]
    are_notes = all(2 * len(line.cells) <= last.width and kind_of(line.cells[-1]) == "word" for line in below)
    is_row = sum(line.width == last.width for line in lines) > 2 and last.has_number
    return lines[: -len(below)] if below and is_row and are_notes else lines


def _numbers(line: Line, columns: list[int]) -> list[float]:
    cells = (line.cell(column).replace(",", ".") for column in columns)
    return [float(cell) for cell in cells if re.fullmatch(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", cell)]
