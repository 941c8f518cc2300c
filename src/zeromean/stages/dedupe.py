"""Rows are compared by fingerprints of 128 bits, so memory grows by 16 bytes for each distinct row."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import xxhash

from zeromean.core.batch import CONTENT, Array, Batch, Cells, Flags
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import mixed
from zeromean.core.schema import Schema
from zeromean.core.stage import Names, RowStage, about, several

_SALTS = np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03], np.uint64)
_LARGEST_MERGE = 1 << 21


class Dedupe(RowStage, frozen=True):
    """Keep the first of equal rows. Where train and another split have one, the held-out row stays."""

    by: Annotated[
        Names, about("The columns to compare. By default a picture's files, or else all cells but the id.")
    ] = None

    def key_columns(self) -> tuple[str, ...]:
        return several(self.by)

    def reads(self, schema: Schema) -> tuple[str, ...]:
        for name in several(self.by):
            if name not in schema:
                raise ValueError(f"`by` names {name!r}, which is no column. {suggestion(name, schema)}")
        files = [name for name, column in schema.items() if column.is_dense or column.follows]
        names = several(self.by) or files or [name for name, column in schema.items() if column.role != "id"]
        if not names:
            raise ValueError("has only the id to compare. Name it in `by`.")
        return tuple(dict.fromkeys(CONTENT if name in files else name for name in names))

    def describe(self, batch: Batch) -> Array:
        if not batch.columns:
            raise ZeromeanError("compares pictures by their files.", "Put it before `stack`.", place="dedupe")
        fingerprints = np.zeros((len(batch), 2), np.uint64)
        for name, cells in batch.columns.items():
            hashes, present = _hashed(cells, batch.valid.get(name))
            fingerprints = mixed(mixed(fingerprints + _SALTS + present[:, None]) ^ hashes * present[:, None])
        return fingerprints

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        seen = _Fingerprints()
        return (seen.add(fingerprints) for _, fingerprints in described)

    def formula(self) -> str:
        return "keep the first of equal rows" + (f", by {listed(several(self.by))}" if self.by else "")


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


class _Fingerprints:
    """A set, held as runs that are sorted by their first halves. Small runs are merged, so a search visits few."""

    def __init__(self) -> None:
        self._runs: list[tuple[Array, Array]] = []

    def add(self, fingerprints: Array) -> Flags:
        """Which of them are new. Of equal ones, that is the first."""
        order = np.argsort(fingerprints[:, 0], kind="stable")
        firsts, seconds = fingerprints[order, 0], fingerprints[order, 1]
        is_new = np.append(True, (firsts[1:] != firsts[:-1]) | (seconds[1:] != seconds[:-1]))
        for known_firsts, known_seconds in self._runs:
            places = np.minimum(np.searchsorted(known_firsts, firsts), len(known_firsts) - 1)
            is_new &= (known_firsts[places] != firsts) | (known_seconds[places] != seconds)
        if is_new.any():
            self._append(firsts[is_new], seconds[is_new])
        flags = np.empty(len(order), bool)
        flags[order] = is_new
        return flags

    def _append(self, firsts: Array, seconds: Array) -> None:
        while self._runs and len(self._runs[-1][0]) <= min(2 * len(firsts), _LARGEST_MERGE):
            known_firsts, known_seconds = self._runs.pop()
            places = np.searchsorted(known_firsts, firsts)
            firsts, seconds = np.insert(known_firsts, places, firsts), np.insert(known_seconds, places, seconds)
        self._runs.append((firsts, seconds))
