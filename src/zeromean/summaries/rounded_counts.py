"""Value counts in bounded memory. Unlike a quantile sketch they keep the outliers, which a likelihood depends on."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Floats

EXACT_UP_TO = 1 << 15


class Tally(NamedTuple):
    """One channel. Values that differ only in their last `dropped_bits` are counted as one, at their mean."""

    #: In rising order.
    values: Floats
    counts: Array
    dropped_bits: int


class RoundedCounts(Struct, frozen=True):
    """How often each value occurs. Past `EXACT_UP_TO` distinct values, it rounds off as few bits as it must.

    >>> RoundedCounts.of(np.array([[2.0], [np.nan], [1.0]])).merge(RoundedCounts.of(np.array([[2.0]]))).channels
    (Tally(values=array([1., 2.]), counts=array([1, 2]), dropped_bits=0),)
    """

    bulky: ClassVar[bool] = True
    weighted: ClassVar[bool] = True

    channels: tuple[Tally, ...]

    @classmethod
    def of(cls, values: Floats, weights: Array | None = None) -> Self:
        if weights is None:
            return cls(tuple(_tally(*np.unique(channel, return_counts=True), 0) for channel in values.T))
        return cls(tuple(_tally(*_sorted(*pair), 0) for pair in zip(values.T, weights.T, strict=True)))

    def merge(self, other: Self) -> Self:
        return type(self)(tuple(map(_merged, self.channels, other.channels)))


def _sorted(values: Floats, counts: Array) -> tuple[Floats, Array]:
    order = np.argsort(values, kind="stable")
    return values[order], counts[order]


def _merged(first: Tally, second: Tally) -> Tally:
    values, counts = np.concatenate([first.values, second.values]), np.concatenate([first.counts, second.counts])
    return _tally(*_sorted(values, counts), max(first.dropped_bits, second.dropped_bits))


def _tally(values: Floats, counts: Array, dropped_bits: int) -> Tally:
    """Adds up the counts of sorted values that agree in all but their last bits, dropping more bits if needed."""
    present = ~np.isnan(values) & (counts > 0)
    values, counts = values[present] + 0.0, counts[present]  # -0 is 0
    if not len(values):
        return Tally(values, counts, dropped_bits)

    bits = values.view(np.uint64)
    changes = bits[1:] ^ bits[:-1]  # the bits in which neighbours differ
    if len(changes) >= EXACT_UP_TO:
        largest_to_ignore = int(np.partition(changes, -EXACT_UP_TO)[-EXACT_UP_TO])
        dropped_bits = max(dropped_bits, largest_to_ignore.bit_length())
    starts = np.append(0, np.flatnonzero(changes >> dropped_bits) + 1)

    totals = np.add.reduceat(counts, starts)
    # Counted from the first of a group, equal values have exactly their own mean.
    distances = values - np.repeat(values[starts], np.diff(starts, append=len(values)))
    return Tally(values[starts] + np.add.reduceat(distances * counts, starts) / totals, totals, dropped_bits)
