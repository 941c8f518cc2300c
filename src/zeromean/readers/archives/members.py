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

_BLOCK = 1 << 20
InflateError: type[Exception] = isal_zlib.error  # type: ignore[assignment]
_DAMAGED = "is damaged in its archive.", "Make or download the archive again."
_STORED, _DEFLATED, ENCRYPTED = 0, 8, -1


def is_absurd(size: int, packed_size: int) -> bool:
    """No real file of this size shrinks so well. Zeros, the stuff of bombs, shrink at least 220-fold."""
    return size > 256 << 20 and size > 200 * packed_size


class Member(Struct, frozen=True, gc=False):
    """Where an archive keeps one file."""

    archive: str
    offset: int
    stored_size: int
    size: int
    #: A zip's method and CRC-32. There `offset` points at the member's header.
    method: int | None = None
    crc: int = 0

    def start(self, file: BinaryIO) -> int:
        if self.method is None:
            return self.offset
        file.seek(self.offset)
        header = file.read(30)
        if len(header) < 30 or not header.startswith(b"PK\3\4"):
            raise BadInput(*_DAMAGED)
        name_size, extra_size = struct.unpack_from("<HH", header, 26)
        return int(self.offset + 30 + name_size + extra_size)

    def read(self, file: BinaryIO) -> bytes:
        if is_absurd(self.size, self.stored_size):
            raise BadInput(f"claims to unpack to {self.size:,} bytes.", "If it does, unpack the archive first.")
        if self.method is not None:
            return b"".join(self.blocks(file))
        file.seek(self.offset)
        return file.read(self.size)

    def blocks(self, file: BinaryIO) -> Iterator[bytes]:
        """The content, which is never allowed to outgrow the size that the archive states."""
        if self.method not in (None, _STORED, _DEFLATED):
            raise BadInput("is encrypted, or packed with a method other than deflate.", "Unpack the archive first.")
        file.seek(self.start(file))
        inflater, left, size, crc = isal_zlib.decompressobj(-15), self.stored_size, 0, 0
        try:
            while size <= self.size and (data := file.read(min(left, _BLOCK))):
                left -= len(data)
                while data and size <= self.size:
                    block = inflater.decompress(data, 16 * _BLOCK) if self.method else data
                    data = inflater.unconsumed_tail if self.method else b""
                    size, crc = size + len(block), isal_zlib.crc32(block, crc)
                    yield block
            if self.method and size < self.size and (block := inflater.flush()):
                size, crc = size + len(block), isal_zlib.crc32(block, crc)
                yield block
        except InflateError:
            size = -1
        if size != self.size or (self.method is not None and crc != self.crc):
            raise BadInput(*_DAMAGED)


def read_members(members: list[Member]) -> Iterator[bytes | BadInput]:
    for archive, neighbours in groupby(members, lambda member: member.archive):
        with storage.at(archive).open(archive) as file:
            for member in neighbours:
                try:
                    yield member.read(file)
                except BadInput as error:
                    yield error


class MemberStream(io.RawIOBase):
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
