"""Makes the bytes of a messy CSV clean, with every line left at its number. A clean file never comes here."""

import re
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.readers.tables.quoting import NEWLINE, QUOTE, RETURN, SPACE, TAB, Quotes


class Tidied(NamedTuple):
    data: bytes
    #: The rows that were taken out for their number of cells: line from 0, and that number.
    misfits: Array


def tidy(data: bytes, delimiter: str, width: int, keeps_empty_rows: bool = False) -> Tidied:
    """Removes padding around cells, rows with no content, empty cells past the last column, and misfit rows."""
    data = _unpadded(data, delimiter)
    text, quotes = np.frombuffer(data, np.uint8), Quotes.find(data, delimiter)
    starts, stops = _rows(text, quotes)
    delimiters = quotes.outside(text, ord(delimiter))
    first = np.searchsorted(delimiters, starts)
    marks = np.searchsorted(delimiters, stops) - first
    empty = marks == stops - starts
    if keeps_empty_rows:
        empty &= marks < max(width - 1, 1)
    # Where the cells past the last column are empty, the row ends in nothing but delimiters.
    last_cell_end = np.append(delimiters, 0)[np.minimum(first + width - 1, len(delimiters))]
    trailing = (marks >= width) & (stops - last_cell_end == marks - width + 1) & ~empty
    misfit = (marks != width - 1) & ~trailing & ~empty
    cut_from, cut = np.where(trailing, last_cell_end, starts), (empty | trailing | misfit) & (stops > starts)
    if not cut.any():
        return Tidied(data, np.zeros((0, 2), np.intp))
    lines = np.searchsorted(np.flatnonzero(text == NEWLINE), starts[misfit])
    gone = _spans(len(text), cut_from[cut], stops[cut])
    return Tidied(text[~gone | (text == NEWLINE)].tobytes(), np.column_stack([lines, marks[misfit] + 1]))


def without_lines(data: bytes, line: bytes, delimiter: str) -> bytes:
    """Empties the rows that are this very line, as files that were joined repeat their header."""
    if line not in data:
        return data
    matches = list(re.finditer(b"(?m)^(?:\xef\xbb\xbf)?" + re.escape(line) + rb"(?=\r*$)", data))
    if not matches:
        return data
    spans = np.array([match.span() for match in matches])
    starts, stops = spans[~Quotes.find(data, delimiter).cover(spans[:, 0])].T
    text = np.frombuffer(data, np.uint8)
    return bytes(text[~_spans(len(text), starts, stops) | (text == NEWLINE)])


def with_empty_cells(data: bytes, delimiter: str) -> bytes:
    """Writes "" into the blank lines of a table of one column."""
    text = np.frombuffer(data, np.uint8)
    starts, stops = _rows(text, Quotes.find(data, delimiter))
    blank = starts[starts == stops]
    return np.insert(text, blank.repeat(2), QUOTE).tobytes() if len(blank) else data


def row_lines(data: bytes, delimiter: str) -> Array:
    """The line, from 0, on which each row that is not blank starts."""
    text = np.frombuffer(data, np.uint8)
    starts, stops = _rows(text, Quotes.find(data, delimiter))
    return np.searchsorted(np.flatnonzero(text == NEWLINE), starts[stops > starts])


def _rows(text: Array, quotes: Quotes) -> tuple[Array, Array]:
    """Where each row starts and stops, without its line end. The text ends with one."""
    ends, returns = quotes.outside(text, NEWLINE), quotes.outside(text, RETURN)
    if len(lone := returns[text[returns + 1] != NEWLINE]):  # Arrow ends a row there too
        ends = np.union1d(ends, lone)
    starts = np.concatenate([[0], ends + 1])[:-1].astype(np.intp)
    return starts, ends - ((text[ends - 1] == RETURN) & (ends > starts))


def _spans(length: int, starts: Array, stops: Array) -> Array:
    """True within each of the sorted, separate spans."""
    edges = np.concatenate([[0], np.column_stack([starts, stops]).ravel(), [length]])
    return np.repeat(np.arange(len(edges) - 1) & 1 == 1, np.diff(edges))


def _unpadded(data: bytes, delimiter: str) -> bytes:
    text = np.frombuffer(data, np.uint8)
    if delimiter == " " and b"\t" in data:  # tabs line columns up too
        spaced = text.copy()
        spaced[Quotes.find(data.replace(b"\t", b" "), " ").outside(text, TAB)] = SPACE
        text, data = spaced, spaced.tobytes()
    # A return counts as padding too: some programs end a line with two.
    blank = (text == SPACE) | (text == RETURN) | ((text == TAB) & (delimiter != "\t"))
    edges = np.flatnonzero(np.diff(blank, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    before, after = text[starts - 1], text[stops]
    at_end = (before == NEWLINE) | (after == NEWLINE)
    if delimiter == " ":
        starts = starts + ~at_end  # columns lined up with spaces have one delimiter between them
    else:
        beside = at_end | (before == ord(delimiter)) | (after == ord(delimiter))
        starts, stops = starts[beside], stops[beside]
    starts, stops = starts[stops > starts], stops[stops > starts]
    outside = ~Quotes.find(data, delimiter).cover(starts)
    return text[~_spans(len(text), starts[outside], stops[outside])].tobytes() if outside.any() else data
