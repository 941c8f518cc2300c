"""Where an archive keeps a file, and how to read it."""

import io
import struct
from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO

from isal import isal_zlib
from msgspec import Struct

from zeromean.core.errors import BadInput
from zeromean.system import storage

InflateError: type[Exception] = isal_zlib.error  # type: ignore[assignment]
#: How a member is packed, in a zip's numbers.
STORED, DEFLATED, ENCRYPTED = 0, 8, -1

_BLOCK = 1 << 20
#: The signature of the header before a zip member's content, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")


def is_bomb(size: int, packed_size: int) -> bool:
    """Whether it looks like a decompression bomb. Zeros shrink at least 220-fold, and large real data hardly does."""
    return size > 256 << 20 and size > 200 * packed_size


def _damaged() -> BadInput:
    return BadInput("is damaged in its archive.", "Make or download the archive again.")


class Member(Struct, frozen=True, gc=False):
    """One file in an archive. This base class reads a tar's plain file: `size` bytes at `offset`."""

    archive: str
    offset: int
    stored_size: int
    size: int
    method: int

    def start(self, file: BinaryIO) -> int:
        """Where the stored bytes begin."""
        return self.offset

    def read(self, file: BinaryIO) -> bytes:
        return b"".join(self.blocks(file))

    def blocks(self, file: BinaryIO) -> Iterator[bytes]:
        """The content, which is never allowed to outgrow the size that the archive states."""
        if is_bomb(self.size, self.stored_size):
            raise BadInput(f"claims to unpack to {self.size:,} bytes.", "If it does, unpack the archive first.")
        file.seek(self.start(file))
        size = 0
        for block in self._content(file):
            size += len(block)
            if size > self.size:
                break
            yield block
        if size != self.size:
            raise _damaged()

    def _content(self, file: BinaryIO) -> Iterator[bytes]:
        return _next_bytes(file, self.stored_size)


class ZipMember(Member, frozen=True, gc=False):
    """A file in a zip. Its `offset` points at a header, which repeats the name that the zip's directory gives."""

    crc: int
    name_crc: int

    def start(self, file: BinaryIO) -> int:
        file.seek(self.offset)
        signature, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
        if signature != b"PK\3\4" or isal_zlib.crc32(file.read(name_size)) != self.name_crc:
            raise _damaged()
        return int(self.offset + _LOCAL_HEADER.size + name_size + extra_size)

    def _content(self, file: BinaryIO) -> Iterator[bytes]:
        if self.method not in (STORED, DEFLATED):
            raise BadInput("is encrypted, or packed with a method other than deflate.", "Unpack the archive first.")
        stored, crc = _next_bytes(file, self.stored_size), 0
        for block in _inflated(stored) if self.method == DEFLATED else stored:
            crc = isal_zlib.crc32(block, crc)
            yield block
        if crc != self.crc:
            raise _damaged()


class SparseMember(Member, frozen=True, gc=False):
    """A tar's file that is stored without its runs of zeros."""

    #: The start and length of each stored part, within the content.
    parts: tuple[tuple[int, int], ...]

    def _content(self, file: BinaryIO) -> Iterator[bytes]:
        position = 0
        for start, length in (*self.parts, (self.size, 0)):
            for hole in range(position, start, _BLOCK):
                yield bytes(min(start - hole, _BLOCK))
            yield from _next_bytes(file, length)
            position = start + length


class BrokenLink(Member, frozen=True, gc=False):
    """A tar's link to something that the tar does not hold."""

    target: str

    def _content(self, file: BinaryIO) -> Iterator[bytes]:
        remedy = "Pack it again with `tar --dereference`."
        raise BadInput(f"is a link to {self.target!r}, which is not in the archive.", remedy)


def _next_bytes(file: BinaryIO, count: int) -> Iterator[bytes]:
    while count > 0 and (block := file.read(min(count, _BLOCK))):
        count -= len(block)
        yield block


def _inflated(blocks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-15)
    try:
        for block in blocks:
            while block and not inflater.eof:
                yield inflater.decompress(block, 16 * _BLOCK)
                block = inflater.unconsumed_tail
        if not inflater.eof:
            yield inflater.flush()
    except InflateError:
        raise _damaged() from None


def read_members(members: list[Member]) -> Iterator[bytes | BadInput]:
    """Yields each member's content, or the error that reading it gave."""
    for archive, neighbours in groupby(members, lambda member: member.archive):
        with storage.at(archive).open(archive) as file:
            for member in neighbours:
                try:
                    yield member.read(file)
                except BadInput as error:
                    yield error


class MemberStream(io.RawIOBase):
    """A member's content as a file that is read in order."""

    def __init__(self, member: Member) -> None:
        self._file = storage.at(member.archive).open(member.archive)
        self._blocks, self._rest = filter(None, member.blocks(self._file)), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
