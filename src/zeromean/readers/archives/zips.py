"""A zip's members, by `zipfile`, with the checks of its directory that `zipfile` leaves out."""

import os
import struct
import zipfile
import zlib
from collections import Counter
from typing import BinaryIO

from zeromean.core.errors import BadInput
from zeromean.readers.archives.members import ENCRYPTED, ZipMember

# From PKWARE's APPNOTE.TXT, sections 4.3.14 to 4.3.16, 4.4.4 and 4.6.9.
_END_SIGNATURE, _END_BYTES, _TO_COUNT = b"PK\5\6", 22, 10
_END64_SIGNATURE, _END64_BYTES, _TO_COUNT64 = b"PK\6\6", 76, 32
_LONGEST_COMMENT = 0xFFFF
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
_FOUR_GB = 1 << 32


def members(file: BinaryIO, location: str) -> list[tuple[str, ZipMember]]:
    """The zip's files, each with its name. Raises ValueError if the zip is damaged."""
    entries = _directory(file)
    stated_count, is_zip64 = _end_record(file)
    if (len(entries) - stated_count) % 0x10000:  # without zip64 the count wraps
        raise ValueError(f"its directory lists {len(entries):,} of {stated_count:,} members")
    size = file.seek(0, os.SEEK_END)
    if size > _FOUR_GB and not is_zip64:
        _unwrap_offsets(entries)
    found = []
    entries.reverse()
    while entries:  # each entry is freed as its smaller member is made
        entry = entries.pop()
        if not 0 <= entry.header_offset < size:
            raise ValueError("its directory points outside it")
        stored_name = entry.orig_filename.encode("utf-8" if entry.flag_bits & _IS_UTF8 else "cp437")
        method = ENCRYPTED if entry.flag_bits & _IS_ENCRYPTED else entry.compress_type
        name_crc = zlib.crc32(stored_name)
        member = ZipMember(
            location, entry.header_offset, entry.compress_size, entry.file_size, method, entry.CRC, name_crc
        )
        found.append((_name(stored_name, entry.extra), member))
    _check_odd_names(found, file)
    return [(name, member) for name, member in found if not name.endswith(("/", "\\"))]


def _directory(file: BinaryIO) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"its directory cannot be read: {error}") from None


def _end_record(file: BinaryIO) -> tuple[int, bool]:
    """How many members the zip says it has, and whether it says so in 64 bits."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _LONGEST_COMMENT - _END_BYTES - _END64_BYTES, 0))
    tail = file.read()
    end = tail.rindex(_END_SIGNATURE, 0, len(tail) - _END_BYTES + len(_END_SIGNATURE))
    if end >= _END64_BYTES and tail.startswith(_END64_SIGNATURE, end - _END64_BYTES):
        return struct.unpack_from("<Q", tail, end - _END64_BYTES + _TO_COUNT64)[0], True
    return struct.unpack_from("<H", tail, end + _TO_COUNT)[0], False


def _unwrap_offsets(entries: list[zipfile.ZipInfo]) -> None:
    """Archive Utility on macOS lets offsets wrap at 4 GB, in place of using zip64. It lists members in file order."""
    previous = 0
    for entry in entries:
        previous += (entry.header_offset - previous) % _FOUR_GB
        entry.header_offset = previous


def _name(stored: bytes, extra: bytes) -> str:
    """Windows stores a name in the local code page, and may add it in UTF-8 as an extra field."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + length], extra[4 + length :]
        # The CRC tells that no other program has renamed the member since.
        if kind == _UNICODE_PATH and field[5:] and field[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return field[5:].decode()
    try:
        return stored.decode()  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        return stored.decode("cp437")


def _check_odd_names(found: list[tuple[str, ZipMember]], file: BinaryIO) -> None:
    """Compares unusual names in the directory with their members' headers.

    Every name is compared when its member is read, but a member whose name is damaged may be ignored and never read.
    Such a name is the only one of its `_kind`. Comparing all names would take a request for each in a remote zip.
    """
    kinds = Counter(_kind(name) for name, member in found if member.size)
    for name, member in found:
        if member.size and kinds[_kind(name)] == 1:
            try:
                member.start(file)
            except BadInput:
                raise ValueError(f"its directory does not match the member {name!r}") from None


def _kind(name: str) -> tuple[str, str, bool]:
    """A name's folder, its suffix, and whether it is hidden."""
    folder, _, base = name.replace("\\", "/").rpartition("/")
    return folder, base.rpartition(".")[2], base.startswith((".", "~")) or "\0" in base
