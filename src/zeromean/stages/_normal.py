"""The standard normal distribution's `ppf` and `cdf`, for arrays. NumPy has neither, and SciPy is large."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph

#: Shares are kept this far from 0 and 1, as in scikit-learn, so scores lie within ±5.2.
TAIL = 1e-7


@cache
def _ppf_polynomial() -> Polynomial:
    """|ppf(tail)| as a polynomial in log(-log(tail)), within 1e-12 of the standard library's."""

    def exact(points: Floats) -> Floats:
        return np.array([-NormalDist().inv_cdf(math.exp(-math.exp(point))) for point in points])

    domain = [math.log(-math.log(tail)) for tail in (0.5, TAIL)]
    polynomial: Polynomial = Chebyshev.interpolate(exact, 16, domain).convert(domain, Polynomial)
    return polynomial


def ppf(shares: Floats) -> Floats:
    """The value below which each share of the distribution lies.

    >>> ppf(np.array([0.025, 0.5, 1.0])).round(2)
    array([-1.96,  0.  ,  5.2 ])
    """
    tails = np.maximum(np.minimum(shares, 1 - shares), TAIL)
    result: Floats = np.sign(shares - 0.5) * np.abs(_ppf_polynomial()(np.log(-np.log(tails))))
    return result


def onnx_ppf(graph: Graph, shares: str) -> str:
    """`ppf` as ONNX operators."""
    is_low = graph.op("Less", shares, 0.5)
    tails = graph.op("Where", is_low, shares, graph.op("Sub", 1.0, shares))
    tails = graph.op("Where", graph.op("Less", tails, TAIL), TAIL, tails)
    offset, factor = _ppf_polynomial().mapparms()
    point = graph.op("Add", graph.op("Mul", graph.op("Log", graph.op("Neg", graph.op("Log", tails))), factor), offset)
    size = graph.op("Identity", 0.0)
    for coefficient in _ppf_polynomial().coef[::-1]:
        size = graph.op("Add", graph.op("Mul", size, point), coefficient)
    return graph.op("Where", is_low, graph.op("Neg", size), size)


def cdf(scores: Floats) -> Floats:
    """The inverse of `ppf`. The outermost scores give 0 and 1 again, also after a trip through float32."""
    with np.errstate(invalid="ignore"):
        result = np.vectorize(math.erfc, [np.float64])(-scores / math.sqrt(2)) / 2
    return np.asarray(np.where(np.minimum(result, 1 - result) < TAIL * 1.0001, np.round(result), result))
