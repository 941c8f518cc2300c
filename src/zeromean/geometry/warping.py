"""Applies one warp by what a column holds: resamples pixels, takes the nearest label, moves and clips boxes."""

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.schema import Schema
from zeromean.core.warp import Warp, Window, crop_or_pad
from zeromean.geometry import boxes, resample
from zeromean.geometry.orientation import upright
from zeromean.geometry.sample import Sample


def apply_warp(warp: Warp, size: tuple[int, int], columns: Schema, sample: Sample) -> None:
    """Changes `sample` in place. `columns` are those that lie on one grid, which has this `size`."""
    values = sample.values
    for name, column in columns.items():
        if name not in values:  # a test split may have no masks
            continue
        if column.on_grid:
            plane, valid = upright(values[name], sample.valid.pop(name, None), warp.turn)
            warp_plane = _warp_pixels if column.kind == "number" else _warp_labels
            values[name], valid = warp_plane(plane, valid, warp)
            if valid is not None:
                sample.valid[name] = valid
        elif column.kind == "boxes":
            values[name], kept = boxes.warped(values[name], size, warp)
            for other in columns:
                if columns[other].follows == name and other in values:
                    values[other] = values[other][kept]


def _warp_labels(plane: Array, valid: Flags | None, warp: Warp) -> tuple[Array, Flags | None]:
    """Nearest-neighbour resampling, so that a mask gains no new values."""
    if plane.shape[:2] == warp.size:
        return crop_or_pad(plane, valid, warp.window)
    inside, padded = _split_window(warp)
    valid = None if valid is None else resample.nearest(valid, warp.size, inside)
    return crop_or_pad(resample.nearest(plane, warp.size, inside), valid, padded)


def _warp_pixels(image: Array, valid: Flags | None, warp: Warp) -> tuple[Array, Flags | None]:
    if image.shape[:2] == warp.size:
        return crop_or_pad(image, valid, warp.window)
    if image.dtype.kind == "f":
        gaps = np.isnan(image)
        if gaps.any():
            valid = ~gaps if valid is None else valid & ~gaps
    if warp.filter == "nearest":
        return _warp_labels(image, valid, warp)
    is_fast = valid is None and resample.is_fast(warp.filter, warp.exact)
    if is_fast and resample.suits_fast(image, warp.size, warp.window):
        return resample.fast(image, warp.size, warp.window), None
    inside, padded = _split_window(warp)
    resized = resample.smooth(image, valid, warp.size, inside, warp.filter)
    valid = None if valid is None else resample.nearest(valid, warp.size, inside)
    return crop_or_pad(resized, valid, padded)


def _split_window(warp: Warp) -> tuple[Window, Window]:
    """The part of the window that lies on the resized picture, and the whole window relative to that part."""
    top, left, height, width = warp.window
    first_row, first_column = max(top, 0), max(left, 0)
    rows, columns = min(top + height, warp.size[0]) - first_row, min(left + width, warp.size[1]) - first_column
    return (first_row, first_column, rows, columns), (top - first_row, left - first_column, height, width)
