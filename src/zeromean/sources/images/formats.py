"""From a file's bytes to its pixels. The content chooses the codec, never the name."""

import io
import logging
import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg

from zeromean.core.errors import BadInput, ZeromeanError, extra
from zeromean.sources.images.raster import Admit, Raster, damaged, pick_frame

# libpng warns of harmless things, such as a colour profile, once for every file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)

Frame = int | str | None
_ORIENTATION = 274
_PILLOW = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}


def read(
    data: bytes,
    admit: Admit,
    frame: Frame,
    least_size: Callable[[int, int], tuple[int, int]] | None,
    indices: bool = False,
) -> Raster:
    """`least_size` allows a JPEG to be decoded smaller. With `indices`, a palette is not looked up."""
    try:
        if data.startswith(b"\x89PNG") and not (indices and data[24] < 16):
            return _png(data, admit, frame)
        if data.startswith(b"\xff\xd8\xff"):
            return _jpeg(data, admit, least_size)
        if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            from zeromean.sources.images import tiff

            return tiff.read(data, admit, frame, indices)
        if not data:
            raise BadInput("is empty.", "Replace or remove it.")
        return _with_pillow(data, admit, frame, indices)
    except (ZeromeanError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own, and damage can cause any of them
        raise damaged(error) from None


def _orientation(exif: bytes) -> int:
    from PIL import Image

    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # broken EXIF leaves the pixels as stored
        tags = Image.Exif()
        tags.load(exif)
        return int(tags.get(_ORIENTATION, 1))
    return 1


def _jpeg_orientation(data: bytes) -> int:
    at = 2
    while data[at : at + 1] == b"\xff" and data[at + 1 : at + 2] not in (b"\xda", b""):
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] == 0xE1 and data.startswith(b"Exif\0", at + 4):
            return _orientation(data[at + 4 : end])
        at = end
    return 1


def _jpeg(data: bytes, admit: Admit, least_size: Callable[[int, int], tuple[int, int]] | None) -> Raster:
    orientation = _jpeg_orientation(data)
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        if space in ("CMYK", "YCCK"):
            return _with_pillow(data, admit, 0)
        admit(height, width, 1 if space == "Gray" else 3, "uint8")
        turned = -1 if orientation > 4 else 1
        rows, columns = least_size(*(height, width)[::turned])[::turned] if least_size else (height, width)
        # Only a scale that divides both sides leaves every pixel in its place.
        fitting = (
            n for n in (8, 4, 2) if not (height % n or width % n) and height >= n * rows and width >= n * columns
        )
        scale = next(fitting, 1)
        smaller = {"min_height": height // scale, "min_width": width // scale} if scale > 1 else {}
        return Raster(
            simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB", **smaller), orientation=orientation
        )
    except ValueError as error:
        # Pillow reads odd samplings and stray bytes, but would fill lost data with grey and say nothing.
        if any(word in str(error).lower() for word in ("premature", "huffman", "instead of rst")):
            raise
        return _with_pillow(data, admit, 0)


def _png(data: bytes, admit: Admit, frame: Frame) -> Raster:
    width, height, bits, color = struct.unpack_from(">IIBB", data, 16)
    admit(height, width, _PNG_CHANNELS.get(color, 4), "uint16" if bits == 16 else "uint8")
    at, orientation = 33, 1
    while at + 12 < len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"acTL":
            return _with_pillow(data, admit, frame)
        if kind == b"eXIf":
            orientation = _orientation(data[at + 8 : at + 8 + length])
        at += length + 12
    pixels = imagecodecs.png_decode(data)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    return Raster(pixels, None if pixels.shape[2] & 1 else pixels.shape[2] - 1, False, orientation)


def _with_pillow(data: bytes, admit: Admit, frame: Frame, indices: bool = False) -> Raster:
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
        admit(image.height, image.width, len(image.getbands()), "uint8")
        if image.format == "JPEG2000":  # Pillow cuts its 16-bit colour to 8
            return Raster(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), -1 if image.mode in ("LA", "RGBA") else None)
        if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
            raise BadInput("is a PPM of more or fewer than 8 bits.", "Convert it to PNG or TIFF.")
        if image.format not in ("MPO", "HEIF"):  # their other frames are previews and depth maps
            image.seek(pick_frame(getattr(image, "n_frames", 1), frame))
        return from_pillow(image, indices)


def from_pillow(image: Any, indices: bool = False) -> Raster:
    image.load()
    orientation = _orientation(image.info["exif"]) if image.info.get("exif") else 1
    if indices and image.mode in ("1", "P", "L"):
        return Raster(np.atleast_3d(np.asarray(image)).astype(np.uint8), orientation=orientation)
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        sixteen = image.mode.startswith("I;16") or image.format == "PPM"
        return Raster(pixels.astype(np.uint16) if sixteen else pixels, orientation=orientation)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return Raster(pixels, len(mode) - 1 if mode.endswith("A") else None, orientation=orientation)
