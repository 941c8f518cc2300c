"""Reads the EXIF orientation tag. Pillow's EXIF reader would add 5% to the decoding time of a small photo."""

import struct

ORIENTATION = 274
_LONG = 4  # the TIFF type of a 32-bit value
# JPEG markers.
_PADDING, _EXIF, _PIXELS = 0xFF, 0xE1, 0xDA


def orientation(exif: bytes) -> int:
    """From 1 to 8. Broken EXIF gives 1, which leaves the pixels as stored."""
    tiff = exif.removeprefix(b"Exif\0\0")
    try:
        order = {b"II": "<", b"MM": ">"}[tiff[:2]]
        [start] = struct.unpack_from(f"{order}I", tiff, 4)
        [count] = struct.unpack_from(f"{order}H", tiff, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", tiff, entry)
            if tag == ORIENTATION:
                [value] = struct.unpack_from(order + ("I" if kind == _LONG else "H"), tiff, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except (KeyError, struct.error):
        pass
    return 1


def of_jpeg(data: bytes) -> int:
    """The orientation of a JPEG file, from the segments before its pixels."""
    start = 2
    while start + 4 < len(data) and data[start] == 0xFF and data[start + 1] != _PIXELS:
        marker, length = data[start + 1], data[start + 2] << 8 | data[start + 3]
        end = start + 1 if marker == _PADDING else start + 2 + length
        if marker == _EXIF and data.startswith(b"Exif\0", start + 4):
            return orientation(data[start + 10 : end])
        start = end
    return 1
