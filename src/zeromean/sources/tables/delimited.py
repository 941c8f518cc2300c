"""Parses a piece of CSV: at Arrow's full speed if it is clean, and with care if it is not."""

from collections.abc import Iterator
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
from zeromean.sources.tables.cells import is_padded
from zeromean.sources.tables.lines import Text, TextPiece
from zeromean.sources.tables.numbers import SPELLED_MARKERS
from zeromean.sources.tables.piece import Parsed
from zeromean.sources.tables.quoting import NEWLINE, RETURN, Quotes, neighbours
from zeromean.sources.tables.tidy import row_lines, tidy
from zeromean.sources.tables.totals import totals

_BLOCK = 1 << 19  # Arrow parses fastest in blocks that fit the processor's cache


@dataclass(frozen=True)
class CsvPiece(TextPiece):
    delimiter: str
    #: Only a look at the start of a file, which may end in the middle of a row.
    glance: bool = False

    def dialect(self) -> str:
        return self.delimiter

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        text = Text(self.segments, self.folder)
        multiline = self._check_quotes(text)
        text.check_whole()
        data, columns = text.data, None
        with suppress(pa.ArrowInvalid):
            columns = self._columns(data, multiline, guessed=True)
        if columns is None or _looks_untidy(columns):
            text.check_utf8()
            data, misfits = tidy(data, self.delimiter, len(self.names))
            faults += [Fault(*text.place(line), *self._misfit(count)) for line, count in misfits]
            if data is not text.data:
                columns = None
                with suppress(pa.ArrowInvalid):
                    columns = self._columns(data, multiline, guessed=True)
            columns = columns or self._columns(data, True, guessed=False)
        lines = cache(partial(row_lines, data, self.delimiter))
        inspect = None
        if self.load.skip_last is None and self.segments[-1].last:
            firsts = np.searchsorted(lines(), text.firsts) if len(self.segments) > 1 else np.zeros(1, np.intp)
            inspect = partial(self._totals, firsts)
        yield Parsed(columns, lambda row: text.place(lines()[row]), inspect=inspect)

    def _misfit(self, count: int) -> tuple[str, str]:
        remedy = "Mend the row, or set `on-error: skip`. For notes at the end of the file, set `skip-last`."
        return f"has {count} cell{'s' * (count != 1)}, but there are {len(self.names)} columns.", remedy

    def _totals(self, firsts: Array, batch: Batch) -> dict[int, tuple[str, str]]:
        return totals(
            batch, firsts, np.append(firsts[1:], len(batch)), np.array([each.first for each in self.segments])
        )

    def _check_quotes(self, text: Text) -> bool:
        """Returns whether a cell has a line break in it."""
        if b'"' not in text.data:
            return False
        codes, quotes = np.frombuffer(text.data, np.uint8), Quotes.find(text.data, self.delimiter)
        breaks = np.flatnonzero(codes == NEWLINE)
        first, last = np.searchsorted(breaks, quotes.opens), np.searchsorted(breaks, quotes.closes)
        multiline = first < last
        opens, closes = quotes.opens[multiline], quotes.closes[multiline]
        # An open quote runs on to the end, into the next file, or to the quote that opens another cell.
        runaway = ~np.isin(neighbours(codes, closes, 1, self.delimiter), [ord(self.delimiter), NEWLINE, RETURN])
        runaway |= np.searchsorted(text.firsts, first[multiline], "right") != np.searchsorted(
            text.firsts, last[multiline], "right"
        )
        if len(closes) and closes[-1] == len(codes):
            runaway[-1] = not self.glance
            if self.glance:
                text.data = text.data[: text.data.rfind(b"\n", 0, opens[-1]) + 1]
                return self._check_quotes(text)
        if runaway.any():
            remedy = 'Close it. Inside a quoted cell, a quote is written twice: "".'
            raise text.error(int(opens[runaway][0]), "a quote opens here and never closes.", remedy)
        return bool(multiline.any())

    def _columns(self, data: bytes, one_block: bool, guessed: bool) -> dict[str, pa.Array]:
        """Columns that are `guessed` to hold fractions are parsed as such, and all others as text."""
        kept = {str(at): name for at, name in enumerate(self.names.values()) if name is not None}
        if not data.strip():
            return {name: arrow.strings([]) for name in kept.values()}
        wishes = {at: self.wishes.get(name) for at, name in kept.items() if guessed}
        marks = {at: wish.decimal for at, wish in wishes.items() if wish and wish.type == "number" and wish.decimal}
        decimal, number, string = next(iter(marks.values()), "."), pa.float64(), pa.string()
        markers = () if isinstance(self.load.missing, dict) else self.load.markers("")
        # Arrow loses a byte where a block ends inside a quoted CRLF, so line breaks in cells need one block.
        size = len(data) + 1 if one_block else max(_BLOCK, 4096 * len(self.names))
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=size, column_names=list(map(str, range(len(self.names))))),
            csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=one_block),
            csv.ConvertOptions(
                column_types={at: number if marks.get(at) == decimal else string for at in kept},
                include_columns=list(kept),
                null_values=[*SPELLED_MARKERS, *markers],
                decimal_point=decimal,
            ),
        )
        columns = table.combine_chunks().columns
        return {
            name: cells.chunk(0) if cells.num_chunks else pa.nulls(0)
            for name, cells in zip(kept.values(), columns, strict=True)
        }


def _looks_untidy(columns: dict[str, pa.Array]) -> bool:
    """Whether a parse that succeeded may still hold padding, or rows of nothing but delimiters."""
    texts = [cells for cells in columns.values() if cells.type == pa.string()]
    if any(map(is_padded, texts)):
        return True
    empty: Any = True
    for cells in columns.values():
        if cells.type == pa.string():
            empty = empty & (np.diff(np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)) == 0)
        else:
            empty = empty & (False if (valid := arrow.validity(cells)) is None else ~valid)
        if not np.any(empty):
            return False
    return True
