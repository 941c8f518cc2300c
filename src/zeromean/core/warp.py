"""A resize and a crop as plain data, so that one description moves an image, its mask and its boxes alike."""

from typing import NamedTuple, TypeAlias

import numpy as np

from zeromean.core.batch import Array, Flags

#: Top, left, height and width.
Window: TypeAlias = tuple[int, int, int, int]


class Warp(NamedTuple):
    """One geometric step: turn a picture upright, resample it to `size`, and keep `window` of the result.

    Args:
        size: The height and width to resample to. The picture's own size means no resampling.
        window: The top, left, height and width of the part to keep. Beyond the edges it is padding.
        filter: Pillow's name of the resampling filter.
        exact: Whether the pixels must equal Pillow's.
        place: A tile's position, which is added to the row's id.
        turn: The EXIF orientation to undo, from 1 to 8.

    >>> from zeromean import Warp
    >>> Warp.whole((256, 341)).then(Warp((256, 341), (16, 58, 224, 224))).output_size
    (224, 224)
    """

    size: tuple[int, int]
    window: Window
    filter: str = "bilinear"
    exact: bool = False
    place: str = ""
    turn: int = 1

    @classmethod
    def whole(cls, size: tuple[int, int], filter: str = "bilinear", exact: bool = False, turn: int = 1) -> "Warp":
        """A warp that keeps all of the picture.

        Args:
            size: The height and width to resample to.
            filter: Pillow's name of the resampling filter.
            exact: Whether the pixels must equal Pillow's.
            turn: The EXIF orientation to undo.
        """
        return cls(size, (0, 0, *size), filter, exact, "", turn)

    @property
    def output_size(self) -> tuple[int, int]:
        """The height and width of the result."""
        return self.window[2], self.window[3]

    def then(self, crop: "Warp") -> "Warp":
        """This resize and a crop as one warp, which resamples only the pixels that the crop keeps.

        Args:
            crop: A warp that does not resample.
        """
        return Warp(self.size, crop.window, self.filter, self.exact, crop.place, self.turn)


def crop_or_pad(plane: Array, valid: Flags | None, window: Window) -> tuple[Array, Flags | None]:
    """A rectangle of a (height, width, channels) array and of its validity. Padding is zero, and not valid."""
    top, left, height, width = window
    rows, columns = slice(max(top, 0), top + height), slice(max(left, 0), left + width)
    inside = plane[rows, columns]
    inside_valid = None if valid is None else valid[rows, columns]
    if inside.shape[:2] == (height, width):
        return inside, inside_valid
    padded = np.zeros((height, width, plane.shape[2]), plane.dtype)
    padded_valid = np.zeros(padded.shape, bool)
    pad_top, pad_left = max(-top, 0), max(-left, 0)
    region = slice(pad_top, pad_top + inside.shape[0]), slice(pad_left, pad_left + inside.shape[1])
    padded[region] = inside
    padded_valid[region] = True if inside_valid is None else inside_valid
    return padded, padded_valid
