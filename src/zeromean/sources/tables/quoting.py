"""Which bytes of a CSV lie inside quotes, by Arrow's rules but without a pass over each byte in Python.

A run of an even number of quotes changes nothing. An odd run at the start of a cell opens or closes one.
Any other odd run closes a quoted cell, or is plain text, as in `5" nail`: either way what follows is outside.
"""

from dataclasses import dataclass

import numpy as np

from zeromean.core.batch import Array, Flags

QUOTE, NEWLINE, RETURN, SPACE, TAB = b'"\n\r \t'
UNCLOSED = "a quote opens here and never closes.", 'Close it. Inside a quoted cell, a quote is written twice: "".'


@dataclass(frozen=True)
class Quotes:
    """Cell `n` is open from `opens[n]` to `closes[n]`, which is the text's length if it never closes."""

    opens: Array
    closes: Array

    @classmethod
    def find(cls, data: bytes, delimiter: str, inside: bool = False) -> "Quotes":
        """`data` starts at the start of a line, which may be `inside` a quoted cell."""
        text = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(text == QUOTE) if b'"' in data else np.zeros(0, np.intp)
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        lengths = np.diff(firsts, append=len(quotes))
        odd = lengths & 1 == 1
        starts, ends = quotes[firsts[odd]], quotes[(firsts + lengths - 1)[odd]]
        toggles = _between_cells(neighbours(text, starts, -1, delimiter), delimiter)
        count = np.cumsum(toggles)
        open_after = np.remainder(count - np.maximum.accumulate(np.where(toggles, -int(inside), count)), 2) == 1
        open_before = np.concatenate([[inside], open_after[:-1]])[: len(open_after)]
        opens = np.concatenate([[-1] if inside else [], starts[open_after & ~open_before]]).astype(np.intp)
        closes = ends[open_before & ~open_after]
        return cls(opens, closes if len(closes) == len(opens) else np.append(closes, len(text)))

    def cover(self, places: Array) -> Flags:
        """Whether each of the sorted places is inside."""
        if not len(self.opens):
            return np.zeros(len(places), bool)
        cell = np.searchsorted(self.opens, places) - 1
        return (cell >= 0) & (places < self.closes[cell])

    def outside(self, text: Array, byte: int) -> Array:
        places = np.flatnonzero(text == byte)
        return places[~self.cover(places)] if len(self.opens) else places

    def multiline(self, text: Array) -> "Quotes":
        """Those with a line break in them."""
        breaks = np.flatnonzero(text == NEWLINE)
        broken = np.searchsorted(breaks, self.opens) < np.searchsorted(breaks, self.closes)
        return Quotes(self.opens[broken], self.closes[broken])

    def first_runaway(self, data: bytes, delimiter: str) -> int | None:
        """Where a quote opens that runs on, over lines, to the end or to the quote that opens another cell."""
        text = np.frombuffer(data, np.uint8)
        long = self.multiline(text)
        ends_cell = _between_cells(neighbours(text, long.closes, 1, delimiter), delimiter)
        runaways = long.opens[~ends_cell | (long.closes == len(text))]
        return int(runaways[0]) if len(runaways) else None


def _between_cells(text: Array, delimiter: str) -> Flags:
    between: Flags = (text == ord(delimiter)) | (text == NEWLINE) | (text == RETURN)
    return between


def neighbours(text: Array, places: Array, step: int, delimiter: str) -> Array:
    """The nearest byte before or after each place that is no padding. Past the ends it is a newline."""
    found, pending, at = np.full(len(places), NEWLINE, np.uint8), np.arange(len(places)), places + step
    for _ in range(1024):  # no export pads a cell by more
        within = (at >= 0) & (at < len(text))
        pending, at = pending[within], at[within]
        found[pending] = nearest = text[at]
        padded = ((nearest == SPACE) | (nearest == TAB)) & (nearest != ord(delimiter))
        if not padded.any():
            break
        found[pending[padded]] = NEWLINE
        pending, at = pending[padded], at[padded] + step
    return found
