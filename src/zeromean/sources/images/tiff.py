"""TIFF at any depth and band count."""

import io
import logging
from contextlib import suppress

import numpy as np
import tifffile

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.sources.images.raster import Admit, Raster, damaged, pick_frame

logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_ORIENTATION, _NODATA = 274, 42113
_WHITE_IS_ZERO, _PALETTE, _CMYK, _YCBCR = 0, 3, 5, 6
_PREMULTIPLIED, _STRAIGHT = 1, 2


def read(data: bytes, admit: Admit, frame: int | str | None, indices: bool) -> Raster:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        # Overviews and validity masks are pages too, but not frames.
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
        if not pages or pages[0].is_dng or pages[0].photometric > _YCBCR or data[8:10] == b"CR":
            raise BadInput("is camera raw, or a TIFF in a colour space that is not read.", "Export it as an RGB TIFF.")
        if frame != "bands":
            pages = [pages[pick_frame(len(pages), frame)]]
        page = pages[0]
        if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
            raise BadInput("holds complex numbers or a volume.", "Export each slice or part as real numbers.")
        admit(page.imagelength, page.imagewidth, page.samplesperpixel * len(pages), page.dtype.name)
        if any(
            at + size > len(data)
            for each in pages
            for at, size in zip(each.dataoffsets, each.databytecounts, strict=True)
        ):
            raise damaged("its pixels reach past the end of the file")
        planes = [_bands_last(each) for each in pages]
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, 2)
        nodata = None
        with suppress(TypeError, ValueError):
            nodata = float(page.tags.valueof(_NODATA).replace(",", ".")) if _NODATA in page.tags else None
        orientation = int(page.tags.valueof(_ORIENTATION, 1))
        if indices:
            return Raster(pixels.astype(np.uint8) if pixels.dtype == bool else pixels, orientation=orientation)
        pixels, extras = _colours(page, pixels), list(page.extrasamples)
        for at, meaning in enumerate(extras, pixels.shape[2] - len(extras)):
            if meaning in (_PREMULTIPLIED, _STRAIGHT) and len(pages) == 1:
                return Raster(pixels, at, meaning == _PREMULTIPLIED, orientation, nodata)
        return Raster(pixels, None, False, orientation, nodata)


def _bands_last(page: tifffile.TiffPage) -> Array:
    # tifffile's own buffer is 256 MB, which would count against the memory of every worker.
    separate, _, height, width, interleaved = page.shaped
    pixels = page.asarray(maxworkers=1, buffersize=16 << 20).reshape(separate, height, width, interleaved)
    return pixels[0] if separate == 1 else np.moveaxis(pixels[..., 0], 0, 2)


def _colours(page: tifffile.TiffPage, pixels: Array) -> Array:
    """Colours in place of indices, inks and short levels."""
    if page.photometric == _PALETTE and page.colormap is not None:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return np.concatenate(
            [palette.T.astype(np.uint8)[pixels[..., 0].astype(np.intp)], pixels[..., 1:]], 2, dtype="u1"
        )
    if page.bitspersample < 8:
        pixels = (pixels * (255 / (2**page.bitspersample - 1))).round().astype(np.uint8)
    if page.photometric == _YCBCR and page.compression not in (6, 7):  # the JPEG codec has given RGB already
        from PIL import Image

        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    if pixels.dtype.kind != "u":
        return pixels
    top = np.iinfo(pixels.dtype).max
    if page.photometric == _WHITE_IS_ZERO:
        pixels[..., 0] = top - pixels[..., 0]
    if page.photometric == _CMYK:
        light = (top - pixels[..., :3]) * ((top - pixels[..., 3:4]) / np.float32(top))
        return np.concatenate([light.round().astype(pixels.dtype), pixels[..., 4:]], 2)
    return pixels
