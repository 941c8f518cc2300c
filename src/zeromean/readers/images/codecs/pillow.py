"""The other formats, and what the faster codecs cannot read."""

import io
import warnings
from typing import Any

import imagecodecs
import numpy as np

from zeromean.core.errors import BadInput, ZeromeanError, extra
from zeromean.readers.images.codecs import exif
from zeromean.readers.images.raster import Frame, Gate, Raster, pick_frame

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")


def read(data: bytes, gate: Gate, frame: Frame, indices: bool = False) -> Raster:
    from PIL import Image, UnidentifiedImageError

    formats: tuple[str, ...] = _FORMATS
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
        return of_image(image, indices)


def _ppm_maximum(image: Any) -> int:
    return 255 if image.tile[0].codec_name == "raw" else int(image.tile[0].args[-1])


def of_image(image: Any, indices: bool = False) -> Raster:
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
