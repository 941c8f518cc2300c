"""From a file or an array to the upright picture that `load`'s options ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage
from zeromean.routing.load import Load
from zeromean.sources.images import formats
from zeromean.sources.images.raster import Admit, Raster

_UPRIGHT: dict[int, Callable[[Array], Array]] = {
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: pixels.swapaxes(0, 1)[:, ::-1],
    7: lambda pixels: pixels.swapaxes(0, 1)[::-1, ::-1],
    8: lambda pixels: pixels.swapaxes(0, 1)[::-1],
}
#: `max-pixels` also bounds the bytes, at this many a pixel: a header may claim any number of bands.
_BYTES_A_PIXEL = 16


@dataclass(frozen=True)
class Decoder:
    load: Load
    #: The first stage, which may allow a JPEG to be decoded smaller.
    first: ImageStage | None = None
    masked: bool = False

    def picture(self, content: Any, mask: Any = None, reserve: Admit | None = None) -> Picture:
        """`content` is a file's bytes, a Pillow image, or an array with its channels last."""
        load = self.load

        def admit(height: int, width: int, channels: int, dtype: str) -> None:
            area = height * width
            if area * channels > load.max_pixels or area > 1 << 22 or channels > 4:
                if (
                    area > load.max_pixels
                    or area * channels * np.dtype(dtype).itemsize > load.max_pixels * _BYTES_A_PIXEL
                ):
                    fact = f"claims {height:,} x {width:,} pixels of {channels} channels."
                    raise BadInput(fact, "If it has them, raise `max-pixels`.")
                if reserve:
                    reserve(height, width, channels, dtype)

        if isinstance(content, bytes):
            # Masks and nodata match pixel for pixel, so they need the full size.
            smaller = self.first.least_size if self.first and not self.masked and load.nodata is None else None
            raster = formats.read(content, admit, load.frame, smaller)
        else:
            raster = Raster(np.atleast_3d(content)) if isinstance(content, np.ndarray) else formats.from_pillow(content)
        picture = self._developed(raster)
        if mask is None:
            return picture
        try:
            if isinstance(mask, bytes):
                labels = formats.read(mask, admit, load.frame, None, indices=True)
            else:
                labels = Raster(np.atleast_3d(np.asarray(mask)))
        except BadInput as error:
            raise BadInput(f"has a mask that {error.fact}", error.remedy) from None
        return picture._replace(mask=_mask(labels, raster.orientation, picture.size))

    def _developed(self, raster: Raster) -> Picture:
        load, (pixels, alpha, premultiplied, orientation, nodata) = self.load, raster
        if not pixels.size:
            raise BadInput("has no pixels.", "Remove it.")
        if load.bands is not None:
            if max(load.bands, default=0) >= pixels.shape[2] or not load.bands:
                raise BadInput(f"has {pixels.shape[2]} bands, numbered from 0.", "Choose `bands` among them.")
            pixels, alpha = pixels[..., list(load.bands)], None
        valid = None
        if nodata is not None or load.nodata is not None or pixels.dtype.kind != "u":
            pixels, valid = _validity(pixels, nodata if load.nodata is None else load.nodata)
        if alpha is not None and load.color != "raw":
            pixels = _over_background(pixels, alpha, premultiplied, load.background_levels())
            valid = None if valid is None else np.broadcast_to(np.delete(valid, alpha, 2), pixels.shape)
        if load.color in ("rgb", "gray"):
            pixels, valid = _recoloured(pixels, valid, load.color)
        if load.depth:
            pixels = _at_depth(pixels, load.depth)
        picture = Picture(pixels, valid)
        return picture.moved(_UPRIGHT[orientation]) if orientation in _UPRIGHT else picture


def _validity(pixels: Array, nodata: float | None) -> tuple[Array, Flags | None]:
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    valid = None
    if pixels.dtype.kind == "f":
        with np.errstate(over="ignore"):  # compared in the file's type: -3.4e38 is another number in float64
            valid = pixels != pixels.dtype.type(np.nan if nodata is None else nodata)
        if not np.isfinite(pixels).all():
            valid &= ~np.isnan(pixels)
            if (np.isinf(pixels) & valid).any():
                raise BadInput(
                    "holds infinity.", "If that marks missing pixels, set `nodata: .inf` or `nodata: -.inf`."
                )
    elif nodata is not None and float(nodata).is_integer():
        valid = pixels != int(nodata)
    return pixels, None if valid is None or valid.all() else valid


def _over_background(pixels: Array, alpha: int, premultiplied: bool, background: tuple[int, ...]) -> Array:
    top = 1.0 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    colours, opacity = np.delete(pixels, alpha, 2), pixels[..., alpha, None]
    if (opacity == top).all():
        return colours
    under = np.array(background[:1] if len(set(background)) == 1 or colours.shape[2] not in (1, 3) else background)
    share = opacity / np.float32(top)
    mixed = (colours if premultiplied else colours * share) + (under * (top / 255)).astype(np.float32) * (1 - share)
    result: Array = (mixed if pixels.dtype.kind == "f" else mixed.round().clip(None, top)).astype(pixels.dtype)
    return result


def _recoloured(pixels: Array, valid: Flags | None, color: str) -> tuple[Array, Flags | None]:
    channels = pixels.shape[2]
    if channels not in (1, 3):
        raise BadInput(f"has {channels} bands, so it is neither grey nor RGB.", "Choose three with `bands: [0, 1, 2]`.")
    if color == "rgb" and channels == 1:
        return pixels.repeat(3, 2), None if valid is None else valid.repeat(3, 2)
    if color == "gray" and channels == 3:
        if pixels.dtype == np.uint8:
            from PIL import Image

            gray = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
        else:
            gray = (pixels * np.array([0.299, 0.587, 0.114])).sum(2, keepdims=True)  # ITU-R 601, as Pillow's
            gray = (gray if pixels.dtype.kind == "f" else gray.round()).astype(pixels.dtype)
        return gray, None if valid is None else np.all(valid, 2, keepdims=True)
    return pixels, valid


def _at_depth(pixels: Array, depth: int) -> Array:
    if pixels.dtype not in (np.uint8, np.uint16):
        raise BadInput(f"holds {pixels.dtype}, and `depth` converts only 8 and 16 bits.", "Remove `depth`.")
    if pixels.itemsize * 8 == depth:
        return pixels
    return pixels * np.uint16(257) if depth == 16 else ((pixels + np.uint32(128)) // 257).astype(np.uint8)


def _mask(raster: Raster, image_orientation: int, size: tuple[int, int]) -> Array:
    labels = raster.pixels if raster.alpha is None else np.delete(raster.pixels, raster.alpha, 2)
    if labels.shape[2] > 1 and (labels == labels[..., :1]).all():
        labels = labels[..., :1]
    if labels.shape[2] > 1:
        raise BadInput("has a mask in colour.", "Save masks as grey or palette images, with one number a class.")
    if raster.orientation in _UPRIGHT:
        labels = _UPRIGHT[raster.orientation](labels)
    if labels.shape[:2] != size:
        turned = " once its EXIF orientation is applied" if image_orientation > 4 else ""
        fact = "is {} x {}{}, but its mask is {} x {}.".format(*size, turned, *labels.shape[:2])
        raise BadInput(fact, "Give both the same size.")
    return labels.astype(labels.dtype.newbyteorder("="), copy=False)
