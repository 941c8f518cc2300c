"""PGM and PPM. Pillow would stretch a mask's numbers, and cut deep colour to 8 bits."""

import re

import numpy as np

from zeromean.readers.images.raster import Raster, SizeGuard

_GAP = rb"(?:\s|#[^\r\n]*+)++"
#: The kind, the width, the height and the value of white.
HEADER = re.compile(rb"P([2356])" + (_GAP + rb"(\d{1,10})") * 3 + rb"(?:#[^\r\n]*)?\s")
_COMMENT = re.compile(rb"#[^\r\n]*")
_AS_TEXT, _IN_COLOUR = (2, 3), (3, 6)


def read(data: bytes, guard: SizeGuard, indices: bool) -> Raster:
    header = HEADER.match(data)
    assert header
    kind, width, height, white = map(int, header.groups())
    if not 0 < white < 65536:
        raise ValueError(f"its largest value is given as {white}")
    channels = 3 if kind in _IN_COLOUR else 1
    dtype = np.dtype(np.uint8 if white < 256 else np.uint16)
    guard.check(height, width, channels, dtype.name)
    count = height * width * channels
    if kind in _AS_TEXT:
        values = np.fromstring(_COMMENT.sub(b"", data[header.end() :]).strip(), np.int64, sep=" ")[:count]
    else:
        values = np.frombuffer(data, dtype.newbyteorder(">"), count, header.end())
    if len(values) < count or values.min(initial=0) < 0 or values.max(initial=0) > white:
        raise ValueError(f"it should hold {count:,} values from 0 to {white}")
    pixels = values.astype(dtype, copy=False).reshape(height, width, channels)
    top = 256**dtype.itemsize - 1
    if indices or white == top:
        return Raster(pixels)
    stretched = (np.arange(white + 1) / white * top).round().astype(dtype)
    return Raster(stretched[pixels])
