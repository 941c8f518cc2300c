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


class Scanned(NamedTuple):
    digest: str
    lines: int
    #: If the block's first line starts outside quotes, and if inside: the offset of its first row with the lines
    #: before that, and whether its last line ends inside.
    ways: tuple[tuple[int | None, int, bool], ...]


def scan(block: Block) -> Scanned:
    """Hashes a block, and looks at the lines that start in it. Only the blocks before can tell which way is true."""
    text, (file, dialect, *_) = block.text, block.text
    skew = min(block.start, 1)  # the byte before tells whether a line starts here
    data = storage.read(file.location, block.start - skew, block.start + BLOCK + (1 << 16))
    own = digest(memoryview(data)[skew : skew + BLOCK])
    begin = (
        text.start - block.start + skew if block.start <= text.start else data.find(b"\n", 0, BLOCK) + 1 or len(data)
    )
    if begin >= min(skew + BLOCK, text.stop - block.start + skew):
        return Scanned(own, 0, ((None, 0, False), (None, 0, True)))
    end = data.find(b"\n", skew + BLOCK - 1) + 1
    if not end and block.start - skew + len(data) < file.stamp[0]:
        data += storage.read(file.location, block.start - skew + len(data), block.start + BLOCK + ROW_LIMIT)
        end = data.find(b"\n", skew + BLOCK - 1) + 1
    end, offset = end or len(data), block.start - skew + begin
    lines = _count_lines(np.frombuffer(data, np.uint8)[begin:end])
    if dialect is None or data.find(b'"', begin, end) < 0:
        return Scanned(own, lines, ((offset, 0, False), (None, 0, True)))
    data = data[begin:end]
    row = quoting.first_row_from_inside(data, dialect.delimiter)
    start, before = (None, 0) if row is None else (offset + row, data.count(b"\n", 0, row))
    from_outside, from_inside = quoting.ends_inside(data, dialect.delimiter)
    return Scanned(own, lines, ((offset, 0, from_outside), (start, before, from_inside)))


def _count_lines(text: Array) -> int:
    """A slab at a time stays in the processor's cache, which makes it several times as fast as `bytes.count`."""
    return sum(int(np.count_nonzero(text[at : at + _SLAB] == NEWLINE)) for at in range(0, len(text), _SLAB))


def cut(text: TextFile, blocks: list[Scanned], blocks_each: int) -> Iterator[Segment]:
    digests = tuple(block.digest for block in blocks) or (str(text.digest),)
    lines, header = (text.dialect.lines, text.dialect.header) if text.dialect else (0, "")
    cuts, inside = [(text.start, lines)], False
    for at, block in enumerate(blocks):
        offset, before, inside = block.ways[inside]
        if offset is not None and cuts[-1][0] < offset < text.stop and at - cuts[-1][0] // BLOCK >= blocks_each:
            cuts.append((offset, lines + before))
        lines += block.lines
    for (start, before), stop in zip(cuts, [*(offset for offset, _ in cuts[1:]), text.stop], strict=True):
        # After a quote that never closes, no row starts. The parser names its line, so the rest need not be read.
        overlong = stop - start > blocks_each * BLOCK + ROW_LIMIT
        stop = start + blocks_each * BLOCK + ROW_LIMIT if overlong else stop
        hashes = digests[start // BLOCK : (stop - 1) // BLOCK + 1]
        first, last = start == text.start, stop == text.stop
        yield Segment(text.file, start, stop, before, first, last, hashes, overlong, header, len(text.footnotes))
