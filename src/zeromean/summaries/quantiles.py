"""Quantiles in bounded memory: exact up to 100,000 values, and with a known bound on the rank error beyond."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Floats

EXACT_UP_TO = 100_000
_NONE = np.empty(0)


class _Sketch(Struct, frozen=True):
    """One channel. A value in `levels[n]` stands for 2**n values, and each level is sorted.

    These are the compactors of Manku, Rajagopalan and Lindsay (1998). A compaction keeps every second value of a
    level and moves those one level up, which shifts ranks up or down by a known amount. It is deterministic: it takes
    the direction that has erred less so far.
    """

    levels: tuple[Floats, ...]
    #: How far the count of values below any point can be too high, and too low.
    over: int = 0
    under: int = 0
    missing: int = 0

    @classmethod
    def of(cls, values: Floats) -> "_Sketch":
        values = np.sort(values)
        count = int(np.searchsorted(values, np.nan))
        values, missing = values[:count], len(values) - count
        if len(values) <= EXACT_UP_TO:
            return cls((values,), missing=missing)
        level = (len(values) >> 15).bit_length() - 1  # leaves 32,768 to 65,535 values
        stride = 1 << level
        thinned_count = len(values) // stride * stride
        thinned = values[stride // 2 : thinned_count : stride].copy()
        remainder = values[thinned_count:].copy()
        empty_levels = [_NONE] * (level - 1)
        return cls((remainder, *empty_levels, thinned), over=stride // 2, under=stride // 2, missing=missing)

    @classmethod
    def of_weighted(cls, values: Floats, weights: Array) -> "_Sketch":
        """Exact: a value goes into the level of each bit of its weight."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        missing = int(weights.sum() - weights[order].sum())
        values, weights = values[order], weights[order]
        bits = range(int(weights.max(initial=1)).bit_length())
        return cls(tuple(values[((weights >> bit) & 1) == 1] for bit in bits), missing=missing)

    def mapped(self, function: Callable[[Floats], Floats]) -> "_Sketch":
        """The sketch of a monotonic function of the values. What it fills missing values with is inserted."""
        filled = _Sketch.of_weighted(function(np.array([np.nan])), np.array([self.missing]))
        levels = []
        for values, fill in zip_longest(map(function, self.levels), filled.levels, fillvalue=_NONE):
            levels.append(np.insert(values, np.searchsorted(values, fill), fill) if len(fill) else values)
        return _Sketch(tuple(levels), self.over, self.under, filled.missing)

    def merge(self, other: "_Sketch") -> "_Sketch":
        over, under = self.over + other.over, self.under + other.under
        levels: list[Floats] = []
        promoted = _NONE
        for level, pair in enumerate(zip_longest(self.levels, other.levels, fillvalue=_NONE)):
            values = np.sort(np.concatenate([*pair, promoted]), kind="stable")
            promoted = _NONE
            # The capacity grows with the level, which keeps the summed error under 0.01% at any count.
            if len(values) > EXACT_UP_TO + 20_000 * level:
                paired = len(values) // 2 * 2
                if over > under:
                    promoted = values[1:paired:2].copy()
                    under += 1 << level
                else:
                    promoted = values[0:paired:2].copy()
                    over += 1 << level
                values = values[paired:].copy()
            levels.append(values)
        if len(promoted):
            levels.append(promoted)
        return _Sketch(tuple(levels), over, under, self.missing + other.missing)

    @property
    def count(self) -> int:
        return sum(len(values) << level for level, values in enumerate(self.levels))

    def at(self, shares: Floats) -> Floats:
        count = self.count
        if not count:
            return np.full(len(shares), np.nan)
        position = shares * (count - 1)
        ranks = np.array([np.floor(position), np.ceil(position)], np.int64)
        if len(self.levels) == 1:
            below, above = self.levels[0][ranks]
        else:
            values = np.concatenate(self.levels)
            order = np.argsort(values, kind="stable")
            weights = np.repeat(1 << np.arange(len(self.levels)), [len(level) for level in self.levels])
            below, above = values[order[np.searchsorted(weights[order].cumsum(), ranks, "right")]]
        fraction = position - ranks[0]
        with np.errstate(over="ignore", invalid="ignore"):
            result: Floats = below + (above - below) * fraction
            if not np.isfinite(result).all():  # near the largest float, the difference may overflow
                result = np.where(np.isfinite(result), result, below * (1 - fraction) + above * fraction)
        return result


@dataclass(frozen=True)
class Quantiles:
    """The quantiles of each channel, interpolated linearly as by `np.quantile`.

    >>> Quantiles.of(np.array([[1.0], [2.0]])).merge(Quantiles.of(np.array([[10.0]]))).at([0.5, 0.75])
    array([[2.],
           [6.]])
    """

    bulky: ClassVar[bool] = True
    weighted: ClassVar[bool] = True

    channels: tuple[_Sketch, ...]

    @classmethod
    def of(cls, values: Floats, weights: Array | None = None) -> Self:
        if weights is None:
            return cls(tuple(map(_Sketch.of, values.T)))
        return cls(tuple(map(_Sketch.of_weighted, values.T, weights.T)))

    def merge(self, other: Self) -> Self:
        return type(self)(tuple(map(_Sketch.merge, self.channels, other.channels)))

    def mapped(self, function: Callable[[int, Floats], Floats]) -> Self:
        """The quantiles of `function(channel, values)`, which must keep the order and may fill missing values."""
        sketches = (sketch.mapped(partial(function, channel)) for channel, sketch in enumerate(self.channels))
        return type(self)(tuple(sketches))

    def at(self, shares: Sequence[float]) -> Floats:
        """The quantiles at these shares from 0 to 1, as (shares, channels)."""
        return np.array([channel.at(np.array(shares, np.float64)) for channel in self.channels]).T

    @property
    def rank_error(self) -> Floats:
        """The most that any rank is off, as a share of the count."""
        return np.array([max(sketch.over, sketch.under) / max(sketch.count, 1) for sketch in self.channels])
