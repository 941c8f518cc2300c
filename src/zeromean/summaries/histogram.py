"""Exact counts of 8- and 16-bit values."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from zeromean.core.batch import Array, Floats

_SLAB = 1 << 21  # np.bincount copies its input to 64 bits


def places(values: Array) -> Array:
    """Where each value is among the `levels` of its type."""
    return values.view(f"u{values.itemsize}")


def levels(dtype: np.dtype[np.generic] | str, channels: int) -> Floats:
    """Every value that the type can hold, and then NaN for a missing one, in each channel."""
    size = np.dtype(dtype).itemsize
    every = np.append(np.arange(256**size, dtype=f"u{size}").view(dtype).astype(np.float64), np.nan)
    return np.repeat(every[None], channels, 0).T


@dataclass(frozen=True)
class Histogram:
    """How often each of `levels` occurs. It stands in for the values in any other summary."""

    bulky: ClassVar[bool] = False
    of_text: ClassVar[bool] = False

    counts: Array
    dtype: str

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> Self:
        """`values` is (count, channels) of 8 or 16 bits. A value whose weight is False is missing."""
        if len(values) > _SLAB:
            slabs = (slice(at, at + _SLAB) for at in range(0, len(values), _SLAB))
            return reduce(cls.merge, (cls.of(values[s], None if weights is None else weights[s]) for s in slabs))
        # Missing values are counted as zeros and then taken off, which is faster than picking the others out.
        counts = _counts(places(values) if weights is None else places(values) * weights)
        missing = np.zeros(len(counts), np.int64) if weights is None else _counts(weights.view(np.uint8))[:, 0]
        counts[:, 0] -= missing
        return cls(np.column_stack([counts, missing]).T, values.dtype.name)

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.dtype)

    def values(self) -> Floats:
        """The levels that occur, with NaN in place of the others."""
        return np.where(self.counts > 0, levels(self.dtype, self.counts.shape[1]), np.nan)


def _counts(values: Array) -> Array:
    """How often each channel of unsigned values holds each level."""
    (rows, channels), size = values.shape, 256**values.itemsize
    if size == 256 and channels in (1, 3, 4) and rows:
        from PIL import Image  # counts four times as fast as np.bincount

        image = Image.frombytes({1: "L", 3: "RGB", 4: "RGBA"}[channels], (rows, 1), np.ascontiguousarray(values).data)
        return np.array(image.histogram(), np.int64).reshape(channels, size)
    return np.array([np.bincount(plane, minlength=size) for plane in values.T])
