"""Count, mean, variance, minimum and maximum. Every mean and std in zeromean comes from here."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from zeromean.core.batch import Array, Floats
from zeromean.core.errors import BadValues

_SLAB = 1 << 16  # values at a time, so that the temporaries stay in the processor's cache


@dataclass(frozen=True)
class Moments:
    """Welford's accumulator in its batched form (Chan, Golub and LeVeque, 1979), with one entry a channel.

    >>> Moments.of(np.array([[0.0], [np.nan]])).merge(Moments.of(np.array([[200.0]]))).std()
    array([100.])
    """

    weighted: ClassVar[bool] = True

    count: Array
    missing: Array
    #: NaN where nothing was counted, like `min` and `max`.
    mean: Floats
    #: The sum of squared distances from the mean.
    squares: Floats
    min: Floats
    max: Floats

    @classmethod
    def of(cls, values: Floats, weights: Array | None = None) -> Self:
        """`values` is (rows, channels), with NaN for missing. `weights` is how often each value occurs."""
        rows, channels = values.shape
        if weights is None and rows > _SLAB:
            return reduce(cls.merge, (cls.of(values[start : start + _SLAB]) for start in range(0, rows, _SLAB)))
        step = max(_SLAB // max(rows, 1), 1)
        slabs = []
        for start in range(0, channels, step):
            slab = slice(start, start + step)
            slabs.append(_measure(values.T[slab], None if weights is None else weights.T[slab]))
        return cls(*(np.concatenate(entries) for entries in zip(*slabs, strict=True)))

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            delta = np.where((self.count > 0) & (other.count > 0), other.mean - self.mean, 0.0)
            return type(self)(
                count,
                self.missing + other.missing,
                np.where(self.count > 0, self.mean + delta * share, other.mean),
                self.squares + other.squares + delta * delta * self.count * share,
                np.fmin(self.min, other.min),
                np.fmax(self.max, other.max),
            )

    def std(self, ddof: int = 0) -> Floats:
        """The standard deviation, or NaN where nothing was counted. `ddof` is as in NumPy."""
        out_of_range = (self.min < self.max) & ~(np.isfinite(self.squares) & (self.squares > 1e-300))
        if out_of_range.any():
            fact = "has a spread outside 1e-150 to 1e150, so its variance does not fit a float64. Change its unit."
            raise BadValues(int(out_of_range.argmax()), fact)
        return np.where(self.count > 0, np.sqrt(self.squares / np.maximum(self.count - ddof, 1)), np.nan)


def _measure(values: Floats, weights: Array | None) -> tuple[Array, ...]:
    """The fields of Moments for (channels, values). NumPy sums pairwise only along a contiguous axis."""
    values = np.ascontiguousarray(values)
    total = np.full(len(values), values.shape[1]) if weights is None else weights.sum(1)
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)
    low, high = np.fmin.reduce(values, 1, initial=np.nan), np.fmax.reduce(values, 1, initial=np.nan)
    absent = np.isnan(values)
    gaps = np.flatnonzero(absent)
    if weights is None:
        count = total - np.bincount(gaps // max(values.shape[1], 1), minlength=len(values))
    else:
        count = np.where(absent, 0, weights).sum(1)

    def summed(terms: Floats) -> Floats:
        terms.ravel()[gaps] = 0
        result: Floats = (terms if weights is None else terms * weights).sum(1)
        return result

    with np.errstate(over="ignore", invalid="ignore"):
        # Counted from the minimum, a large offset costs no digits and a constant gives exactly zero.
        distances = np.subtract(values, low[:, None], order="C")
        mean_distance = summed(distances) / count
        distances -= mean_distance[:, None]
        squares = summed(np.square(distances, out=distances))
    # Adding 0.0 turns -0 into 0. Which of them fmin and fmax return depends on the processor.
    return count, total - count, low + mean_distance, squares, low + 0.0, high + 0.0
