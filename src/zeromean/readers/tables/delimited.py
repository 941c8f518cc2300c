"""Parses a piece of CSV: at Arrow's full speed if it is clean, and with care if it is not."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch
from zeromean.core.source import Fault
from zeromean.readers.tables import digits, totals
from zeromean.readers.tables.lines import Text, TextPiece
from zeromean.readers.tables.piece import MOST_FAULTS, Parsed
from zeromean.readers.tables.quoting import UNCLOSED, Quotes, close_on_their_lines
from zeromean.readers.tables.sample import choices
from zeromean.readers.tables.tidy import row_lines, tidy, with_empty_cells, without_lines

_BLOCK = 1 << 20  # Arrow parses fastest in blocks that fit the processor's cache
#: Arrow builds a table of the markers for every column, so rarer spellings are left to the careful parse.
_COMMON_MARKERS = ("", "NA", "N/A", "NaN", "NULL", "n/a", "nan", "null", "?")
_ADDS_UP = "holds the sums of other rows."


@dataclass(frozen=True)
class CsvPiece(TextPiece):
    delimiter: str
    #: Only a look at the start of a file, which may end in the middle of a row.
    preview: bool = False
    #: In new data each row gets an answer, so one whose cells are all empty counts too.
    keeps_empty_rows: bool = False
    #: As in `Dialect`.
    quotes_text: bool = False

    def content(self) -> object:
        return super().content(), self.quotes_text

    def dialect(self) -> str:
        return self.delimiter

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        text = Text(self.segments, self.folder)
        multiline = self._check_quotes(text)
        text.check_whole()
        data = text.data
        if self.keeps_empty_rows and len(self.names) == 1:
            data = with_empty_cells(data, self.delimiter)
        is_aligned = self.delimiter == " "  # then a run of spaces could pass for empty cells
        columns = None if is_aligned else self._as_guessed(data, multiline)
        parsed = data
        for header in {segment.header for segment in self.segments} - {""}:
            if _may_hold(columns, header):
                data = without_lines(data, header.encode(), self.delimiter)
        if columns is None or data is not parsed or _looks_untidy(columns):
            text.check_utf8()
            data, misfits = tidy(data, self.delimiter, len(self.names), self.keeps_empty_rows)
            for line, count in misfits[: MOST_FAULTS + 1].tolist():
                faults.append(Fault(*text.place(line), *_misfit(count, len(self.names))))
            if data is not parsed or is_aligned:
                columns = self._as_guessed(data, multiline)
            try:
                columns = columns or self._columns(data, True, guessed=False)
            except pa.ArrowInvalid as error:
                raise text.error(0, f"a row from here on is not CSV ({error}).", "Check its quotes.") from None
        lines = cache(partial(row_lines, data, self.delimiter))
        inspect = None if self.preview or self.load.skip_last == 0 else partial(self._totals, text, lines)
        yield Parsed(columns, lambda row: text.place(lines()[row]), inspect=inspect)

    def _totals(self, text: Text, lines: Callable[[], Array], batch: Batch) -> dict[int, tuple[Any, ...]]:
        """The fact, the remedy and the cure for each row of totals."""
        starts = np.searchsorted(lines(), text.firsts) if len(self.segments) > 1 else np.zeros(1, np.intp)
        stops = np.append(starts[1:], len(batch))
        faults: dict[int, tuple[Any, ...]] = {}
        has_end = self.segments[-1].last and self.load.skip_last is None
        for row, is_plain in totals.find(batch, starts, self.segments[0].first, has_end):
            file = int(np.searchsorted(stops, row, "right"))
            segment = self.segments[file]
            skip_last = int(stops[file]) - row + (self.load.skip_last or segment.footnotes)
            if not segment.last or row < stops[file] - 1:
                faults[row] = _ADDS_UP, _total_or_row("on-error: skip"), None
            elif is_plain:
                remedy = f"Set `skip-last: {skip_last}` in load."
                faults[row] = "is a row of totals.", remedy, {"skip_last": skip_last}
            else:
                faults[row] = _ADDS_UP, _total_or_row(f"skip-last: {skip_last}"), None
        return faults

    def _check_quotes(self, text: Text) -> bool:
        """Returns whether a cell has a line break in it."""
        if b'"' not in text.data or close_on_their_lines(text.data, self.delimiter):
            return False
        quotes = Quotes.find(text.data, self.delimiter).multiline(np.frombuffer(text.data, np.uint8))
        if not len(quotes.opens):
            return False
        if self.preview and quotes.closes[-1] == len(text.data):
            text.data = text.data[: text.data.rfind(b"\n", 0, quotes.opens[-1]) + 1]
            return self._check_quotes(text)
        into_next_file = quotes.opens[
            np.not_equal(*np.searchsorted(text.starts, [quotes.opens, quotes.closes], "right"))
        ]
        faults = [quotes.first_runaway(text.data, self.delimiter), *into_next_file[:1].tolist()]
        if offsets := [offset for offset in faults if offset is not None]:
            raise text.error(min(offsets), *UNCLOSED)
        return True

    def _as_guessed(self, data: bytes, multiline: bool) -> dict[str, pa.Array] | None:
        with suppress(pa.ArrowInvalid):
            return self._columns(data, multiline, guessed=True)
        return None

    def _columns(self, data: bytes, one_block: bool, guessed: bool) -> dict[str, pa.Array]:
        """Columns that are `guessed` to hold fractions are parsed as such, and all others as text."""
        # Arrow knows the columns by their positions, since a header's names may be empty or the same.
        kept = {str(position): name for position, name in enumerate(self.names.values()) if name is not None}
        if not data or data.isspace():
            return {name: arrow.strings([]) for name in kept.values()}
        requests = {position: self.requests.get(name) for position, name in kept.items() if guessed}
        marks = {
            position: request.decimal
            for position, request in requests.items()
            if request and request.type == "number" and request.decimal
        }
        decimal, number, string = next(iter(marks.values()), "."), pa.float64(), pa.string()
        markers = () if isinstance(self.load.missing, dict) else self.load.markers("")
        # Arrow loses a byte where a block ends inside a quoted CRLF, so line breaks in cells need one block.
        size = len(data) + 1 if one_block else max(_BLOCK, 2048 * len(self.names))
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=size, column_names=list(map(str, range(len(self.names))))),
            csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=one_block),
            csv.ConvertOptions(
                column_types={position: number if marks.get(position) == decimal else string for position in kept},
                include_columns=list(kept),
                null_values=[*(("", "NA") if self.quotes_text else _COMMON_MARKERS), *markers],
                strings_can_be_null=self.quotes_text,
                quoted_strings_can_be_null=not self.quotes_text,
                decimal_point=decimal,
            ),
        )
        return dict(zip(kept.values(), map(arrow.whole, table.combine_chunks().columns), strict=True))


def _total_or_row(leave_out: str) -> str:
    return choices({leave_out: "it is left out, as a total", "skip-last: 0": "it is a row"})


@cache  # a million bad rows share their message
def _misfit(count: int, columns: int) -> tuple[str, str]:
    remedy = "Mend the row, or set `on-error: skip`. For notes at the end of the file, set `skip-last`."
    return f"has {count} cell{'s' * (count != 1)}, but there are {columns} columns.", remedy


def _may_hold(columns: dict[str, pa.Array] | None, header: str) -> bool:
    """Where a column was parsed as numbers, no row is a header of words. That spares clean files the search."""
    has_floats = any(cells.type == pa.float64() for cells in (columns or {}).values())
    return not has_floats or bool(re.search(r'(?:^|[\s",;|])-?\d', header))


def _looks_untidy(columns: dict[str, pa.Array]) -> bool:
    """Whether a parse that succeeded may still hold padding, or rows of nothing but delimiters."""
    texts = [cells for cells in columns.values() if cells.type == pa.string()]
    if any(map(digits.is_padded, texts)):
        return True
    empty: Any = True
    for cells in columns.values():
        if cells.type == pa.string():
            empty = empty & (digits.lengths(cells) == 0)
        else:
            empty = empty & (False if (valid := arrow.validity(cells)) is None else ~valid)
        if not np.any(empty):
            return False
    return True
