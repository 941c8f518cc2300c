"""Rows are compared by fingerprints of 128 bits, so memory grows by 20 bytes for each distinct row."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
import xxhash

from zeromean.core.batch import CONTENT, Array, Batch, Cells, Flags, is_bookkeeping
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import mixed, stable_order
from zeromean.core.schema import Schema, images_in
from zeromean.core.stage import Names, RowStage, about, several

_SALTS = np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03], np.uint64)
_LARGEST_MERGE = 1 << 21
_KEY_BYTES = 3 * 8


class Dedupe(RowStage, frozen=True):
    """Keep the first of equal rows. Where train and another split have one, the held-out row stays."""

    finds_copies = True

    by: Annotated[
        Names, about("The columns to compare. By default a picture's files, or else all cells but the id.")
    ] = None
    near: Annotated[bool, about("Also find resized and re-encoded copies of pictures.")] = False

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
        images = [name for name in images_in(schema) if self.near and name in names]
        if self.near and not images:
            raise ValueError("`near` compares pictures, and there are none to compare. Remove it.")
        return (*dict.fromkeys(CONTENT if name in files else name for name in names), *images)

    def measure(self, pixels: Array, valid: Flags | None) -> Array:
        from zeromean.stages._sketch import sketch_of

        return sketch_of(pixels, valid)

    def describe(self, batch: Batch) -> Array:
        """With `near`, as bytes: the fingerprint, one of the cells alone, and the sketch of each picture."""
        if not batch.columns:
            raise ZeromeanError("compares pictures by their files.", "Put it before `stack`.", place="dedupe")
        if not self.near:
            return _fingerprints(batch, batch.columns)
        from zeromean.stages._sketch import are_sketches

        sketches = [name for name, cells in batch.columns.items() if are_sketches(cells)]
        others = [name for name in batch.columns if name not in sketches]
        groups = _fingerprints(batch, (name for name in others if not is_bookkeeping(name)))[:, :1]
        keys = np.hstack([_fingerprints(batch, others), groups])
        return np.hstack([keys.view(np.uint8), *(batch.columns[name] for name in sketches)])

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        return (originals < 0 for originals in self.originals(described))

    def originals(self, described: Iterator[tuple[str, Array]]) -> Iterator[Array]:
        seen, runs = _Fingerprints(), (run for _, run in described)
        return _near_originals(runs, seen) if self.near else map(seen.add, runs)

    def formula(self) -> str:
        rule = "keep the first of equal rows" + " and of pictures that look the same" * self.near
        return rule + (f", by {listed(several(self.by))}" if self.by else "")


def _near_originals(runs: Iterator[Array], seen: "_Fingerprints") -> Iterator[Array]:
    """Only the rows that equal no earlier one are looked up by their sketches."""
    from zeromean.stages._near_index import NearIndex
    from zeromean.stages._sketch import SKETCH

    with NearIndex() as index:
        for run in runs:
            keys, sketches = run[:, :_KEY_BYTES].copy().view(np.uint64), run[:, _KEY_BYTES:].copy().view(SKETCH)
            start, originals = seen.count, seen.add(keys[:, :2])
            new = np.flatnonzero(originals < 0)
            originals[new] = index.originals(start + new, keys[new, 2], sketches[new])
            yield originals


def _fingerprints(batch: Batch, names: Iterable[str]) -> Array:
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


class _Fingerprints:
    """A set, held as runs that are sorted by their first halves. Small runs are merged, so a search visits few."""

    def __init__(self) -> None:
        #: Each has the first halves, the second halves, and the number of the row that had them first.
        self._runs: list[tuple[Array, ...]] = []
        self.count = 0

    def add(self, fingerprints: Array) -> Array:
        """For each, the number of the first row that had it, or -1 if it is new. Rows count on from call to call."""
        order = stable_order(fingerprints[:, 0])
        firsts, seconds, numbers = fingerprints[order, 0], fingerprints[order, 1], self.count + order
        is_first = np.append(True, (firsts[1:] != firsts[:-1]) | (seconds[1:] != seconds[:-1]))
        earliest = numbers[is_first][is_first.cumsum() - 1]
        for known_firsts, known_seconds, known_numbers in self._runs:
            places = np.minimum(np.searchsorted(known_firsts, firsts), len(known_firsts) - 1)
            is_known = (known_firsts[places] == firsts) & (known_seconds[places] == seconds)
            earliest[is_known] = known_numbers[places[is_known]]
        is_new = earliest == numbers
        if is_new.any():
            self._append((firsts[is_new], seconds[is_new], numbers[is_new].astype(np.uint32)))
        self.count += len(order)
        originals = np.empty(len(order), np.int64)
        originals[order] = np.where(is_new, -1, earliest)
        return originals

    def _append(self, run: tuple[Array, ...]) -> None:
        while self._runs and len(self._runs[-1][0]) <= min(2 * len(run[0]), _LARGEST_MERGE):
            known = self._runs.pop()
            places = np.searchsorted(known[0], run[0])
            run = tuple(np.insert(old, places, new) for old, new in zip(known, run, strict=True))
        self._runs.append(run)
