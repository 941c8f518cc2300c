"""From a file's bytes to its pixels. The content chooses the codec, never the name."""

import ctypes
import io
import logging
import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import imagecodecs
import kornia_rs
import numpy as np
import simplejpeg

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput, ZeromeanError, extra
from zeromean.sources.images import exif
from zeromean.sources.images.raster import Gate, Raster, damaged, pick_frame

# libpng warns of harmless things, such as a colour profile, once for every file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)

Frame = int | str | None
LeastSize = Callable[[int, int], tuple[int, int]]
_PILLOW = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_PNG_MODES = {0: "mono", 2: "rgb", 6: "rgba"}
_PNG_DECODERS = {8: kornia_rs.io.decode_image_png_u8, 16: kornia_rs.io.decode_image_png_u16}
_PNG_HEADER, _PNG_CHUNK, _PNG_END_BYTES = struct.Struct(">16xIIBB"), struct.Struct(">I4s"), 12


def read(data: bytes, gate: Gate, frame: Frame, least_size: LeastSize | None, indices: bool = False) -> Raster:
    """`least_size` allows a JPEG to be decoded smaller. With `indices`, a palette is not looked up."""
    try:
        if data.startswith(b"\x89PNG") and not (indices and data[24] < 16):
            return _png(data, gate, frame)
        if data.startswith(b"\xff\xd8\xff"):
            return _jpeg(data, gate, least_size)
        if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            from zeromean.sources.images import tiff

            return tiff.read(data, gate, frame, indices)
        if not data:
            raise BadInput("is empty.", "Replace or remove it.")
        return _with_pillow(data, gate, frame, indices)
    except (ZeromeanError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own, and damage can cause any of them
        raise damaged(error) from None


def _jpeg(data: bytes, gate: Gate, least_size: LeastSize | None) -> Raster:
    orientation = exif.of_jpeg(data)
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        if space in ("CMYK", "YCCK"):
            return _with_pillow(data, gate, 0)
        gate.admit(height, width, 1 if space == "Gray" else 3, "uint8")
        scale = _scale(height, width, orientation, least_size) if least_size else 1
        smaller = {"min_height": height // scale, "min_width": width // scale} if scale > 1 else {}
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB", **smaller)
        return Raster(pixels, orientation=orientation)
    except ValueError as error:
        # Pillow reads odd samplings and stray bytes, but would fill lost data with grey and say nothing.
        if any(word in str(error).lower() for word in ("premature", "huffman", "instead of rst")):
            raise
        return _with_pillow(data, gate, 0)


def _scale(height: int, width: int, orientation: int, least_size: LeastSize) -> int:
    """How many times smaller a JPEG may be decoded. Only a scale that divides both sides keeps pixels in place."""
    rows, columns = least_size(width, height)[::-1] if orientation > 4 else least_size(height, width)
    for scale in (8, 4, 2):
        if height >= scale * rows and width >= scale * columns and height % scale == width % scale == 0:
            return scale
    return 1


def _png(data: bytes, gate: Gate, frame: Frame) -> Raster:
    width, height, bits, color = _PNG_HEADER.unpack_from(data)
    gate.admit(height, width, _PNG_CHANNELS.get(color, 4), "uint16" if bits == 16 else "uint8")
    at, end, orientation, mode = 33, len(data) - _PNG_END_BYTES, 1, _PNG_MODES.get(color) if bits >= 8 else None
    while at < end:
        length, kind = _PNG_CHUNK.unpack_from(data, at)
        if kind == b"acTL" and int.from_bytes(data[at + 8 : at + 12]) > 1:
            if bits == 16 and color:
                raise BadInput("is an animation in 16-bit colour.", "Export one frame.")
            return _with_pillow(data, gate, frame)
        if kind == b"eXIf":
            orientation = exif.orientation(data[at + 8 : at + 8 + length])
        elif kind == b"tRNS":
            mode = None
        elif kind == b"IEND":
            break
        at += length + 12
    pixels = _png_pixels(data, (height, width), bits, mode)
    return Raster(pixels, None if pixels.shape[2] & 1 else pixels.shape[2] - 1, False, orientation)


def _png_pixels(data: bytes, size: tuple[int, int], bits: int, mode: str | None) -> Array:
    """kornia-rs takes plain grey, RGB and RGBA. libpng takes the rest, and judges the files that it finds flawed."""
    if mode:
        with suppress(Exception):  # it raises no narrower kind
            pixels: Array = _PNG_DECODERS[bits](data, size, mode)
            return pixels
    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except imagecodecs.PngError:
        # imagecodecs 2026.3 drops a reference to None here. On Python 3.11, some thousands of those end the process.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(None))
        raise


def _with_pillow(data: bytes, gate: Gate, frame: Frame, indices: bool = False) -> Raster:
    from PIL import Image, UnidentifiedImageError

    formats: tuple[str, ...] = _PILLOW
    if data[4:8] == b"ftyp" and b"avif" not in data[8:32]:
        try:
            extra("pillow_heif", "heic", "It").register_heif_opener()
        except ZeromeanError as error:
            raise BadInput("is a HEIC picture.", str(error)) from None
        formats = ("HEIF",)
    with warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(io.BytesIO(data), formats=formats)
        except UnidentifiedImageError:
            raise BadInput(
                "is not a picture in a format that is read.", "Convert it to PNG or TIFF, or remove it."
            ) from None
        except Image.DecompressionBombError:
            fact = "claims more pixels than this format's decoder takes, whatever `max-pixels` is."
            raise BadInput(fact, "If it has them, convert it to PNG or TIFF.") from None
        gate.admit(image.height, image.width, len(image.getbands()), "uint8")
        if image.format == "JPEG2000":  # Pillow cuts its 16-bit colour to 8
            has_alpha = image.mode in ("LA", "RGBA") and b"cdef" in data.partition(b"jp2c")[0]  # the box that says so
            return Raster(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), -1 if has_alpha else None)
        if image.format == "PPM" and image.mode == "RGB" and _ppm_maximum(image) > 255:
            raise BadInput("is a PPM of more than 8 bits.", "Convert it to PNG or TIFF.")
        if image.format not in ("MPO", "HEIF"):  # their other frames are previews and depth maps
            image.seek(pick_frame(getattr(image, "n_frames", 1), frame))
        return from_pillow(image, indices)


def _ppm_maximum(image: Any) -> int:
    return 255 if image.tile[0].codec_name == "raw" else int(image.tile[0].args[-1])


def from_pillow(image: Any, indices: bool = False) -> Raster:
    image.load()
    orientation = exif.orientation(image.info.get("exif") or b"")
    if indices and image.mode in ("1", "P", "L"):
        return Raster(np.atleast_3d(np.asarray(image)).astype(np.uint8), orientation=orientation)
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        sixteen = image.mode.startswith("I;16") or image.format == "PPM"
        return Raster(pixels.astype(np.uint16) if sixteen else pixels, orientation=orientation)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return Raster(pixels, len(mode) - 1 if mode.endswith("A") else None, orientation=orientation)
