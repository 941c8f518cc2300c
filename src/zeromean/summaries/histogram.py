"""Exact counts of 8- and 16-bit values."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Floats

_SLAB = 1 << 21  # rows at a time, since counting copies them


def level_indices(values: Array) -> Array:
    """The index of each value among the `levels` of its type."""
    return values.view(f"u{values.itemsize}")


def levels(dtype: np.dtype[np.generic] | str, channels: int, chosen: Array | None = None) -> Floats:
    """Every value that the type can hold, or those at the `chosen` indices, and then NaN, as (levels, channels)."""
    size = np.dtype(dtype).itemsize
    values = np.arange(256**size, dtype=f"u{size}").view(dtype).astype(np.float64)
    if chosen is not None:
        values = values[chosen]
    return np.repeat(np.append(values, np.nan)[None], channels, 0).T


class Histogram(Struct, frozen=True):
    """How often each level occurs. Its `values()` and `counts` can replace the pixels in any weighted summary."""

    #: A column for each channel. A row for each of `present`, and a last one for missing values.
    counts: Array
    dtype: str
    #: The indices of the levels that occur. A sensor of many bands uses few of its 65,536.
    present: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> Self:
        """`values` is 8 or 16 bits, with its channels last. A value whose weight is False is missing."""
        return cls.over([(values, weights)])

    @classmethod
    def over(cls, parts: Iterable[tuple[Array, Array | None]]) -> Self:
        """The histogram of one or more pairs of values and validity, all of one type."""
        counts, missing = None, np.zeros(1, np.int64)
        for values, valid in parts:
            channels, dtype = values.shape[-1], values.dtype
            if counts is None:
                counts = np.zeros((channels, 256**dtype.itemsize), np.int64)
            # Missing values are counted as zeros and then taken off, which is faster than picking the others out.
            if valid is not None:
                missing = missing + _count_missing(valid)
                valid = valid.reshape(-1, channels)
            values = level_indices(values).reshape(-1, channels)
            for start in range(0, len(values), _SLAB):
                rows = slice(start, start + _SLAB)
                _count(values[rows] if valid is None else values[rows] * valid[rows], counts)
        assert counts is not None
        counts[:, 0] -= missing
        present = np.flatnonzero(counts.any(0))
        with_missing = np.column_stack([counts[:, present], np.broadcast_to(missing, channels)])
        return cls(with_missing.T, dtype.name, present)

    def merge(self, other: Self) -> Self:
        present = np.flatnonzero(np.bincount(np.concatenate([self.present, other.present])))
        counts = np.zeros((self.counts.shape[1], len(present) + 1), np.int64).T
        for part in (self, other):
            counts[np.append(np.searchsorted(present, part.present), -1)] += part.counts
        return type(self)(counts, self.dtype, present)

    def values(self) -> Floats:
        """The level that each count is of, or NaN where the count is zero."""
        return np.where(self.counts > 0, levels(self.dtype, self.counts.shape[1], self.present), np.nan)


def _count_missing(valid: Array) -> Array:
    """The missing values per channel. Image rows are added up first, since NumPy is slow along an axis of length 3."""
    valid_by_column = valid.reshape(-1, *valid.shape[-2:]).sum(0, dtype=np.uint32)
    missing: Array = valid.size // valid.shape[-1] - valid_by_column.sum(0, dtype=np.int64)
    return missing


def _count(values: Array, counts: Array) -> None:
    """Adds unsigned values, (rows, channels), to their counts, (channels, levels)."""
    rows, channels = values.shape
    if values.itemsize == 1 and channels in (1, 3, 4):
        from PIL import Image  # counts four times as fast as NumPy

        image = Image.new({1: "L", 3: "RGB", 4: "RGBA"}[channels], (rows, 1), color=None)  # which leaves it unfilled
        image.frombytes(np.ascontiguousarray(values).data)
        counts += np.reshape(image.histogram(), counts.shape)
    else:
        for channel_counts, plane in zip(counts, values.T, strict=True):
            np.add.at(channel_counts, plane, 1)
