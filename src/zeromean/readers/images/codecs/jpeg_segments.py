"""The segments of a JPEG file (ITU-T T.81, annex B), for files that the strict decoder does not take as they are."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

START, END = b"\xff\xd8", b"\xff\xd9"
_END, _SCAN, _JFIF, _ICC_PROFILE = 0xD9, 0xDA, 0xE0, 0xE2
_SEQUENTIAL_FRAMES = (0xC0, 0xC1, 0xC9)
#: A marker that begins a segment. Stuffed zeros, restart markers and fill bytes do not.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_ALL_COEFFICIENTS = bytes([0, 63, 0])


class Segment(NamedTuple):
    marker: int
    payload: bytes
    #: What lies before the next marker: after a scan's header, the pixel data.
    following: bytes

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.payload) + 2) + self.payload + self.following


def tidied(data: bytes) -> bytes:
    """The file up to its end marker, without the flaws that libjpeg warns of though they change no pixel."""
    kept, is_sequential = [], False
    for marker, payload, following in _segments(data):
        is_sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _JFIF and payload.startswith(b"JFIF\0"):
            payload = b"JFIF\0\1" + payload[6:]  # an unknown version
        if marker == _SCAN and is_sequential:
            payload = payload[:-3] + _ALL_COEFFICIENTS  # fields that only progressive files use; some phones write 0
        if marker != _ICC_PROFILE:
            kept.append(Segment(marker, payload, following))
    return START + b"".join(map(bytes, kept)) + END


def _segments(data: bytes) -> Iterator[Segment]:
    """Without stray bytes in the header. Those between scans stay, since they may be a scan that lost its marker."""
    found, in_header = _next_marker(data, len(START)), True
    while found[0][1] != _END:
        marker, start, end = found[0][1], found.end() + 2, _end_of_segment(data, found.start())
        found = _next_marker(data, end)
        in_header &= marker != _SCAN
        has_stray_bytes = in_header and data[end : found.start()].strip(b"\0\xff")
        if has_stray_bytes and found.start() - end > 4 and _MARKER.match(data, _end_of_segment(data, end)):
            raise ValueError("a segment has lost its marker")
        yield Segment(marker, data[start:end], b"" if in_header else data[end : found.start()])


def _next_marker(data: bytes, start: int) -> re.Match[bytes]:
    if found := _MARKER.search(data, start):
        return found
    raise ValueError("its end marker is missing")


def _end_of_segment(data: bytes, start: int) -> int:
    """Behind the marker's two bytes stands the length of the rest."""
    return start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2)
