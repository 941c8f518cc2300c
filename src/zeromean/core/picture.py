"""One image with all that must follow its geometry."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch, Flags


class Picture(NamedTuple):
    """Every array is (height, width, channels)."""

    image: Array
    valid: Flags | None = None
    mask: Array | None = None
    mask_valid: Flags | None = None
    #: A tile's place in its scene, which is added to the id.
    place: str = ""

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    @property
    def form(self) -> tuple[object, ...]:
        """Pictures of one form fit in one batch."""
        return self.image.shape, self.image.dtype, self.mask is not None and (self.mask.shape, self.mask.dtype)

    def moved(self, move: Callable[[Array], Array]) -> "Picture":
        """The same rearrangement of pixels for the image, the mask and their validity."""
        valid, mask, mask_valid = (None if plane is None else move(plane) for plane in self[1:4])
        return Picture(move(self.image), valid, mask, mask_valid, self.place)

    def window(self, top: int, left: int, height: int, width: int) -> "Picture":
        """A rectangle of the picture. What lies beyond the edges is padding, which is not valid."""
        rows, columns = self.size
        inside = self.moved(lambda plane: plane[max(top, 0) : top + height, max(left, 0) : left + width])
        margins = ((max(-top, 0), max(top + height - rows, 0)), (max(-left, 0), max(left + width - columns, 0)), (0, 0))
        if inside.size == (height, width):
            return inside
        if inside.valid is None:
            inside = inside._replace(valid=np.ones(inside.image.shape, bool))
        if inside.mask is not None and inside.mask_valid is None:
            inside = inside._replace(mask_valid=np.ones(inside.mask.shape, bool))
        return inside.moved(lambda plane: np.pad(plane, margins))


def to_batch(pictures: Sequence[Picture], others: dict[str, Array]) -> Batch:
    """Pictures of one form as a batch. `others` holds one value a picture, and `scene` is its id before tiling."""

    def stacked(planes: list[Array]) -> Array:
        return planes[0][None] if len(planes) == 1 else np.array(planes)

    def validity(flags: Iterable[Flags | None], shape: tuple[int, ...]) -> Flags:
        return stacked([np.ones(shape, bool) if each is None else each for each in flags])

    images, image_flags, masks, mask_flags, places = zip(*pictures, strict=True)
    columns, valid = {**others, "place": np.array(places), "image": stacked(list(images))}, {}
    if "scene" in others:
        columns["id"] = np.strings.add(others["scene"], columns["place"])
    if any(flags is not None for flags in image_flags):
        valid["image"] = validity(image_flags, images[0].shape)
    if masks[0] is not None:
        columns["mask"] = stacked(list(masks))
        if any(flags is not None for flags in mask_flags):
            valid["mask"] = validity(mask_flags, masks[0].shape)
    return Batch(columns, valid)


def from_batch(batch: Batch) -> Iterator[Picture]:
    planes = (batch.valid.get("image"), batch.columns.get("mask"), batch.valid.get("mask"))
    for row, image in enumerate(batch.columns["image"]):
        valid, mask, mask_valid = (None if plane is None else plane[row] for plane in planes)
        # A batch pads its validity with all-true rows. A picture alone must not differ by its neighbours.
        valid, mask_valid = (None if flags is None or flags.all() else flags for flags in (valid, mask_valid))
        yield Picture(image, valid, mask, mask_valid, str(batch.columns["place"][row]))
