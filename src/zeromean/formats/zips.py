"""A zip archive whose members can be read, and checked, from any byte (PKWARE's APPNOTE 6.3.10).

A zip has one checksum for a whole member. Here a member is also cut into spans, and its entry in the directory lists
each span's CRC-32 and stored length in an extra field, which other readers pass over. Deflate starts afresh at each
span, as in dictzip.

The writer is our own because the bytes of `zipfile` differ between patch releases of Python, and its CRC-32 is eight
times as slow as ISA-L's.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from zeromean.core.batch import Array
from zeromean.core.hashing import digest_of

_SPANS_FIELD = 0x6D7A  # "zm"
_SPAN = np.dtype([("crc", "<u4"), ("length", "<u4")])
_SPAN_BYTES = 1 << 16
_MOST_SPANS = 8000  # an entry's extra fields hold 64 KB in all
_DEFLATE_LEVEL = 2  # five times as fast as the default, and a tenth larger
_RAW_DEFLATE = -15

# Every record is in its ZIP64 form, so that there is one layout for archives of any size.
_ZIP64_VERSION, _ZIP64_FIELD, _SEE_ZIP64 = 45, 1, 0xFFFFFFFF
_MADE_ON_UNIX, _PERMISSIONS = 3 << 8, 0o600 << 16
_FLAGS = 0x0808  # names are UTF-8, and sizes follow the content
_JANUARY_1980 = 0x21  # so that the clock leaves no trace


def _span_bytes(size: int) -> int:
    """The length of each span in a member of `size` bytes."""
    return _SPAN_BYTES * max(ceil(size / _SPAN_BYTES / _MOST_SPANS), 1)


def _names_checksum(names: Iterable[str]) -> bytes:
    """It is stored as the archive's comment, since no other checksum shows that a member was lost or renamed."""
    return digest_of(list(names)).encode()


class MemberWriter:
    """Takes the content of one member, `size` bytes in all."""

    def __init__(self, file: Any, size: int, deflate: bool) -> None:
        self._file, self._left = file, size
        self._span_bytes = _span_bytes(size)
        self._deflater = zlib.compressobj(_DEFLATE_LEVEL, wbits=_RAW_DEFLATE) if deflate else None
        #: The current span's bytes so far, before and after compression.
        self._filled = self._stored = 0
        #: The CRC-32 of all content so far, so that of the last span is the member's own.
        self.crc = 0
        #: For each finished span, `crc` at its end and its stored length.
        self.spans: list[tuple[int, int]] = []

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        if self._deflater is None:
            self._file.write(rest)
        while rest:
            room = self._span_bytes - self._filled
            self._add_to_span(rest[:room])
            rest = rest[room:]

    def _add_to_span(self, piece: memoryview) -> None:
        self.crc = isal_zlib.crc32(piece, self.crc)
        self._filled += len(piece)
        self._left -= len(piece)
        ends_span = self._filled == self._span_bytes or not self._left
        if self._deflater is None:
            self._stored += len(piece)
        else:
            packed = self._deflater.compress(piece)
            if ends_span:
                packed += self._deflater.flush(zlib.Z_FULL_FLUSH if self._left else zlib.Z_FINISH)
            self._stored += self._file.write(packed)
        if ends_span:
            self.spans.append((self.crc, self._stored))
            self._filled = self._stored = 0

    @property
    def is_complete(self) -> bool:
        return self._left == 0


