"""One image with its mask, as an `ImageStage` sees it."""

from collections.abc import Callable
from typing import NamedTuple

from zeromean.core.batch import Array, Flags
from zeromean.core.warp import cut


class Picture(NamedTuple):
    """Every array is (height, width, channels). Validity is False for nodata and padding, and None if all is valid.

    >>> import numpy as np
    >>> Picture(np.ones((2, 2, 1))).window(0, 1, 1, 2).valid[..., 0]
    array([[ True, False]])
    """

    image: Array
    valid: Flags | None = None
    mask: Array | None = None
    mask_valid: Flags | None = None
    #: A tile's place in its scene, which is added to the id.
    place: str = ""

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    def moved(self, move: Callable[[Array], Array]) -> "Picture":
        """The same rearrangement of pixels for the image, the mask and their validity."""
        valid, mask, mask_valid = (None if plane is None else move(plane) for plane in self[1:4])
        return Picture(move(self.image), valid, mask, mask_valid, self.place)

    def window(self, top: int, left: int, height: int, width: int) -> "Picture":
        """A rectangle of the picture. What lies beyond the edges is padding, which is not valid."""
        window = top, left, height, width
        image, valid = cut(self.image, self.valid, window)
        mask, mask_valid = (None, None) if self.mask is None else cut(self.mask, self.mask_valid, window)
        return Picture(image, valid, mask, mask_valid, self.place)
