"""What `load`'s options do to each pixel: nodata, transparency, colour and depth."""

from collections.abc import Callable

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput

_STRIP_BYTES = 1 << 20


def _in_strips(convert: Callable[[Array], Array], pixels: Array) -> Array:
    """`convert(pixels)` a few rows at a time, so that its floats never take a multiple of a large scene."""
    step = max(_STRIP_BYTES // pixels[0].nbytes, 1)
    first = convert(pixels[:step])
    if step >= len(pixels):
        return first
    result = np.empty((len(pixels), *first.shape[1:]), first.dtype)
    result[:step] = first
    for top in range(step, len(pixels), step):
        result[top : top + step] = convert(pixels[top : top + step])
    return result


def validity(pixels: Array, nodata: float | None) -> Flags | None:
    """None if every value is valid."""
    valid = None
    if pixels.dtype.kind == "f":
        with np.errstate(over="ignore"):  # compared in the file's type: -3.4e38 is another number in float64
            marker = pixels.dtype.type(np.nan if nodata is None else nodata)
        valid = _in_strips(lambda strip: _valid_floats(strip, marker), pixels)
    elif nodata is not None and float(nodata).is_integer():
        valid = pixels != int(nodata)
    return None if valid is None or valid.all() else valid


def _valid_floats(pixels: Array, marker: np.floating) -> Flags:
    valid: Flags = (pixels != marker) & ~np.isnan(pixels)
    if (np.isinf(pixels) & valid).any():
        raise BadInput("holds infinity.", "If that marks missing pixels, set `nodata: .inf` or `nodata: -.inf`.")
    return valid


def over_background(
    pixels: Array, alpha: int, premultiplied: bool, background: tuple[int, ...], full_scale: int | None
) -> Array:
    is_float = pixels.dtype.kind == "f"
    top = full_scale or (1.0 if is_float else np.iinfo(pixels.dtype).max)
    if (pixels[..., alpha] == top).all():
        return np.delete(pixels, alpha, 2)
    in_colour = len(set(background)) > 1 and pixels.shape[2] in (2, 4)
    under = (np.array(background if in_colour else background[:1]) * (top / 255)).astype(np.float32)

    def laid_over(strip: Array) -> Array:
        colours, share = np.delete(strip, alpha, 2), strip[..., alpha, None] / np.float32(top)
        mixed: Array = (colours if premultiplied else colours * share) + under * (1 - share)
        return (mixed if is_float else mixed.round().clip(None, top)).astype(pixels.dtype)

    return _in_strips(laid_over, pixels)


def recoloured(pixels: Array, valid: Flags | None, color: str) -> tuple[Array, Flags | None]:
    channels = pixels.shape[2]
    if channels not in (1, 3):
        raise BadInput(f"has {channels} bands, so it is neither grey nor RGB.", "Choose three with `bands: [0, 1, 2]`.")
    if color == "rgb" and channels == 1:
        return pixels.repeat(3, 2), None if valid is None else valid.repeat(3, 2)
    if color == "gray" and channels == 3:
        return _in_strips(_luma, pixels), None if valid is None else np.all(valid, 2, keepdims=True)
    return pixels, valid


def _luma(pixels: Array) -> Array:
    if pixels.dtype == np.uint8:
        from PIL import Image

        return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
    gray: Array = (pixels * np.array([0.299, 0.587, 0.114])).sum(2, keepdims=True)  # ITU-R 601, as Pillow's
    return (gray if pixels.dtype.kind == "f" else gray.round()).astype(pixels.dtype)


def at_depth(pixels: Array, depth: int, full_scale: int | None) -> Array:
    """White stays white. `full_scale` is its value where that is not the type's largest."""
    if full_scale:
        top = 2**depth - 1
        return _in_strips(
            lambda strip: (strip * (top / full_scale)).round().clip(0, top).astype(f"uint{depth}"), pixels
        )
    if pixels.dtype not in (np.uint8, np.uint16):
        raise BadInput(f"holds {pixels.dtype}, and `depth` converts only 8 and 16 bits.", "Remove `depth`.")
    if pixels.itemsize * 8 == depth:
        return pixels
    if depth == 16:
        return pixels * np.uint16(257)
    return _in_strips(lambda strip: ((strip + np.uint32(128)) // 257).astype(np.uint8), pixels)
