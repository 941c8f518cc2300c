"""Which bytes of a CSV lie inside quotes, by Arrow's rules but without a pass over each byte in Python.

A run of an even number of quotes changes nothing. An odd run at the start of a cell opens or closes one.
Any other odd run closes a quoted cell, or is plain text, as in `5" nail`: either way what follows is outside.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from zeromean.core.batch import Array, Flags

QUOTE, NEWLINE, RETURN, SPACE, TAB = b'"\n\r \t'
_FEW_BYTES = 1 << 15
_SLAB = 1 << 18  # bytes at a time, so that their flags stay in the processor's cache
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
        apart = np.ones(len(quotes) + 1, bool)
        apart[1:-1] = np.diff(quotes) > 1
        starts, ends = quotes[apart[:-1]], quotes[apart[1:]]
        odd = (ends - starts) & 1 == 0
        # The state at the start counts as a run before the text.
        toggles = np.append(inside, _between_cells(neighbours(text, starts[odd], -1, delimiter), delimiter))
        is_open = _every_other(toggles)
        opens, closes = np.append(-1, starts[odd])[is_open], ends[odd][is_open[:-1]]
        return cls(opens, np.append(closes, len(text)) if is_open[-1] else closes)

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
        breaks, broken = np.flatnonzero(text == NEWLINE), np.zeros(len(self.opens), bool)
        broken[np.searchsorted(self.opens, breaks[self.cover(breaks)]) - 1] = True
        return Quotes(self.opens[broken], self.closes[broken])

    def first_runaway(self, data: bytes, delimiter: str) -> int | None:
        """Where a quote opens that runs on, over lines, to the end or to the quote that opens another cell."""
        text = np.frombuffer(data, np.uint8)
        long = self.multiline(text)
        ends_cell = _between_cells(neighbours(text, long.closes, 1, delimiter), delimiter)
        runaways = long.opens[~ends_cell | (long.closes == len(text))]
        return int(runaways[0]) if len(runaways) else None


def close_on_their_lines(data: bytes, delimiter: str) -> bool:
    """A quick proof that no cell has a line break in it. It fails for stray or padded quotes, which need `Quotes`.

    As in simdjson (Langdale and Lemire, 2019), a prefix XOR over a bitmap of the quotes gives the bytes inside them.

    >>> close_on_their_lines(b'"a""b",1\\n', ","), close_on_their_lines(b'"a\\nb",1\\n', ",")
    (True, False)
    """
    text = np.frombuffer(data, np.uint8)
    quotes, breaks, delimiters = (_bitmap(text, byte) for byte in (QUOTE, NEWLINE, ord(delimiter)))
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    starts_inside = np.bitwise_xor.accumulate(inside[:-1] >> 63)
    inside[1:] ^= -starts_inside  # minus one has all bits set

    # That holds only if each opening quote starts a cell, or is the second of a doubled one.
    before_opening = delimiters | breaks | quotes
    may_open = (before_opening << 1) | np.append(np.uint64(1), before_opening[:-1] >> 63)
    return not (inside & (breaks | (quotes & ~may_open))).any()


def _bitmap(text: Array, byte: int) -> Array:
    """Where the byte is, in words of 64 bits, with the first place in the lowest bit."""
    packed = np.zeros(8 * ceil(len(text) / 64), np.uint8)
    for start in range(0, len(text), _SLAB):
        bits = np.packbits(text[start : start + _SLAB] == byte, bitorder="little")
        packed[start // 8 : start // 8 + len(bits)] = bits
    return packed.view("<u8")


def first_row_from_inside(data: bytes, delimiter: str) -> int | None:
    """Where the first row starts if the lines begin inside a cell. Their first few mostly tell."""
    for lines in (data[: data.rfind(b"\n", 0, _FEW_BYTES) + 1], data):
        if len(ends := Quotes.find(lines, delimiter, True).outside(np.frombuffer(lines, np.uint8), NEWLINE)):
            return int(ends[0]) + 1
    return None


def ends_inside(data: bytes, delimiter: str) -> tuple[bool, bool]:
    """Whether the lines end inside a cell if they begin outside one, and if inside.

    Their last few tell if they end alike both ways, as they do after one closing quote.
    """
    for lines in (data[data.rfind(b"\n", 0, -_FEW_BYTES) + 1 :], data):
        outside, inside = (len(lines) in Quotes.find(lines, delimiter, way).closes[-1:] for way in (False, True))
        if outside == inside:
            break
    return outside, inside


def _between_cells(text: Array, delimiter: str) -> Flags:
    between: Flags = (text == ord(delimiter)) | (text == NEWLINE) | (text == RETURN)
    return between


def _every_other(flags: Flags) -> Flags:
    """The first, third, fifth... of each run of set flags."""
    later = np.flatnonzero(flags[1:] & flags[:-1]) + 1
    second = np.maximum.accumulate(np.where(np.diff(later, prepend=-1) > 1, later, 0))
    result = flags.copy()
    result[later[(later - second) & 1 == 0]] = False
    return result


def neighbours(text: Array, places: Array, step: int, delimiter: str) -> Array:
    """The nearest byte before or after each place that is not padding. Past the ends it is a newline."""

    def is_padding(found: Array) -> Array:
        padding: Array = ((found == SPACE) | (found == TAB)) & (found != ord(delimiter))
        return padding

    found = _bytes_at(text, places + step)
    pending = np.flatnonzero(is_padding(found))
    for distance in range(2, 1025):  # no export pads a cell by more
        if not len(pending):
            break
        found[pending] = _bytes_at(text, places[pending] + distance * step)
        pending = pending[is_padding(found[pending])]
    found[pending] = NEWLINE
    return found


def _bytes_at(text: Array, places: Array) -> Array:
    found: Array = text.take(places, mode="clip")
    found[(places < 0) | (places >= len(text))] = NEWLINE
    return found
