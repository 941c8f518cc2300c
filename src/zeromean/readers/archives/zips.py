"""A zip's directory. `zipfile` takes several times as long, and cannot read what macOS writes past 4 GB."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from zeromean.readers.archives.members import ENCRYPTED, Member

# The records of PKWARE's APPNOTE.TXT, 4.3.12 to 4.3.16, less the fields that are not needed.
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_END = struct.Struct("<12xII2x")
_END64 = struct.Struct("<4s36xQQ20x")  # with its locator
_LONGEST_COMMENT, _WRAP = 0xFFFF, 1 << 32
_IN_EXTRA = _WRAP - 1


def members(file: BinaryIO, location: str) -> Iterator[tuple[str, Member]]:
    """Raises ValueError or struct.error for damage."""
    start, length, stated_start, is_zip64 = _find_directory(file)
    # Archive Utility on macOS has let offsets wrap at 4 GB, in place of using zip64.
    wraps = not is_zip64 and start >= _WRAP
    shift = (start - stated_start) % _WRAP if wraps else start - stated_start
    file.seek(start)
    directory, at, previous = file.read(length), 0, 0
    while at < length:
        mark, flags, method, crc, packed, size, name_size, extra_size, comment_size, offset = _ENTRY.unpack_from(
            directory, at
        )
        if mark != b"PK\1\2":
            raise ValueError("its directory is broken")
        name_at = at + _ENTRY.size
        extra_at = name_at + name_size
        at = extra_at + extra_size + comment_size
        if _IN_EXTRA in (size, packed, offset):
            size, packed, offset = _widened((size, packed, offset), directory[extra_at : extra_at + extra_size])
        if wraps and offset < previous:
            shift += _WRAP
        previous = offset
        if not 0 <= offset + shift < start:
            raise ValueError("its directory points outside it")
        try:
            name = directory[name_at:extra_at].decode()  # macOS writes UTF-8 and does not say so
        except UnicodeDecodeError:
            name = directory[name_at:extra_at].decode("cp437")
        if not name.endswith(("/", "\\")):
            yield name, Member(location, offset + shift, packed, size, ENCRYPTED if flags & 1 else method, crc)


def _find_directory(file: BinaryIO) -> tuple[int, int, int, bool]:
    """Where it starts, its length, where the zip says that it starts, and whether that is said in 64 bits."""
    tail_at = max(file.seek(0, os.SEEK_END) - _LONGEST_COMMENT - _END.size - _END64.size, 0)
    file.seek(tail_at)
    tail = file.read()
    if (end := tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)) < 0:
        raise ValueError("it has no directory at its end")
    length, stated_start = _END.unpack_from(tail, end)
    if is_zip64 := end >= _END64.size and tail.startswith(b"PK\6\6", end - _END64.size):
        end -= _END64.size
        _, length, stated_start = _END64.unpack_from(tail, end)
    if length > tail_at + end:
        raise ValueError("its directory is broken")
    return tail_at + end - length, length, stated_start, is_zip64


def _widened(numbers: tuple[int, ...], extra: bytes) -> list[int]:
    """The numbers, with those too large for 32 bits taken from the zip64 field."""
    while extra and not extra.startswith(b"\1\0"):
        extra = extra[4 + int.from_bytes(extra[2:4], "little") :]
    wide = iter(struct.unpack_from(f"<{numbers.count(_IN_EXTRA)}Q", extra, 4))
    return [next(wide) if number == _IN_EXTRA else number for number in numbers]