class ZipWriter:
    """Streams members, one after another, to a file that cannot seek."""

    def __init__(self, file: Any, deflate: bool) -> None:
        self._file, self._deflate = file, deflate
        self._directory: dict[str, bytes] = {}

    @contextmanager
    def member(self, name: str, size: int) -> Iterator[MemberWriter]:
        offset, encoded_name = self._file.tell(), name.encode()
        sizes = struct.pack("<2H2Q", _ZIP64_FIELD, 16, 0, 0)
        self._file.write(b"PK\3\4" + self._header(0, encoded_name, sizes) + encoded_name + sizes)
        content = MemberWriter(self._file, size, self._deflate)
        yield content
        if not content.is_complete:
            raise AssertionError(f"{name} did not get the {size} bytes that its header states")

        stored = sum(length for _, length in content.spans)
        self._file.write(b"PK\7\x08" + struct.pack("<I2Q", content.crc, stored, size))
        spans = np.array(content.spans, _SPAN).tobytes()
        extra = struct.pack("<2H3Q", _ZIP64_FIELD, 24, size, stored, offset)
        extra += struct.pack("<2H", _SPANS_FIELD, len(spans)) + spans
        entry = b"PK\1\2" + struct.pack("<H", _MADE_ON_UNIX | _ZIP64_VERSION)
        entry += self._header(content.crc, encoded_name, extra)
        entry += struct.pack("<3H2I", 0, 0, 0, _PERMISSIONS, _SEE_ZIP64)
        self._directory[name] = entry + encoded_name + extra

    def _header(self, crc: int, name: bytes, extra: bytes) -> bytes:
        """The fields that a member's header shares with its entry in the directory."""
        method = zipfile.ZIP_DEFLATED if self._deflate else zipfile.ZIP_STORED
        kind = struct.pack("<5H", _ZIP64_VERSION, _FLAGS, method, 0, _JANUARY_1980)
        return kind + struct.pack("<3I2H", crc, _SEE_ZIP64, _SEE_ZIP64, len(name), len(extra))

    def finish(self) -> None:
        """Writes the directory, and the three records that lead a reader to it."""
        start, count = self._file.tell(), len(self._directory)
        size = self._file.write(b"".join(self._directory.values()))
        versions = struct.pack("<2H", _ZIP64_VERSION, _ZIP64_VERSION)
        self._file.write(b"PK\6\6" + struct.pack("<Q4s2I4Q", 44, versions, 0, 0, count, count, size, start))
        self._file.write(b"PK\6\7" + struct.pack("<IQI", 0, start + size, 1))
        comment = _names_checksum(self._directory)
        end = struct.pack("<4H2IH", 0, 0, 0xFFFF, 0xFFFF, _SEE_ZIP64, _SEE_ZIP64, len(comment))
        self._file.write(b"PK\5\6" + end + comment)


class Member:
    """Reads any bytes of one member."""

    def __init__(self, file: BinaryIO, info: zipfile.ZipInfo, has_spans: bool) -> None:
        self.name, self.size = info.filename, info.file_size
        self.is_stored = info.compress_type == zipfile.ZIP_STORED
        file.seek(info.header_offset + 26)  # to the lengths of the name and the extra fields, which end at 30
        self._offset: int = info.header_offset + 30 + sum(struct.unpack("<2H", file.read(4)))
        self._span_bytes = _span_bytes(self.size)
        count = ceil(self.size / self._span_bytes) if has_spans else 0
        spans = np.frombuffer(info.extra[len(info.extra) - count * _SPAN.itemsize :], _SPAN, count)
        self._crcs = spans["crc"]
        self._ends = self._offset + np.cumsum(spans["length"], dtype=np.int64)
        self._checked = bytearray(count)

    def read_into(self, file: BinaryIO, start: int, target: Array) -> None:
        """Fills `target` with the content from `start` on. A stored span is checked the first time that it is read."""
        stop = start + target.nbytes
        if stop > self.size:
            raise ValueError(f"{self.name} ends early")
        first_span, stop_span = start // self._span_bytes, ceil(stop / self._span_bytes)
        if self.is_stored and all(self._checked[first_span:stop_span]):
            file.seek(self._offset + start)
            if file.readinto(target) != target.nbytes:  # type: ignore[attr-defined]
                raise ValueError(f"{self.name} ends early")
            return
        content = target.reshape(-1).view(np.uint8).data
        if not self._checked:  # deflated, with no spans to start from
            with zipfile.ZipFile(file) as archive, archive.open(self.name) as stream:
                stream.seek(start)
                content[:] = stream.read(len(content))
            return
        for span in range(first_span, stop_span):
            span_start = span * self._span_bytes
            piece = self._read_span(file, span)[max(start - span_start, 0) : stop - span_start]
            filled = max(span_start - start, 0)
            content[filled : filled + len(piece)] = piece

    def _read_span(self, file: BinaryIO, span: int) -> memoryview:
        start, crc_before = self._offset, 0
        if span:
            start, crc_before = int(self._ends[span - 1]), int(self._crcs[span - 1])
        file.seek(start)
        content = file.read(min(int(self._ends[span]) - start, 2 * self._span_bytes))
        if not self.is_stored:
            content = isal_zlib.decompressobj(_RAW_DEFLATE).decompress(content, self._span_bytes)
        if isal_zlib.crc32(content, crc_before) != self._crcs[span]:
            raise ValueError(f"{self.name} fails its checksum")
        self._checked[span] = True
        return memoryview(content)


#: What a damaged archive raises, beside ValueError and OSError.
ERRORS: tuple[Any, ...] = (zipfile.BadZipFile, zlib.error, isal_zlib.error, struct.error, EOFError, NotImplementedError)


def read_directory(file: BinaryIO) -> tuple[list[Member], bool]:
    """The members, and whether they have the checksums of their spans."""
    with zipfile.ZipFile(file) as archive:
        has_spans = archive.comment == _names_checksum(info.orig_filename for info in archive.infolist())
        return [Member(file, info, has_spans) for info in archive.infolist()], has_spans
