"""TIFF at any depth and band count."""

import io
import logging
import sys
from contextlib import suppress

import numpy as np
import tifffile

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs.exif import ORIENTATION
from zeromean.readers.images.raster import Frame, Gate, Raster, damaged, pick_frame

logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_NODATA = 42113
_WHITE_IS_ZERO, _PALETTE, _CMYK, _YCBCR = 0, 3, 5, 6
_PREMULTIPLIED, _STRAIGHT = 1, 2
_NATIVE = "<" if sys.byteorder == "little" else ">"


def read(data: bytes, gate: Gate, frame: Frame, indices: bool) -> Raster:
    # tifffile's objects refer to each other, and would keep an open stream's bytes until the next collection.
    with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as tiff:
        full_size = [page for each in tiff.pages if not (page := each.aspage()).is_reduced]
        pages = _chosen([page for page in full_size if not page.is_mask], frame, is_canon_raw=data[8:10] == b"CR")
        page = pages[0]
        if (page.is_imagej or "truncated" in page.description) and tiff.series[0].is_truncated and frame != 0:
            fact = "is a stack with a header for its first frame alone."
            raise BadInput(fact, "Set `frame: 0`, or export a frame.").cured_by({"frame": 0})
        # A tile is decoded whole, however small the image.
        height, width = max(page.imagelength, page.tilelength), max(page.imagewidth, page.tilewidth)
        gate.admit(height, width, page.samplesperpixel * len(pages), np.dtype(page.dtype).name)
        stored = _stored(page, data) if len(pages) == 1 else np.concatenate([_stored(each, data) for each in pages], 2)
        orientation = int(page.tags.valueof(ORIENTATION, 1))
        if indices:
            return Raster(stored.astype(np.uint8) if stored.dtype == bool else stored, orientation=orientation)
        raster = Raster(_colours(page, stored), orientation=orientation, nodata=_nodata(page))
        raster.valid = _marked_valid(page, [each for each in full_size if each.is_mask], data)
        if raster.pixels is not stored and raster.nodata is not None:  # it is an index or an ink, and no colour
            has_data = np.any(stored != raster.nodata, 2, keepdims=True)
            raster.valid, raster.nodata = has_data if raster.valid is None else has_data & raster.valid, None
        for at, meaning in enumerate(page.extrasamples, raster.pixels.shape[2] - len(page.extrasamples)):
            if meaning in (_PREMULTIPLIED, _STRAIGHT) and len(pages) == 1:
                raster.alpha, raster.premultiplied = at, meaning == _PREMULTIPLIED
                break
        return raster


def _chosen(frames: list[tifffile.TiffPage], frame: Frame, is_canon_raw: bool) -> list[tifffile.TiffPage]:
    if not frames:
        raise damaged("it has no page of full size")
    if is_canon_raw or frames[0].is_dng or frames[0].photometric > _YCBCR:
        raise BadInput("is camera raw, or a TIFF in a colour space that is not read.", "Export it as an RGB TIFF.")
    pages = frames if frame == "bands" else [frames[pick_frame(len(frames), frame)]]
    if pages[0].dtype is None or pages[0].dtype.kind not in "buif" or pages[0].imagedepth > 1:
        raise BadInput("holds complex numbers or a volume.", "Export each slice or part as real numbers.")
    if any((page.shaped, page.dtype) != (pages[0].shaped, pages[0].dtype) for page in pages):
        raise BadInput("has pages of unequal size or type, which cannot be bands.", "Choose one with `frame: 0`.")
    return pages


def _stored(page: tifffile.TiffPage, data: bytes) -> Array:
    """The page's values, bands last."""
    if any(at + size > len(data) for at, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
        raise damaged("its pixels reach past the end of the file")
    separate, _, height, width, interleaved = page.shaped
    if page.is_final and page.parent.byteorder == _NATIVE:  # a view spares a large scene one copy
        values = np.frombuffer(data, page.dtype, page.size, page.dataoffsets[0])
    else:  # tifffile's own buffer is 256 MB, which would count against the memory of every worker
        values = page.asarray(maxworkers=1, buffersize=2 << 20)
    values = values.reshape(separate, height, width, interleaved)
    return values[0] if separate == 1 else np.moveaxis(values[..., 0], 0, 2)


def _nodata(page: tifffile.TiffPage) -> float | None:
    with suppress(AttributeError, ValueError):
        return float(page.tags.valueof(_NODATA).replace(",", "."))
    return None


def _marked_valid(page: tifffile.TiffPage, masks: list[tifffile.TiffPage], data: bytes) -> Flags | None:
    """GDAL keeps validity in a page of its own where lossy compression would blur a nodata value."""
    if len(masks) == 1 and masks[0].shape == (page.imagelength, page.imagewidth):
        return _stored(masks[0], data).astype(bool, copy=False)
    return None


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
        return np.concatenate([top - pixels[..., :1], pixels[..., 1:]], 2)
    if page.photometric == _CMYK:
        light = (top - pixels[..., :3]) * ((top - pixels[..., 3:4]) / np.float32(top))
        return np.concatenate([light.round().astype(pixels.dtype), pixels[..., 4:]], 2)
    return pixels
