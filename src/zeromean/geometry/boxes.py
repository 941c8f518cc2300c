"""Boxes under a warp. They are (count, 4) arrays of x1, y1, x2, y2, measured from the top left corner in pixels."""

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.warp import Warp
from zeromean.geometry.orientation import MIRRORS_X, MIRRORS_Y, SWAPS_AXES, turned_size


def warped(boxes: Array, size: tuple[int, int], warp: Warp) -> tuple[Array, Flags]:
    """The boxes of a picture of `size`, clipped to the warp's window, and which of them have anything left.

    >>> warped(np.array([[10, 20, 110, 30]]), (100, 200), Warp((50, 100), (0, 50, 50, 50)))[0].tolist()
    [[0.0, 10.0, 5.0, 15.0]]
    """
    corners, extent = boxes.reshape(-1, 2, 2).astype(np.float64), np.array(size[::-1])
    if warp.turn in SWAPS_AXES:
        corners, extent = corners[..., ::-1], extent[::-1]
    if warp.turn in MIRRORS_X or warp.turn in MIRRORS_Y:
        corners = _mirrored(corners, extent, warp.turn)
    top, left, height, width = warp.window
    corners = corners * warp.size[::-1] / extent - (left, top)
    corners = corners.clip(0, (width, height)).astype(np.float32)
    kept = (corners[:, 1] > corners[:, 0]).all(1)
    return corners[kept].reshape(-1, 4), kept


def unwarped(boxes: Array, size: tuple[int, int], warp: Warp) -> Array:
    """The inverse of `warped`: the boxes on the original picture of `size`. Nothing is clipped or dropped.

    >>> unwarped(np.array([[0, 10, 5, 15]]), (100, 200), Warp((50, 100), (0, 50, 50, 50))).tolist()
    [[100.0, 20.0, 110.0, 30.0]]
    """
    top, left, _, _ = warp.window
    extent = np.array(turned_size(size, warp.turn)[::-1])
    corners = (boxes.reshape(-1, 2, 2) + np.array([left, top])) * extent / warp.size[::-1]
    corners = _mirrored(corners, extent, warp.turn)
    return (corners[..., ::-1] if warp.turn in SWAPS_AXES else corners).reshape(-1, 4)


def _mirrored(corners: Array, extent: Array, turn: int) -> Array:
    """Mirrors (boxes, 2, 2) corners as an orientation says. Sorting makes the first the top left one again."""
    is_mirrored = [turn in MIRRORS_X, turn in MIRRORS_Y]
    return np.sort(np.where(is_mirrored, extent - corners, corners), axis=1)
