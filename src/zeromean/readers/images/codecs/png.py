"""PNG at its full depth."""

import ctypes
import logging
import struct
from contextlib import suppress

import imagecodecs
import kornia_rs
import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs import exif, pillow
from zeromean.readers.images.raster import Frame, Gate, Raster

# libpng warns of harmless things, such as a colour profile, once for every file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)

_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_MODES = {0: "mono", 2: "rgb", 6: "rgba"}
_DECODERS = {8: kornia_rs.io.decode_image_png_u8, 16: kornia_rs.io.decode_image_png_u16}
_HEADER, _CHUNK, _END_BYTES = struct.Struct(">16xIIBB"), struct.Struct(">I4s"), 12


def read(data: bytes, gate: Gate, frame: Frame, indices: bool) -> Raster:
    width, height, bits, color = _HEADER.unpack_from(data)
    if indices and bits < 16:
        raster = pillow.read(data, gate, frame, indices)
        if bits in (2, 4) and not color:  # Pillow stretches these to 255
            raster.pixels //= 255 // (2**bits - 1)
        return raster
    gate.admit(height, width, _CHANNELS.get(color, 4), "uint16" if bits == 16 else "uint8")
    at, end, orientation, mode = 33, len(data) - _END_BYTES, 1, _MODES.get(color) if bits >= 8 else None
    while at < end:
        length, kind = _CHUNK.unpack_from(data, at)
        if kind == b"acTL" and int.from_bytes(data[at + 8 : at + 12]) > 1:
            if bits == 16 and color:
                raise BadInput("is an animation in 16-bit colour.", "Export one frame.")
            return pillow.read(data, gate, frame)
        if kind == b"eXIf":
            orientation = exif.orientation(data[at + 8 : at + 8 + length])
        elif kind == b"tRNS":
            mode = None
        elif kind == b"IEND":
            break
        at += length + 12
    pixels = _pixels(data, (height, width), bits, mode)
    return Raster(pixels, None if pixels.shape[2] & 1 else pixels.shape[2] - 1, False, orientation)


def _pixels(data: bytes, size: tuple[int, int], bits: int, mode: str | None) -> Array:
    """kornia-rs takes plain grey, RGB and RGBA. libpng takes the rest, and judges the files that it finds flawed."""
    if mode:
        with suppress(Exception):  # it raises no narrower kind
            pixels: Array = _DECODERS[bits](data, size, mode)
            return pixels
    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except imagecodecs.PngError:
        # imagecodecs 2026.3 drops a reference to None here. On Python 3.11, some thousands of those end the process.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(None))
        raise
