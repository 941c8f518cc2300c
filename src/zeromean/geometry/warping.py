"""Applies one warp by what a column holds: resamples pixels, takes the nearest label, moves and clips boxes."""

from collections.abc import Callable

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.schema import Schema
from zeromean.core.warp import Warp, Window, cut
from zeromean.geometry import boxes, resample
from zeromean.geometry.sample import Sample

#: For each EXIF orientation but the first, the stored pixels turned upright.
UPRIGHT: dict[int, Callable[[Array], Array]] = {
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: pixels.swapaxes(0, 1)[:, ::-1],
    7: lambda pixels: pixels.swapaxes(0, 1)[::-1, ::-1],
    8: lambda pixels: pixels.swapaxes(0, 1)[::-1],
}


def apply_warp(warp: Warp, size: tuple[int, int], columns: Schema, sample: Sample) -> None:
    """Changes `sample` in place. `columns` are those that lie on one grid, which has this `size`."""
    values = sample.values
    for name, column in columns.items():
        if name not in values:  # a test split may have no masks
            continue
        if column.on_grid:
            move = _pixels if column.kind == "number" else _labels
            values[name], valid = move(*upright(values[name], sample.valid.pop(name, None), warp.turn), warp)
            if valid is not None:
                sample.valid[name] = valid
        elif column.kind == "boxes":
            values[name], kept = boxes.warped(values[name], size, warp)
            for other in columns:
                if columns[other].follows == name and other in values:
                    values[other] = values[other][kept]


def upright(plane: Array, valid: Flags | None, turn: int) -> tuple[Array, Flags | None]:
    if turn not in UPRIGHT:
        return plane, valid
    return UPRIGHT[turn](plane), None if valid is None else UPRIGHT[turn](valid)


def _labels(plane: Array, valid: Flags | None, warp: Warp) -> tuple[Array, Flags | None]:
    """The nearest value, so that a mask gains no new ones."""
    if plane.shape[:2] == warp.size:
        return cut(plane, valid, warp.window)
    kept, padded = _within(warp)
    valid = None if valid is None else resample.nearest(valid, warp.size, kept)
    return cut(resample.nearest(plane, warp.size, kept), valid, padded)


def _pixels(image: Array, valid: Flags | None, warp: Warp) -> tuple[Array, Flags | None]:
    if image.shape[:2] == warp.size:
        return cut(image, valid, warp.window)
    if image.dtype.kind == "f" and (gaps := np.isnan(image)).any():
        valid = ~gaps if valid is None else valid & ~gaps
    if warp.filter == "nearest":
        return _labels(image, valid, warp)
    is_fast = valid is None and resample.is_fast(warp.filter, warp.exact)
    if is_fast and resample.suits_fast(image, warp.size, warp.window):
        return resample.fast(image, warp.size, warp.window), None
    kept, padded = _within(warp)
    smooth = resample.smooth(image, valid, warp.size, kept, warp.filter)
    return cut(smooth, None if valid is None else resample.nearest(valid, warp.size, kept), padded)


def _within(warp: Warp) -> tuple[Window, Window]:
    """The part of the window that lies on the resized picture, and the whole window as seen from that part."""
    top, left, height, width = warp.window
    first_row, first_column = max(top, 0), max(left, 0)
    rows, columns = min(top + height, warp.size[0]) - first_row, min(left + width, warp.size[1]) - first_column
    return (first_row, first_column, rows, columns), (top - first_row, left - first_column, height, width)
