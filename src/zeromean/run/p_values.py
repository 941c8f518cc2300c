"""Upper bounds on the p-values of differences between train and new data.

Only train's count, mean, std and extremes are known, so they are bounds that hold for skewed data too.
"""

import math
from typing import NamedTuple


class Sample(NamedTuple):
    """The statistics of one column or channel. The pixels of an image are correlated, so they count as one draw."""

    draws: float
    mean: float
    std: float
    low: float
    high: float

    def reach(self, center: float) -> float:
        """The greatest distance of a value from `center`."""
        return max(self.high - center, center - self.low)


def of_shares(first: float, first_draws: float, second: float, second_draws: float) -> float:
    """For the difference of two shares: the Chernoff bound of the likelihood-ratio test for two proportions.

    >>> of_shares(0.1, 1000, 0.2, 10) > 0.5 > 1e-6 > of_shares(0.1, 1000, 0.2, 1000)
    True
    """
    if not (first_draws and second_draws):
        return 1.0
    pooled = (first * first_draws + second * second_draws) / (first_draws + second_draws)
    return min(math.exp(-first_draws * _divergence(first, pooled) - second_draws * _divergence(second, pooled)), 1.0)


def _divergence(share: float, expected: float) -> float:
    """The Kullback-Leibler divergence between two Bernoulli distributions."""
    sides = (share, expected), (1 - share, 1 - expected)
    return sum(seen * math.log(seen / wanted) for seen, wanted in sides if seen > 0 and wanted > 0)


def of_shift(train: Sample, new: Sample) -> float:
    """For the difference of the means, by Student's t. It takes the larger std, so one outlier counts for little."""
    freedom = train.draws + new.draws - 2
    if freedom < 1:
        return 1.0
    t = (new.mean - train.mean) / max(train.std, new.std) / math.sqrt(1 / train.draws + 1 / new.draws)
    # A small sample of a skewed column has a longer tail than t has.
    by_t = math.exp(-freedom / 2 * math.log1p(t * t / freedom))
    return max(by_t, _of_skewed_shift(train, new), _of_full_separation(train.draws, new.draws))


def _of_full_separation(first: float, second: float) -> float:
    """The chance that one sample lies wholly above the other. With long tails, no shift is less likely."""
    return math.exp(math.lgamma(first + 1) + math.lgamma(second + 1) - math.lgamma(first + second + 1))


def _of_skewed_shift(train: Sample, new: Sample) -> float:
    """Bernstein's inequality, with train's extreme as the bound on the values."""
    distance, std = abs(new.mean - train.mean), max(train.std, new.std)
    reach = max(train.high - train.mean, 0) if new.mean > train.mean else max(train.mean - train.low, 0)
    draws = 1 / (1 / train.draws + 1 / new.draws)
    return math.exp(-draws * (distance / std) ** 2 / (2 + 2 * (reach / std) * (distance / std) / 3))


def of_spread(train: Sample, new: Sample) -> float:
    """For the ratio of the variances. A squared deviation in [0, 1] is bounded as a share is (Hoeffding, 1963)."""
    if new.low == new.high:
        return of_shares(_share_of_other_values(train, new.low), train.draws, 0.0, new.draws)
    reach = max(train.reach(train.mean), new.reach(new.mean))
    return of_shares((train.std / reach) ** 2, train.draws - 1, (new.std / reach) ** 2, new.draws - 1)


def _share_of_other_values(train: Sample, value: float) -> float:
    """A lower bound on the share of train's values that differ from `value`."""
    mean_square = 1 + ((value - train.mean) / train.std) ** 2
    by_range = mean_square * (train.std / train.reach(value)) ** 2
    by_cantelli = 1 - 1 / mean_square
    # Counts, flags and sparse amounts may mostly have one value. Continuous measurements are assumed not to.
    may_dominate = value in (0, train.low, train.high) or (train.low.is_integer() and train.high.is_integer())
    return min(max(by_range, by_cantelli, 0.0 if may_dominate else 0.5), 1.0)
