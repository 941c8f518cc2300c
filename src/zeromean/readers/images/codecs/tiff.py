"""TIFF at any depth and band count."""

import io
import math
import struct
import sys
from contextlib import suppress

import numpy as np
import tifffile

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs import jpeg
from zeromean.readers.images.codecs.exif import ORIENTATION
from zeromean.readers.images.raster import Frame, Raster, SizeGuard, damaged, full_scale_of, pick_frame

_NODATA = 42113  # GDAL's tag
# Values of the tags PhotometricInterpretation, ExtraSamples and Compression.
_WHITE_IS_ZERO, _PALETTE, _CMYK, _YCBCR = 0, 3, 5, 6
_PREMULTIPLIED, _STRAIGHT = 1, 2
_OLD_JPEG, _JPEG, _LOSSY_JPEG = 6, 7, 34892
_LOSSY_COMPRESSIONS = (_OLD_JPEG, _JPEG, _LOSSY_JPEG)
#: The tags that say how to read the pixels. A broken tag of any other kind does no harm.
_PIXEL_TAGS = {254, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 338, 339}
_NATIVE = "<" if sys.byteorder == "little" else ">"


def read(data: bytes, guard: SizeGuard, frame: Frame, indices: bool) -> Raster:
    # tifffile's objects refer to each other, and would keep an open stream's bytes until the next collection.
    with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as tiff:
        full_size = [page for page in _checked_pages(tiff, data) if not page.is_reduced]
        pages = _chosen([page for page in full_size if not page.is_mask], frame, is_canon_raw=data[8:10] == b"CR")
        first = pages[0]
        if (first.is_imagej or "truncated" in first.description) and tiff.series[0].is_truncated and frame != 0:
            fact = "is a stack with a header for its first frame alone."
            raise BadInput(fact, "Set `frame: 0`, or export a frame.", cure={"frame": 0})
        # A tile is decoded whole, however small the image.
        height, width = max(first.imagelength, first.tilelength), max(first.imagewidth, first.tilewidth)
        guard.check(height, width, first.samplesperpixel * len(pages), np.dtype(first.dtype).name)
        planes = [_stored(page, data, guard) for page in pages]
        stored = planes.pop() if len(pages) == 1 else np.concatenate(planes, 2)
        del planes
        if indices:
            raster = Raster(stored.astype(np.uint8) if stored.dtype == bool else stored)
        else:
            valid = _mask_page(first, [page for page in full_size if page.is_mask], data, guard)
            raster = _picture(first, stored, valid, may_have_alpha=len(pages) == 1)
        raster.orientation = int(first.tags.valueof(ORIENTATION, 1))
        raster.lossy = first.compression in _LOSSY_COMPRESSIONS
        return raster


