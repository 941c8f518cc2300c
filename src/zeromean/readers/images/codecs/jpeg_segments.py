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
    """Yields the segments. Stray bytes in the header are dropped. Those between scans stay: they may be pixel data."""
    marker_start, in_header = _next_marker(data, len(START)), True
    while data[marker_start + 1] != _END:
        marker, end = data[marker_start + 1], _end_of_segment(data, marker_start)
        payload = data[marker_start + 4 : end]
        marker_start = _next_marker(data, end)
        following = data[end:marker_start]
        if marker == _SCAN:
            in_header = False
        if in_header:
            has_stray_bytes = len(following) > 4 and following.strip(b"\0\xff")
            # If they hold a length that leads to a marker, they are a segment and not mere litter.
            if has_stray_bytes and _MARKER.match(data, _end_of_segment(data, end)):
                raise ValueError("a segment has lost its marker")
            following = b""
        yield Segment(marker, payload, following)


def _next_marker(data: bytes, start: int) -> int:
    found = _MARKER.search(data, start)
    if not found:
        raise ValueError("its end marker is missing")
    return found.start()


def _end_of_segment(data: bytes, start: int) -> int:
    """The two bytes after a marker give the length of the rest of its segment."""
    return start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2)
