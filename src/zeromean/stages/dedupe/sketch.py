"""A picture's sketch: a thumbnail that resizing and re-encoding hardly change, so that it identifies copies."""

import numpy as np
from PIL import Image

from zeromean.core.batch import Array, Cells, Flags

SIDE = 24
_COLOUR_SIDE = 6
#: `colour` is (red - grey) / 2 and (blue - grey) / 2. `shorter` is the picture's shorter side.
SKETCH = np.dtype([("grey", "u1", (SIDE, SIDE)), ("colour", "i1", (_COLOUR_SIDE, _COLOUR_SIDE, 2)), ("shorter", "<u2")])
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
#: A cell shows detail if it is this many levels from the mean of its neighbours, and a picture needs this many.
_DETAIL_LEVELS, _DETAIL_CELLS = 3, 24
#: How far the cells of copies differ, in levels, as measured on photos. JPEG treats colour worse than grey.
_ROUNDING, _COMPRESSION, _COLOUR_TOLERANCE = 3, 20, 16
#: A smaller picture gets the tolerance of one with this side, or all icons would count as copies.
_SMALLEST = 96


def sketch_of(pixels: Array, valid: Flags | None) -> Array:
    """`SKETCH.itemsize` bytes for a (height, width, channels) picture. What is not valid counts as black."""
    if valid is not None:
        pixels = np.where(valid, pixels, 0)
    small = _shrunk(pixels)
    if small.shape[2] != 3:
        small = small.mean(2, keepdims=True).repeat(3, 2)
    grey, step = (small * _LUMA).sum(2), SIDE // _COLOUR_SIDE
    colour = (small[..., ::2] - grey[..., None]).reshape(_COLOUR_SIDE, step, _COLOUR_SIDE, step, 2).mean((1, 3)) / 2
    fields = grey.round().clip(0, 255), colour.round(), min(*pixels.shape[:2], 65535)
    return np.array([fields], SKETCH).view(np.uint8)


def are_sketches(cells: Cells) -> bool:
    """Whether a column of a batch is what `sketch_of` gave for each row."""
    return isinstance(cells, np.ndarray) and cells.dtype == np.uint8 and cells.shape[1:] == (SKETCH.itemsize,)


def _shrunk(pixels: Array) -> Array:
    """The thumbnail, from 0 to 255. Unless the pixels are 8-bit, its brightest value counts as white."""

    def resized(plane: Array) -> Array:
        return np.asarray(Image.fromarray(plane).resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    planes = np.moveaxis(pixels, 2, 0)
    if pixels.dtype == np.uint8:
        return np.dstack([resized(plane) for plane in planes])
    small = np.dstack([resized(np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)) for plane in planes])
    low = min(small.min(), 0)
    return np.asarray((small - low) / ((small.max() - low) or 1) * 255)


def has_detail(sketches: Array) -> Flags:
    """Which sketches show enough to be told apart. Two plain pictures, or two smooth gradients, have the same one."""
    grey = sketches["grey"].astype(np.int16)
    neighbours = grey[..., :-2, 1:-1] + grey[..., 2:, 1:-1] + grey[..., 1:-1, :-2] + grey[..., 1:-1, 2:]
    stands_out = abs(4 * grey[..., 1:-1, 1:-1] - neighbours) >= 4 * _DETAIL_LEVELS
    return np.asarray(stands_out.sum((-2, -1)) >= _DETAIL_CELLS)


def are_copies(sketches: Array, sketch: Array) -> Flags:
    """Which of `sketches` show the same picture as `sketch`.

    Every cell must agree, so that one object that has moved makes another picture. A small picture's cells have few
    pixels to average compression's errors over, and resizing may shift an edge by a pixel, so its tolerance is wider.
    """
    grey = sketch["grey"].astype(np.float32)
    cells_per_pixel = SIDE / np.minimum(sketches["shorter"], sketch["shorter"]).clip(_SMALLEST)[:, None, None]
    slope = np.hypot(*np.gradient(grey))
    tolerance = _ROUNDING + (_COMPRESSION + slope) * cells_per_pixel
    has_same_grey = (abs(sketches["grey"] - grey) <= tolerance).all((1, 2))
    colour_gap = 2 * abs(sketches["colour"].astype(np.int16) - sketch["colour"]).max((1, 2, 3))
    return np.asarray(has_same_grey & (colour_gap <= _COLOUR_TOLERANCE))
