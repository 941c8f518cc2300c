"""From a file or an array to the upright picture that `load`'s options ask for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage
from zeromean.readers.images import codecs, levels
from zeromean.readers.images.codecs import pillow
from zeromean.readers.images.codecs.exif import UPRIGHT
from zeromean.readers.images.raster import Gate, Raster
from zeromean.routing.load import Load


@dataclass(frozen=True)
class Decoder:
    load: Load
    #: The first stage, which may allow a JPEG to be decoded smaller.
    first: ImageStage | None = None
    masked: bool = False

    def picture(self, content: Any, mask: Any = None, gate: Gate | None = None) -> Picture:
        """`content` is a file's bytes, a Pillow image, or an array with its channels last."""
        load = self.load
        gate = gate or Gate(load.max_pixels)
        if isinstance(content, bytes):
            # Masks and nodata match pixel for pixel, so they need the full size.
            smaller = self.first.least_size if self.first and not self.masked and load.nodata is None else None
            raster = codecs.read(content, gate, load.frame, smaller)
        else:
            raster = _of_array(content) if isinstance(content, np.ndarray) else pillow.of_image(content)
        picture = self._developed(raster)
        if mask is None:
            return picture
        try:
            if isinstance(mask, bytes):
                labels = codecs.read(mask, gate, load.frame, None, indices=True)
            else:
                labels = Raster(np.atleast_3d(np.asarray(mask)))
        except BadInput as error:
            raise BadInput(f"has a mask that {error.fact}", error.remedy).cured_by(error.cure) from None
        return picture._replace(mask=_mask(labels, raster.orientation, picture.size))

    def _developed(self, raster: Raster) -> Picture:
        load, pixels, alpha, valid = self.load, raster.pixels, raster.alpha, None
        if not pixels.size:
            raise BadInput("has no pixels.", "Remove it.")
        if load.bands is not None:
            if max(load.bands, default=0) >= pixels.shape[2] or not load.bands:
                raise BadInput(f"has {pixels.shape[2]} bands, numbered from 0.", "Choose `bands` among them.")
            pixels, alpha = pixels.take(load.bands, 2), None
        nodata = raster.nodata if load.nodata is None else load.nodata
        if nodata is not None or pixels.dtype.kind == "f":
            valid = levels.validity(pixels, nodata)
        if raster.valid is not None and not raster.valid.all():
            valid = np.broadcast_to(raster.valid, pixels.shape) if valid is None else valid & raster.valid
        if alpha is not None and load.color != "raw":
            pixels = levels.over_background(pixels, alpha, raster.premultiplied, load.background_levels())
            valid = None if valid is None else np.broadcast_to(np.delete(valid, alpha, 2), pixels.shape)
        if load.color in ("rgb", "gray"):
            pixels, valid = levels.recoloured(pixels, valid, load.color)
        if load.depth:
            pixels = levels.at_depth(pixels, load.depth)
        picture = Picture(pixels, valid)
        return picture.moved(UPRIGHT[raster.orientation]) if raster.orientation in UPRIGHT else picture


def _native(values: Array) -> Array:
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _of_array(pixels: Array) -> Raster:
    pixels = pixels * np.uint8(255) if pixels.dtype.kind == "b" else _native(pixels)
    return Raster(pixels[..., None] if pixels.ndim == 2 else pixels)


def _mask(raster: Raster, image_orientation: int, size: tuple[int, int]) -> Array:
    labels = raster.pixels if raster.alpha is None else np.delete(raster.pixels, raster.alpha, 2)
    if labels.shape[2] > 1 and (labels == labels[..., :1]).all():
        labels = labels[..., :1]
    if labels.shape[2] > 1:
        raise BadInput("has a mask in colour.", "Save masks as grey or palette images, with one number a class.")
    if raster.orientation in UPRIGHT:
        labels = UPRIGHT[raster.orientation](labels)
    if labels.shape[:2] != size:
        turned = " once its EXIF orientation is applied" if image_orientation > 4 else ""
        fact = "is {} x {}{}, but its mask is {} x {}.".format(*size, turned, *labels.shape[:2])
        raise BadInput(fact, "Give both the same size.")
    return _native(labels)