def _checked_pages(tiff: tifffile.TiffFile, data: bytes) -> list[tifffile.TiffPage]:
    """All pages, or BadInput for a broken tag or a lost page. tifffile only logs those, and goes on without them."""
    pages: dict[int, tifffile.TiffPage] = {}
    layout, next_page = tiff.tiff, 0
    for listed_page in tiff.pages:
        page = listed_page.aspage()
        if page.offset in pages:  # tifffile would go round for ever
            raise damaged("its pages form a loop")
        pages[page.offset] = page
        [tag_count] = struct.unpack_from(layout.tagnoformat, data, page.offset)
        start = page.offset + layout.tagnosize
        end = start + tag_count * layout.tagsize
        for entry in range(start, end, layout.tagsize):
            [code] = struct.unpack_from(f"{tiff.byteorder}H", data, entry)
            if (code in _PIXEL_TAGS or code == _NODATA) and code not in page.tags:
                raise damaged(f"its tag {code} is broken")
        next_page = int.from_bytes(data[end : end + layout.offsetsize])
        if end + layout.offsetsize > len(data):
            raise damaged("its list of pages is broken")
        if any(offset + size > len(data) for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
            raise damaged("its pixels reach past the end of the file")
    if next_page:
        raise damaged(f"the page after its first {len(pages)} is missing")
    return list(pages.values())


def _picture(page: tifffile.TiffPage, stored: Array, valid: Flags | None, may_have_alpha: bool) -> Raster:
    """Interprets the stored values by the page's tags."""
    raster = Raster(_colours(page, stored), nodata=_nodata(page), valid=valid)
    if page.bitspersample > 8 and page.photometric != _PALETTE:
        raster.full_scale = full_scale_of(page.bitspersample, raster.pixels)
    if raster.pixels is not stored and raster.nodata is not None:  # nodata refers to the values before conversion
        has_data = np.any(stored != raster.nodata, 2, keepdims=True)
        raster.valid = has_data if valid is None else has_data & valid
        raster.nodata = None
    for channel, meaning in enumerate(page.extrasamples, raster.pixels.shape[2] - len(page.extrasamples)):
        if meaning in (_PREMULTIPLIED, _STRAIGHT) and may_have_alpha:
            raster.alpha, raster.premultiplied = channel, meaning == _PREMULTIPLIED
            break
    return raster


def _chosen(frames: list[tifffile.TiffPage], frame: Frame, is_canon_raw: bool) -> list[tifffile.TiffPage]:
    """The pages that the option `frame` selects: one, or all as bands."""
    if not frames:
        raise damaged("it has no page of full size")
    if is_canon_raw or frames[0].is_dng or frames[0].photometric > _YCBCR:
        raise BadInput("is camera raw, or a TIFF in a colour space that is not supported.", "Export it as an RGB TIFF.")
    pages = frames if frame == "bands" else [frames[pick_frame(len(frames), frame)]]
    if pages[0].dtype is None or pages[0].dtype.kind not in "buif" or pages[0].imagedepth > 1:
        raise BadInput("holds complex numbers or a volume.", "Export each slice or part as real numbers.")
    if any((page.shaped, page.dtype) != (pages[0].shaped, pages[0].dtype) for page in pages):
        raise BadInput("has pages of unequal size or type, which cannot be bands.", "Choose one with `frame: 0`.")
    return pages


def _stored(page: tifffile.TiffPage, data: bytes, guard: SizeGuard) -> Array:
    """The page's values, bands last."""
    if len(page.dataoffsets) < math.prod(page.chunked) and not page.is_contiguous:  # tifffile would fill in zeros
        raise damaged("some of its strips or tiles are missing")
    if page.compression == _JPEG and page.bitspersample == 8 and page.shaped[4] in (1, 3, 4):
        _check_jpeg_tiles(page, data, guard)
    separate, _, height, width, interleaved = page.shaped
    if page.is_final and page.parent.byteorder == _NATIVE:  # a view spares a large scene one copy
        values = np.frombuffer(data, page.dtype, page.size, page.dataoffsets[0])
    else:  # tifffile's own buffer is 256 MB, which would count against the memory of every worker
        values = page.asarray(maxworkers=1, buffersize=2 << 20)
    values = values.reshape(separate, height, width, interleaved)
    return values[0] if separate == 1 else np.moveaxis(values[..., 0], 0, 2)


def _check_jpeg_tiles(page: tifffile.TiffPage, data: bytes, guard: SizeGuard) -> None:
    """tifffile's decoder passes over corrupt data. The tiles may share tables, which are a JPEG with no pixels."""
    for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        tile = data[offset : offset + size]
        if tile:
            jpeg.checked(page.jpegtables[:-2] + tile[2:] if page.jpegtables else tile, guard)


def _nodata(page: tifffile.TiffPage) -> float | None:
    with suppress(AttributeError, ValueError):
        return float(page.tags.valueof(_NODATA).replace(",", "."))
    return None


def _mask_page(page: tifffile.TiffPage, masks: list[tifffile.TiffPage], data: bytes, guard: SizeGuard) -> Flags | None:
    """GDAL keeps validity in a page of its own where lossy compression would blur a nodata value."""
    if len(masks) == 1 and masks[0].shape == (page.imagelength, page.imagewidth):
        return _stored(masks[0], data, guard).astype(bool, copy=False)
    return None


def _colours(page: tifffile.TiffPage, pixels: Array) -> Array:
    """Converts palette indices, YCbCr, CMYK, inverted grey and depths under 8 bits to plain grey or RGB."""
    if page.photometric == _PALETTE and page.colormap is not None:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        colours = palette.T.astype(np.uint8)[pixels[..., 0].astype(np.intp)]
        return np.concatenate([colours, pixels[..., 1:]], 2, dtype="u1")
    if page.bitspersample < 8:
        pixels = (pixels * (255 / (2**page.bitspersample - 1))).round().astype(np.uint8)
    # The JPEG codec has converted to RGB already.
    if page.photometric == _YCBCR and page.compression not in (_OLD_JPEG, _JPEG):
        from PIL import Image

        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).convert("RGB"))
    if pixels.dtype.kind != "u":
        return pixels
    top = 2 ** max(page.bitspersample, 8) - 1
    if page.photometric == _WHITE_IS_ZERO:
        return np.concatenate([top - pixels[..., :1], pixels[..., 1:]], 2)
    if page.photometric == _CMYK:
        light = (top - pixels[..., :3]) * ((top - pixels[..., 3:4]) / np.float32(top))
        return np.concatenate([light.round().astype(pixels.dtype), pixels[..., 4:]], 2)
    return pixels
