"""One image with its mask, as an `ImageStage` sees it."""

from collections.abc import Callable
from typing import NamedTuple

from zeromean.core.batch import Array, Flags
from zeromean.core.warp import crop_or_pad


class Picture(NamedTuple):
    """One image with its mask, as an `ImageStage` sees it. Every array is (height, width, channels).

    Args:
        image: The pixels.
        valid: False for nodata and padding, or None if every pixel is valid.
        mask: The segmentation mask, if there is one.
        mask_valid: Like `valid`, for the mask.
        place: A tile's position in its scene, which is added to the row's id.

    >>> import numpy as np
    >>> from zeromean import Picture
    >>> picture = Picture(np.array([[[1], [2]]]))
    >>> picture.moved(np.fliplr).image.ravel()
    array([2, 1])
    >>> picture.window(0, 1, 1, 2).valid.ravel()
    array([ True, False])
    """

    image: Array
    valid: Flags | None = None
    mask: Array | None = None
    mask_valid: Flags | None = None
    place: str = ""

    @property
    def size(self) -> tuple[int, int]:
        """The height and width."""
        return self.image.shape[0], self.image.shape[1]

    def moved(self, move: Callable[[Array], Array]) -> "Picture":
        """Rearranges the image, the mask and their validity alike.

        Args:
            move: A function of one array, such as `np.fliplr`.
        """
        others = self.valid, self.mask, self.mask_valid
        valid, mask, mask_valid = (None if plane is None else move(plane) for plane in others)
        return Picture(move(self.image), valid, mask, mask_valid, self.place)

    def window(self, top: int, left: int, height: int, width: int) -> "Picture":
        """A rectangle of the picture. What lies beyond the edges is padding, which is not valid.

        Args:
            top: The first row, which may be negative.
            left: The first column, which may be negative.
            height: The number of rows.
            width: The number of columns.
        """
        window = top, left, height, width
        image, valid = crop_or_pad(self.image, self.valid, window)
        mask, mask_valid = (None, None) if self.mask is None else crop_or_pad(self.mask, self.mask_valid, window)
        return Picture(image, valid, mask, mask_valid, self.place)
