"""The Box-Cox transform and its maximum-likelihood exponent (Box and Cox, 1964). Yeo-Johnson is built on it."""

import math
from collections.abc import Callable

import numpy as np

from zeromean.core.batch import Array, Floats

#: The logarithm of the largest result that is allowed, so that a sum of squares still fits in float64.
_LARGEST_LOG = math.log(np.finfo(np.float64).max * np.finfo(np.float64).eps) / 2
_GOLDEN = (math.sqrt(5) - 1) / 2


def box_cox(logs: Floats, exponent: Floats | float) -> Floats:
    """(x ** exponent - 1) / exponent, from log x. Near an exponent of zero it loses no digits."""
    is_zero = np.equal(exponent, 0)
    return np.where(is_zero, logs, np.expm1(logs * exponent) / np.where(is_zero, 1.0, exponent))


def best_exponent(logs: Floats, is_negative: Array, counts: Array) -> float:
    """The exponent that makes the values most nearly normal. Each occurs `counts` times.

    A value becomes `box_cox(logs, exponent)`. A negative one, in Yeo-Johnson, becomes `-box_cox(logs, 2 - exponent)`.
    """
    if is_negative.all():
        return 2 - best_exponent(logs, ~is_negative, counts)
    shares = counts / counts.sum()
    mean_log = float((np.where(is_negative, -logs, logs) * shares).sum())

    def log_variance(exponent: float) -> float:
        if is_negative.any():
            results = box_cox(logs, np.where(is_negative, 2 - exponent, exponent))
            return _log_variance(np.where(is_negative, -results, results), shares)
        # The largest power is factored out, or all the results might round to -1 / exponent.
        peak = float(logs.max() if exponent > 0 else logs.min())
        return 2 * exponent * peak + _log_variance(box_cox(logs - peak, exponent), shares)

    # As in SciPy, the bound leaves room for new values 20 times as large.
    largest = float(np.abs(logs).max())
    bound = _LARGEST_LOG / max(largest + math.log1p(-19 * math.expm1(-largest)), 1e-12)
    low = min(2 - bound, 1.0) if is_negative.any() else -bound
    return _maximum(lambda exponent: exponent * mean_log - log_variance(exponent) / 2, low, bound)


def _log_variance(values: Floats, shares: Floats) -> float:
    distances = values - (values * shares).sum()
    return math.log(max((distances * distances * shares).sum(), 1e-320))


def _maximum(concave: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search."""
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    left_value, right_value = concave(left), concave(right)
    while high - low > 1e-9 * max(abs(low), 1):
        if left_value > right_value:
            high, right, right_value = right, left, left_value
            left = high - _GOLDEN * (high - low)
            left_value = concave(left)
        else:
            low, left, left_value = left, right, right_value
            right = low + _GOLDEN * (high - low)
            right_value = concave(right)
    return (low + high) / 2
