"""The covariance matrix of some columns, for PCA."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Floats

_BLAS_LOCK = threading.Lock()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Limits BLAS to one thread, since its rounding depends on their number. The limit is global, hence the lock."""
    with _BLAS_LOCK, _blas().limit(limits=1):
        yield


class Covariance(Struct, frozen=True):
    """The pairwise update of Chan, Golub and LeVeque (1979), for a matrix. Only rows with no gap count.

    >>> Covariance.of(np.array([[0.0, 1.0]])).merge(Covariance.of(np.array([[2.0, 5.0]]))).products
    array([[2., 4.],
           [4., 8.]])
    """

    count: int
    #: How many values each column lacks.
    missing: Array
    mean: Floats
    #: The sums of the products of distances from the mean, (columns, columns).
    products: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        gaps, columns = np.isnan(values), values.shape[1]
        if gaps.any():
            values = values[~gaps.any(1)]
        if not len(values):
            return cls(0, gaps.sum(0), np.zeros(columns), np.zeros((columns, columns)))
        # Counted from the first row, a large offset costs no digits and a constant gives exactly zero.
        distances = values - values[0]
        mean_distance = distances.mean(0)
        distances -= mean_distance
        with _one_thread(), np.errstate(over="ignore", invalid="ignore"):
            return cls(len(values), gaps.sum(0), values[0] + mean_distance, distances.T @ distances)

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        share, delta = other.count / max(count, 1), other.mean - self.mean
        with np.errstate(over="ignore", invalid="ignore"):
            products = np.outer(delta, delta)  # and then in place, since a wide table's matrices are large
            products *= self.count * share
            products += self.products
            products += other.products
        return type(self)(count, self.missing + other.missing, self.mean + delta * share, products)

    def principal_axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues, descending, and the eigenvectors as rows, signed so that their largest entry is positive."""
        with _one_thread():
            variances, vectors = np.linalg.eigh(self.products / (self.count - 1))
        axes = vectors.T[::-1]
        largest = np.take_along_axis(axes, np.abs(axes).argmax(1)[:, None], 1)
        return np.maximum(variances[::-1], 0.0), axes * np.sign(largest)
