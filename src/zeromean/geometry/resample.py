"""The resamplers behind `resize`. Arrays are (height, width, channels)."""

from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from math import ceil, floor

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.warp import Window

Resampler = Callable[[Array], Array]

HAS_FAST = find_spec("cykooz_resizer") is not None
#: Up to this size Pillow resizes all of a picture before it is cropped, which matches torchvision exactly.
#: A thin strip would grow far larger, so there it resamples the kept part alone.
_MOST_SPARE_PIXELS = 1 << 23
#: Where valid pixels have less than this share of the filter's weight, the nearest value is taken.
_LEAST_WEIGHT = 0.05


def is_fast(filter: str, exact: bool) -> bool:
    """Whether these options allow the fast resampler, and it is installed."""
    return HAS_FAST and filter == "bilinear" and not exact


def suits_fast(image: Array, size: tuple[int, int], box: Window) -> bool:
    """Whether it takes this image: 8 or 16 bits, no padding, and large enough for its rounding to average out."""
    (rows, columns, _), (_, _, height, width) = image.shape, box
    is_inside = height <= size[0] and width <= size[1]
    return image.dtype in (np.uint8, np.uint16) and is_inside and min(rows, columns, height, width) >= 16


def fast(image: Array, size: tuple[int, int], box: Window) -> Array:
    """The `box` (top, left, height, width) of an 8- or 16-bit image resized to `size`, within 2 levels of Pillow."""
    if image.shape[2] > 4:
        bands = range(0, image.shape[2], 4)
        return np.concatenate([fast(image[..., first : first + 4], size, box) for first in bands], 2)
    return _fast_resampler(image.shape, image.itemsize, size, box)(image)


@lru_cache(1024)
def _fast_resampler(shape: tuple[int, ...], itemsize: int, size: tuple[int, int], box: Window) -> Resampler:
    """A resampler for one input shape. It is cached, since making its options takes a tenth as long as a resize."""
    import cykooz_resizer as ck

    (rows, columns, channels), (top, left, height, width) = shape, box
    used_rows, y, box_height = _source_span(rows, size[0], top, height)
    used_columns, x, box_width = _source_span(columns, size[1], left, width)
    pixel = ck.PixelType[f"U{8 * itemsize}" + (f"x{channels}" if channels > 1 else "")]
    bilinear = ck.ResizeAlg.convolution(ck.FilterType.bilinear)
    options = ck.ResizeOptions(bilinear, use_alpha=False, crop_box=ck.CropBox(x, y, box_width, box_height))

    def resample(image: Array) -> Array:
        used = image[used_rows, used_columns]  # the library copies all that it is given
        source = ck.ImageData(used.shape[1], used.shape[0], pixel, used.tobytes())
        result = ck.ImageData(width, height, pixel)
        ck.Resizer().resize(source, result, options)
        return np.ndarray((height, width, channels), image.dtype, result.get_buffer())

    return resample


def _source_span(old_length: int, new_length: int, start: int, length: int) -> tuple[slice, float, float]:
    """Along one axis: the source pixels that the filter reaches, and the box's start and length among them."""
    box_start, box_length = start * old_length / new_length, length * old_length / new_length
    reach = max(old_length / new_length, 1) + 1
    first, stop = max(floor(box_start - reach), 0), min(ceil(box_start + box_length + reach), old_length)
    box_start -= first
    # Rounding must not push the box past the edge.
    return slice(first, stop), box_start, min(box_length, stop - first - box_start)


@lru_cache(1024)
def _nearest_indices(old_length: int, new_length: int) -> Array:
    """Along one axis, the source pixel that Pillow picks for each new one."""
    from PIL import Image

    line = Image.fromarray(np.arange(old_length, dtype=np.int32)[None])
    return np.asarray(line.resize((new_length, 1), Image.Resampling.NEAREST)).ravel()


def nearest(plane: Array, size: tuple[int, int], box: Window) -> Array:
    """The `box` of a plane resized to `size`: Pillow's choice of pixels, for any type."""
    top, left, height, width = box
    rows = _nearest_indices(plane.shape[0], size[0])[top : top + height]
    columns = _nearest_indices(plane.shape[1], size[1])[left : left + width]
    return plane.take(rows, 0).take(columns, 1)


def _by_pillow(plane: Array, size: tuple[int, int], box: Window, filter: str) -> Array:
    from PIL import Image

    (rows, columns), (top, left, height, width) = plane.shape[:2], box
    image, method = Image.fromarray(plane), Image.Resampling[filter.upper()]
    if size[0] * size[1] <= max(_MOST_SPARE_PIXELS, rows * columns):
        return np.asarray(image.resize(size[::-1], method))[top : top + height, left : left + width]
    x1, x2 = left * columns / size[1], (left + width) * columns / size[1]
    y1, y2 = top * rows / size[0], (top + height) * rows / size[0]
    return np.asarray(image.resize((width, height), method, (x1, y1, x2, y2)))


def smooth(image: Array, valid: Flags | None, size: tuple[int, int], box: Window, filter: str) -> Array:
    """The `box` of an image of any type, resized to `size` by Pillow. Pixels that are not valid have no influence."""
    if valid is None and image.dtype == np.uint8 and image.shape[2] == 3:
        return _by_pillow(image, size, box, filter)
    result = np.empty((*box[2:], image.shape[2]), image.dtype)
    for band in range(image.shape[2]):
        plane, band_valid = image[..., band], None if valid is None else valid[..., band]
        if valid is None and image.dtype in (np.uint8, np.uint16):
            result[..., band] = _by_pillow(plane, size, box, filter)
        else:
            result[..., band] = _smooth_as_floats(plane, band_valid, size, box, filter)
    return result


def _smooth_as_floats(plane: Array, valid: Flags | None, size: tuple[int, int], box: Window, filter: str) -> Array:
    """One band by way of float32. With gaps it is a normalized convolution: resized values over resized validity."""

    def resized(values: Array) -> Array:
        return _by_pillow(values.astype(np.float32), size, box, filter)

    origin, unit = _origin_and_unit(plane, valid)
    shifted = plane if (origin, unit) == (0, 1) else (plane - origin) / unit
    if valid is None:
        values = resized(shifted).astype(np.float64) * unit + origin
    else:
        weight = resized(valid)
        total = resized(np.where(valid, shifted, 0)).astype(np.float64)
        averages = total / np.maximum(weight, _LEAST_WEIGHT) * unit + origin
        values = np.where(weight > _LEAST_WEIGHT, averages, nearest(plane, size, box))
    if plane.dtype.kind != "f":
        limits = np.iinfo(plane.dtype)
        values = values.round().clip(limits.min, limits.max)
    return values


def _origin_and_unit(plane: Array, valid: Flags | None) -> tuple[float, float]:
    """A shift and a scale after which the values fit Pillow's float32: 1700000001.5 and 1e60 do not."""
    if np.can_cast(plane.dtype, np.float32):
        return 0, 1
    values = plane if valid is None else plane[valid]
    if not values.size:
        return 0, 1
    low, high = float(values.min()), float(values.max())
    return low, (high - low) or 1
