"""JPEG, at a reduced scale where that is allowed."""

from collections.abc import Callable

import simplejpeg

from zeromean.readers.images.codecs import exif, pillow
from zeromean.readers.images.raster import Gate, Raster

LeastSize = Callable[[int, int], tuple[int, int]]


def read(data: bytes, gate: Gate, least_size: LeastSize | None) -> Raster:
    orientation = exif.of_jpeg(data)
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        if space in ("CMYK", "YCCK"):
            return pillow.read(data, gate, 0)
        gate.admit(height, width, 1 if space == "Gray" else 3, "uint8")
        scale = _scale(height, width, orientation, least_size) if least_size else 1
        smaller = {"min_height": height // scale, "min_width": width // scale} if scale > 1 else {}
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB", **smaller)
        return Raster(pixels, orientation=orientation)
    except ValueError as error:
        # Pillow reads odd samplings and stray bytes, but would fill lost data with grey and say nothing.
        if any(word in str(error).lower() for word in ("premature", "huffman", "instead of rst")):
            raise
        return pillow.read(data, gate, 0)


def _scale(height: int, width: int, orientation: int, least_size: LeastSize) -> int:
    """How many times smaller a JPEG may be decoded. Only a scale that divides both sides keeps pixels in place."""
    rows, columns = least_size(width, height)[::-1] if orientation > 4 else least_size(height, width)
    for scale in (8, 4, 2):
        if height >= scale * rows and width >= scale * columns and height % scale == width % scale == 0:
            return scale
    return 1
