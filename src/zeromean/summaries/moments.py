"""Count, mean, spread and extremes. Every mean and std in zeromean comes from here."""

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
        rows, channels = values.shape
        if weights is None and rows > _SLAB:
            return reduce(cls.merge, (cls.of(values[at : at + _SLAB]) for at in range(0, rows, _SLAB)))
        step = max(_SLAB // max(rows, 1), 1)
        slabs = [
            _measure(values.T[at : at + step], None if weights is None else weights.T[at : at + step])
            for at in range(0, channels, step)
        ]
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
        lost = (self.min < self.max) & ~(np.isfinite(self.squares) & (self.squares > 1e-300))
        if lost.any():
            fact = "has a spread outside 1e-150 to 1e150, which float64 cannot square. Change its unit."
            raise BadValues(int(lost.argmax()), fact)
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
        above = summed(distances) / count
        distances -= above[:, None]
        squares = summed(np.square(distances, out=distances))
    # Which of 0 and -0 is the extreme would depend on the processor.
    return count, total - count, low + above, squares, low + 0.0, high + 0.0
