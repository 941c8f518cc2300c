"""The white level and nodata value in an image file's header. They are stored as a column, so the cache keeps them."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.schema import FULL_SCALE


class PixelMetadata(NamedTuple):
    """None where the file says nothing."""

    full_scale: int | None = None
    nodata: float | None = None

    def packed(self) -> Array:
        return np.array(self, np.float64)


def metadata_column(image: str) -> str:
    """Only samples whose file has metadata have it. It is not a bookkeeping column, so later passes drop it."""
    return f"{image}\x1fstated"


def metadata_in(batch: Batch, image: str) -> PixelMetadata:
    """The metadata of a freshly decoded batch, all of whose rows have the same."""
    if metadata_column(image) not in batch.columns:
        return PixelMetadata()
    full_scale, nodata = batch.columns[metadata_column(image)][0].tolist()
    return PixelMetadata(int(full_scale) if full_scale > 0 else None, nodata if np.isfinite(nodata) else None)


def full_scale_in(batch: Batch, image: str) -> int:
    """The value of white in a freshly decoded batch, or 0 where there is none."""
    return metadata_in(batch, image).full_scale or FULL_SCALE.get(batch.columns[image].dtype.name, 0)
