"""Decodes one image or mask, and applies the options of `load`: bands, nodata, alpha, colour, depth and orientation."""

from functools import cached_property
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.core.schema import Column
from zeromean.geometry import resample
from zeromean.geometry.orientation import SWAPS_AXES, upright
from zeromean.readers.images import codecs, levels, masks
from zeromean.readers.images.codecs import pillow
from zeromean.readers.images.raster import LeastSize, Raster, SizeGuard
from zeromean.routing.load import Load
from zeromean.routing.mask_values import MaskValues


class Decoder:
    """Its methods take a file's bytes, a Pillow image, or an array with its channels last.

    Args:
        load: The options.
        least_size: Allows a JPEG to be decoded smaller.
        saved: The column of a saved fit. It supplies the depth and nodata value, which an array cannot carry.
    """

    def __init__(self, load: Load, least_size: LeastSize | None = None, saved: Column | None = None) -> None:
        self.load, self.least_size, self.saved = load, least_size, saved

    @cached_property
    def _mask_values(self) -> MaskValues | None:
        return MaskValues.parse(self.load.mask_values) if self.load.mask_values else None

    def image(self, content: Any, guard: SizeGuard) -> Raster:
        """The result is upright. Its `orientation` is the one that was undone."""
        if isinstance(content, bytes):
            raster = codecs.read(content, guard, self.load.frame, self.least_size)
        else:
            raise_if_unreadable(content)
            raster = _of_array(content) if isinstance(content, np.ndarray) else pillow.of_image(content)
            if self.saved:
                raster.nodata = self.saved.nodata
                raster.full_scale = None if self.load.depth else self.saved.full_scale
        self._apply_options(raster)
        if raster.orientation != 1:
            raster.pixels, raster.valid = upright(raster.pixels, raster.valid, raster.orientation)
        return raster

    def _apply_options(self, raster: Raster) -> None:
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
            background = load.background_levels()
            pixels = levels.over_background(pixels, alpha, raster.premultiplied, background, raster.full_scale)
            valid = None if valid is None else np.broadcast_to(np.delete(valid, alpha, 2), pixels.shape)
        if load.color in ("rgb", "gray"):
            pixels, valid = levels.recoloured(pixels, valid, load.color)
        if load.depth:
            pixels, raster.full_scale = levels.at_depth(pixels, load.depth, raster.full_scale), None
        raster.pixels, raster.valid = pixels, valid

    def mask(self, content: Any, guard: SizeGuard, image: Raster) -> Array:
        """The class numbers of an image's mask, as (height, width, 1)."""
        try:
            labels = self._labels(content, guard)
        except BadInput as error:
            raise BadInput(f"has a mask that {error.fact}", error.remedy, cure=error.cure) from None
        (height, width, _), (rows, columns, _) = image.pixels.shape, labels.shape
        if (rows, columns) == (height, width):
            return labels
        # Scaling may have rounded either side by up to a pixel.
        is_scaled = abs(height * columns - width * rows) < max(height, width, rows, columns)
        if is_scaled and self.load.resize_masks:
            return resample.nearest(labels, (height, width), (0, 0, height, width))
        turned = " once its EXIF orientation is applied" if image.orientation in SWAPS_AXES else ""
        fact = f"is {height} x {width}{turned}, but its mask is {rows} x {columns}."
        remedy = "If it is only scaled, set `resize-masks: true` in load." if is_scaled else "Give both the same size."
        raise BadInput(fact, remedy)

    def _labels(self, content: Any, guard: SizeGuard) -> Array:
        by_colour = self._mask_values is not None and self._mask_values.by_colour
        raise_if_unreadable(content)
        if isinstance(content, bytes):
            raster = codecs.read(content, guard, self.load.frame, None, indices=not by_colour)
        elif by_colour and not isinstance(content, np.ndarray):
            raster = pillow.of_image(content)
        else:
            raster = Raster(np.atleast_3d(np.asarray(content)), lossy=pillow.is_lossy(content))
        if raster.lossy and self._mask_values is None:
            fact = "is a JPEG or otherwise lossy, which makes new values along every edge."
            raise BadInput(fact, "Give load their classes, as in `mask-values: {0-127: 0, 128-255: 1}`.")
        stored = raster.pixels if raster.alpha is None else np.delete(raster.pixels, raster.alpha, 2)
        stored = stored.view(np.uint8) if stored.dtype == bool else native(stored)
        return upright(masks.class_numbers(stored, self._mask_values), None, raster.orientation)[0]


def raise_if_unreadable(content: object) -> None:
    """A `FileSet` yields an error in place of the content of a file that it could not read."""
    if isinstance(content, BadInput):
        raise content


def native(values: Array) -> Array:
    """The values in this machine's byte order."""
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _of_array(pixels: Array) -> Raster:
    pixels = pixels * np.uint8(255) if pixels.dtype.kind == "b" else native(pixels)
    return Raster(pixels[..., None] if pixels.ndim == 2 else pixels)
