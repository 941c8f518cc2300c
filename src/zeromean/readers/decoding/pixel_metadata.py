"""What image files state about their values. It travels with each sample as a column, so that the cache keeps it."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.schema import FULL_SCALE


class Stated(NamedTuple):
    """None where the file says nothing."""

    full_scale: int | None = None
    nodata: float | None = None

    def packed(self) -> Array:
        return np.array(self, np.float64)


def stated_column(image: str) -> str:
    """Only samples whose file states something have it. It is no bookkeeping column, so later passes leave it out."""
    return f"{image}\x1fstated"


def stated_in(batch: Batch, image: str) -> Stated:
    """The rows of a freshly decoded batch agree in it."""
    if stated_column(image) not in batch.columns:
        return Stated()
    full_scale, nodata = batch.columns[stated_column(image)][0].tolist()
    return Stated(int(full_scale) if full_scale > 0 else None, nodata if np.isfinite(nodata) else None)


def full_scale_in(batch: Batch, image: str) -> int:
    """The value of white in a freshly decoded batch, or 0 where there is none."""
    return stated_in(batch, image).full_scale or FULL_SCALE.get(batch.columns[image].dtype.name, 0)
