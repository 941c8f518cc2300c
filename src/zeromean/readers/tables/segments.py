"""Hashes a text file block by block on all cores, and finds where its rows can be cut apart."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.hashing import BLOCK, digest
from zeromean.readers.tables import quoting
from zeromean.readers.tables.piece import Stamped
from zeromean.readers.tables.quoting import NEWLINE
from zeromean.readers.tables.textfile import ROW_LIMIT, TextFile
from zeromean.system import storage

_SLAB = 1 << 18


class Segment(NamedTuple):
    """Whole rows of one file."""

    file: Stamped
    start: int
    stop: int
    #: The lines before it.
    lines: int
    first: bool
    last: bool
    #: The hashes of the blocks that it lies in.
    digests: tuple[str, ...]
    #: Cut off in the middle of a row that is past the limit.
    overlong: bool = False
    #: As in `Dialect`, and the count of the file's footnotes.
    header: str = ""
    footnotes: int = 0

    def read(self) -> bytes:
        data = storage.read(self.file.location, self.start, self.stop)
        self.file.check_unchanged()
        return data if data.endswith(b"\n") or not data else data + b"\n"


class Block(NamedTuple):
    text: TextFile
    start: int

    def __str__(self) -> str:
        return self.text.file.name


class Boundary(NamedTuple):
    """Where the first row that starts in a block does, and how the block's last line ends."""

    offset: int | None
    lines_before: int
    ends_in_quotes: bool


class Scanned(NamedTuple):
    digest: str
    lines: int
    #: If the block's first line starts outside a quoted cell, and if inside one. Only the blocks before can tell.
    from_outside: Boundary
    from_inside: Boundary


#: With no quote in a block, a cell that is open at its start stays open.
_STILL_INSIDE = Boundary(None, 0, ends_in_quotes=True)


def scan(block: Block) -> Scanned:
    """Hashes a block, and counts the lines that start in it."""
    text, file, dialect = block.text, block.text.file, block.text.dialect
    origin = max(block.start - 1, 0)  # the byte before tells whether a line starts here
    data = storage.read(file.location, origin, block.start + BLOCK + (1 << 16))
    block_end = block.start + BLOCK - origin
    block_digest = digest(memoryview(data)[block_end - BLOCK : block_end])

    first_line = data.find(b"\n", 0, BLOCK) + 1 or len(data)
    begin = text.start - origin if block.start <= text.start else first_line
    if begin >= min(block_end, text.stop - origin):
        return Scanned(block_digest, 0, Boundary(None, 0, ends_in_quotes=False), _STILL_INSIDE)
    if data.find(b"\n", block_end - 1) < 0 and origin + len(data) < file.stamp[0]:  # its last line is very long
        data += storage.read(file.location, origin + len(data), block.start + BLOCK + ROW_LIMIT)
    end = data.find(b"\n", block_end - 1) + 1 or len(data)

    lines, offset = _count_lines(np.frombuffer(data, np.uint8)[begin:end]), origin + begin
    if dialect is None or data.find(b'"', begin, end) < 0:
        return Scanned(block_digest, lines, Boundary(offset, 0, ends_in_quotes=False), _STILL_INSIDE)
    return Scanned(block_digest, lines, *_boundaries(data[begin:end], offset, dialect.delimiter))


def _boundaries(lines: bytes, offset: int, delimiter: str) -> tuple[Boundary, Boundary]:
    """Of lines with quotes in them, which start at this offset in their file: from outside a cell, and from inside."""
    open_from_outside, open_from_inside = quoting.ends_inside(lines, delimiter)
    from_outside = Boundary(offset, 0, open_from_outside)
    row = quoting.first_row_from_inside(lines, delimiter)
    if row is None:
        return from_outside, Boundary(None, 0, open_from_inside)
    return from_outside, Boundary(offset + row, lines.count(b"\n", 0, row), open_from_inside)


def _count_lines(text: Array) -> int:
    """A slab at a time stays in the processor's cache, which makes it several times as fast as `bytes.count`."""
    slabs = (text[start : start + _SLAB] for start in range(0, len(text), _SLAB))
    return sum(int(np.count_nonzero(slab == NEWLINE)) for slab in slabs)


def cut(text: TextFile, blocks: list[Scanned], blocks_per_segment: int) -> Iterator[Segment]:
    """Cuts a file between rows, into segments of about so many blocks."""
    digests = tuple(block.digest for block in blocks) or (str(text.digest),)
    lines, header = (text.dialect.lines, text.dialect.header) if text.dialect else (0, "")
    starts, lines_before, is_inside = [text.start], [lines], False
    for number, block in enumerate(blocks):
        boundary = block.from_inside if is_inside else block.from_outside
        is_due = number - starts[-1] // BLOCK >= blocks_per_segment
        if is_due and boundary.offset is not None and starts[-1] < boundary.offset < text.stop:
            starts.append(boundary.offset)
            lines_before.append(lines + boundary.lines_before)
        lines, is_inside = lines + block.lines, boundary.ends_in_quotes

    # After a quote that never closes, no row starts. The parser names its line, so the rest need not be read.
    most_bytes = blocks_per_segment * BLOCK + ROW_LIMIT
    for start, next_start, lines in zip(starts, [*starts[1:], text.stop], lines_before, strict=True):
        stop = min(next_start, start + most_bytes)
        hashes = digests[start // BLOCK : (stop - 1) // BLOCK + 1]
        first, last, overlong = start == text.start, stop == text.stop, stop < next_start
        yield Segment(text.file, start, stop, lines, first, last, hashes, overlong, header, len(text.footnotes))
