"""JPEG 2000 at its full depth. Pillow cuts 16-bit colour to 8 bits, so it only reads the header."""

import io

import imagecodecs
import numpy as np
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from zeromean.readers.images.raster import Raster, SizeGuard, full_scale_of

# Markers of the codestream, and how far after them a field lies (ITU-T T.800, A.5.1 and A.6.1).
_SIZE_MARKER, _TO_DEPTH = b"\xff\x4f\xff\x51", 42
_CODING_MARKER, _TO_WAVELET = b"\xff\x52", 13
_REVERSIBLE = 1


def read(data: bytes, guard: SizeGuard) -> Raster:
    header = Jpeg2KImageFile(io.BytesIO(data))
    codestream = data.index(_SIZE_MARKER)
    bits = (data[codestream + _TO_DEPTH] & 0x7F) + 1
    guard.check(header.height, header.width, len(header.getbands()), "uint8" if bits <= 8 else "uint16")
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
    boxes = data[:codestream]
    has_alpha = header.mode in ("LA", "RGBA") and b"cdef" in boxes
    has_palette = b"pclr" in boxes  # then the depth is that of the indices
    wavelet = data[data.index(_CODING_MARKER, codestream + _TO_DEPTH) + _TO_WAVELET]
    full_scale = None if has_palette else full_scale_of(bits, pixels)
    return Raster(pixels, -1 if has_alpha else None, full_scale=full_scale, lossy=wavelet != _REVERSIBLE)
