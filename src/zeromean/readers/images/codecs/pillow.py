"""Decodes with Pillow: WebP, BMP, GIF, AVIF and HEIC, and the JPEGs and PNGs that the faster codecs cannot read."""

import io
from typing import Any

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs import exif
from zeromean.readers.images.raster import Frame, Raster, SizeGuard, needs_extra, pick_frame

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "PPM")
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")


def read(data: bytes, guard: SizeGuard, frame: Frame, indices: bool = False) -> Raster:
    is_heic = data[4:8] == b"ftyp" and b"avif" not in data[8:32]
    image = _open_heic(data) if is_heic else _open(data)
    guard.check(image.height, image.width, len(image.getbands()), "uint8")
    if image.format not in ("MPO", "HEIF"):  # their other frames are previews and depth maps
        image.seek(pick_frame(getattr(image, "n_frames", 1), frame))
    raster = of_image(image, indices)
    raster.lossy |= image.format == "WEBP" and _is_lossy_webp(data)
    return raster


def _open(data: bytes) -> Any:
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        remedy = "Convert it to PNG or TIFF, or remove it."
        raise BadInput("is not a picture in any format that zeromean reads.", remedy) from None
    except Image.DecompressionBombError:
        fact = "claims more pixels than this format's decoder takes, whatever `max-pixels` is."
        raise BadInput(fact, "If it is really that large, convert it to PNG or TIFF.") from None


def _open_heic(data: bytes) -> Any:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise needs_extra("HEIC", "heic") from None
    # Registering the format with Pillow would change what the host program can open.
    return HeifImageFile(io.BytesIO(data))  # type: ignore[no-untyped-call]


def _is_lossy_webp(data: bytes) -> bool:
    position = 12  # after the RIFF header come chunks: a kind, a length, and content padded to an even length
    while position < len(data) and not data.startswith((b"VP8 ", b"VP8L"), position):
        length = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 8 + length + length % 2
    return data.startswith(b"VP8 ", position)


def of_image(image: Any, indices: bool = False) -> Raster:
    """The pixels of a Pillow image. With `indices`, a palette is not looked up."""
    image.load()
    alpha = None
    if indices and image.mode in ("1", "P", "L"):
        pixels = np.asarray(image).astype(np.uint8)
    elif image.mode.startswith(("I", "F")):
        has_16_bits = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
        pixels = np.asarray(image).astype(np.uint16) if has_16_bits else np.asarray(image)
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            mode, alpha = f"{mode}A", len(mode)
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    orientation = exif.orientation(image.info.get("exif") or b"")
    return Raster(np.atleast_3d(pixels), alpha, orientation=orientation, lossy=is_lossy(image))


def is_lossy(image: Any) -> bool:
    """Whether it is a Pillow image of a format that changes values."""
    return getattr(image, "format", None) in _LOSSY_FORMATS
