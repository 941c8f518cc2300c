"""What image files state about their values. It travels with each sample as a column, so that the cache keeps it."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array


class Stated(NamedTuple):
    """None where the file says nothing."""

    full_scale: int | None = None
    nodata: float | None = None

    def packed(self) -> Array:
        return np.array(self, np.float64)

    @classmethod
    def unpacked(cls, cells: Array) -> "Stated":
        full_scale, nodata = cells.tolist()
        return cls(int(full_scale) if full_scale > 0 else None, nodata if np.isfinite(nodata) else None)


def stated_column(image: str) -> str:
    """Only samples whose file states something have it. It is no bookkeeping column, so later passes leave it out."""
    return f"{image}\x1fstated"
