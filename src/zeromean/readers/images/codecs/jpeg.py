"""JPEG, decoded strictly, and at half its size where that is allowed.

libjpeg only warns of corrupt data, and fills in what is lost. Here every warning refuses the file, once the flaws that
cannot touch a pixel have been taken out of it.
"""

import io
import re
from contextlib import suppress

import numpy as np
import simplejpeg

from zeromean.core.batch import Array
from zeromean.geometry.orientation import turned_size
from zeromean.readers.images.codecs import exif, jpeg_segments, pillow
from zeromean.readers.images.raster import LeastSize, Raster, SizeGuard

_INKS = ("CMYK", "YCCK")
_UNREAD_BEFORE_END = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_RARE_SAMPLING = "Could not determine subsampling"
# Steps between neighbouring pixels, in levels. Photos have few sharp ones, and charts and text have little else.
_VISIBLE_STEP, _SHARP_STEP, _MOST_SHARP_SHARE = 4, 48, 0.11
_LINE_SPACING = 29  # a prime, so that the sampled lines do not keep in step with a grid


def read(data: bytes, guard: SizeGuard, least_size: LeastSize | None) -> Raster:
    try:
        return _decoded(data, guard, least_size)
    except ValueError:
        data = checked(data, guard)
    with suppress(ValueError):
        return _decoded(data, guard, least_size)
    return pillow.read(data, guard, 0)  # it takes any chroma subsampling


def checked(data: bytes, guard: SizeGuard) -> bytes:
    """The file without its harmless flaws. Raises ValueError if it has any other.

    They must be removed, and not just ignored, because libjpeg reports only its first warning.
    """
    data = jpeg_segments.tidied(data)
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        guard.check(height, width, 1, "uint8")
        simplejpeg.decode_jpeg(data, "CMYK" if space in _INKS else "GRAY", min_height=1, min_width=1)
    except ValueError as warning:
        if _RARE_SAMPLING in str(warning):
            _check_rare_sampling(data, guard)
            return data
        unread = _UNREAD_BEFORE_END.search(str(warning))
        if not unread:
            raise
        # Cameras pad with zeros. Other bytes are pixel data that the decoder did not reach, having lost its way.
        padding_start = len(data) - len(jpeg_segments.END) - int(unread[1])
        if data[padding_start:].lstrip(b"\0") != jpeg_segments.END:
            raise
        return data[:padding_start] + jpeg_segments.END
    return data


def _check_rare_sampling(data: bytes, guard: SizeGuard) -> None:
    """simplejpeg takes only the usual chroma subsamplings, and Pillow hides warnings. kornia-rs does neither."""
    import kornia_rs
    from PIL.JpegImagePlugin import JpegImageFile

    header = JpegImageFile(io.BytesIO(data))
    guard.check(header.height, header.width, 3, "uint8")
    try:
        kornia_rs.io.decode_image_jpegturbo(data, "rgb")
    except Exception:  # it raises no narrower kind, and gives no reason
        raise ValueError("libjpeg finds corrupt data") from None


def _decoded(data: bytes, guard: SizeGuard, least_size: LeastSize | None) -> Raster:
    height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    if space in _INKS:
        guard.check(height, width, 4, "uint8")
        return pillow.read(checked(data, guard), guard, 0)
    is_grey = space == "Gray"
    guard.check(height, width, 1 if is_grey else 3, "uint8")
    mode, orientation = "GRAY" if is_grey else "RGB", exif.of_jpeg(data)
    if least_size and _may_halve(height, width, orientation, least_size):
        half = simplejpeg.decode_jpeg(data, mode, min_height=height // 2, min_width=width // 2)
        if _is_soft(half):
            return Raster(half, orientation=orientation, lossy=True)
    return Raster(simplejpeg.decode_jpeg(data, mode), orientation=orientation, lossy=True)


def _may_halve(height: int, width: int, orientation: int, least_size: LeastSize) -> bool:
    """Whether half the size is enough for the stages that follow. An odd side would shift the pixels.

    A quarter is never used: thin lines would blur before `_is_soft` could see them.
    """
    height, width = turned_size((height, width), orientation)
    least_height, least_width = least_size(height, width)
    return height >= 2 * least_height and width >= 2 * least_width and height % 2 == width % 2 == 0


def _is_soft(pixels: Array) -> bool:
    """Whether the halved picture can stand in for the whole one, judged by a sample of its rows and columns.

    At a sharp edge the full decode overshoots and is clipped to 0 and 255, which the halved one does not repeat.
    """
    rows = pixels[::_LINE_SPACING]
    columns = pixels.take(np.arange(0, pixels.shape[1], _LINE_SPACING), axis=1)
    sharp = visible = 0
    for before, after in ((rows[:, :-1], rows[:, 1:]), (columns[:-1], columns[1:])):
        steps = np.maximum(before, after) - np.minimum(before, after)  # a plain difference of bytes would wrap
        sharp += int(np.count_nonzero(steps > _SHARP_STEP))
        visible += int(np.count_nonzero(steps > _VISIBLE_STEP))
    return sharp <= _MOST_SHARP_SHARE * visible
