"""Rows are compared by fingerprints: hashes of 128 bits, held as two uint64. A distinct row takes 20 bytes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from zeromean.core.batch import Array, Batch, Cells, Flags
from zeromean.core.hashing import mixed, stable_order

_SALTS = np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03], np.uint64)
#: A longer run is never merged again, which bounds the memory that a merge takes.
_LARGEST_MERGE = 1 << 21


def fingerprints_of(batch: Batch, names: Iterable[str]) -> Array:
    """A (rows, 2) array, from the cells in these columns. All missing values are equal."""
    fingerprints = np.zeros((len(batch), 2), np.uint64)
    for name in names:
        hashes, present = _hashed(batch.columns[name], batch.valid.get(name))
        fingerprints = mixed(mixed(fingerprints + _SALTS + present[:, None]) ^ hashes * present[:, None])
    return fingerprints


def _hashed(cells: Cells, valid: Flags | None) -> tuple[Array, Flags]:
    """One or two uint64 for each cell, and which cells have a value. A number stands for itself."""
    import pyarrow as pa

    from zeromean.core import arrow

    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        vectors = cells if valid is None else np.where(valid, cells, np.nan)
        return _digests([vector.tobytes() for vector in vectors]), np.ones(len(cells), bool)
    cells = arrow.from_numpy(cells, valid) if isinstance(cells, np.ndarray) else cells
    present = arrow.flags(cells.is_valid())
    if arrow.dtype_of(cells.type) is not None:
        values = arrow.numbers(cells)[0]
        if values.dtype.kind != "f":
            return values.astype(np.uint64)[:, None], present
        values = np.where(present, values, np.nan).astype(np.float64) + 0.0  # which makes -0 the same as 0
        return values.view(np.uint64)[:, None], ~np.isnan(values)
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return _digests([repr(cell).encode() for cell in cells.to_pylist()]), present
    as_bytes = cells if "binary" in str(cells.type) else arrow.text(cells).cast(pa.binary())
    encoded = as_bytes.dictionary_encode(null_encoding="encode")
    distinct = _digests([cell or b"" for cell in encoded.dictionary.to_pylist()])
    return distinct[arrow.numbers(encoded.indices)[0]], present


def _digests(values: list[bytes]) -> Array:
    return np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, values)), np.uint64).reshape(-1, 2)


class _Run(NamedTuple):
    """Fingerprints sorted by their high halves, each with the number of the first row that had it."""

    high: Array
    low: Array
    rows: Array


class FingerprintSet:
    """The fingerprints seen so far, as a log-structured merge tree: a few sorted runs, of which short ones merge."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self.rows_seen = 0

    def add(self, fingerprints: Array) -> Array:
        """For each, the number of the first row that had it, or -1 if it is new. Rows count on from call to call."""
        order = stable_order(fingerprints[:, 0])
        high, low, rows = fingerprints[order, 0], fingerprints[order, 1], self.rows_seen + order
        is_first = np.append(True, (high[1:] != high[:-1]) | (low[1:] != low[:-1]))
        earliest = rows[is_first][is_first.cumsum() - 1]
        for run in self._runs:
            places = np.minimum(np.searchsorted(run.high, high), len(run.high) - 1)
            is_known = (run.high[places] == high) & (run.low[places] == low)
            earliest[is_known] = run.rows[places[is_known]]
        is_new = earliest == rows
        if is_new.any():
            self._append(_Run(high[is_new], low[is_new], rows[is_new].astype(np.uint32)))
        self.rows_seen += len(order)
        originals = np.empty(len(order), np.int64)
        originals[order] = np.where(is_new, -1, earliest)
        return originals

    def _append(self, run: _Run) -> None:
        while self._runs and len(self._runs[-1].high) <= min(2 * len(run.high), _LARGEST_MERGE):
            last = self._runs.pop()
            places = np.searchsorted(last.high, run.high)
            run = _Run(*(np.insert(old, places, new) for old, new in zip(last, run, strict=True)))
        self._runs.append(run)
