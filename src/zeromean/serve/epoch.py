"""The order in which one rank gets its rows in an epoch.

A split may be larger than memory and sorted by class, so shuffling takes three steps, each within the one before:

    pool     blocks from anywhere in the split, about 2 GB. Each is decoded once, into the block cache.
    runs     a few neighbouring rows, which cost one read. An image is a run of its own.
    buffer   runs from anywhere in the pool, about 128 MB. Its rows are permuted in memory.

So a split of images within 2 GB, or any split within 128 MB, gets a full permutation.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from math import ceil
from typing import TypeAlias

import numpy as np

from zeromean.core.batch import Array
from zeromean.serve.stored_rows import Caching, Columns, StoredRows

#: Ranges of rows that each lie within a block, as (count, 2): the start and the stop.
Spans: TypeAlias = Array

_POOL_BYTES, _BUFFER_BYTES, _RUN_BYTES = 2 << 30, 128 << 20, 64 << 10
#: A read has an overhead for each column, so a run of a wide table is at least this long for each.
_COLUMN_BYTES = 1 << 10
#: Row numbers take memory too: 8 bytes each, several times over.
_BUFFER_ROWS = 4 << 20
#: A small split has at least this many runs, so that each rank gets some of everything.
_FEWEST_RUNS = 4096


class Epoch:
    """Ranks get disjoint rows and equally many batches, if they give the same seed."""

    def __init__(self, stored: StoredRows, size: int, rank: int, ranks: int, drop_last: bool) -> None:
        self._stored, self._size, self._ranks = stored, size, ranks
        total = len(stored)
        self._start, self._stop = total * rank // ranks, total * (rank + 1) // ranks
        fewest, most = total // ranks, ceil(total / ranks)
        self._batch_count = fewest // size if drop_last else min(ceil(most / size), fewest)

    def in_order(self) -> Iterator[Columns]:
        if self._batch_count:
            yield from self._batches(self._blocks_in_order())

    def shuffled(self, seed: int | None) -> Iterator[Columns]:
        if self._batch_count:
            yield from self._batches(self._buffers(np.random.default_rng(seed)))

    def _blocks_in_order(self) -> Iterator[tuple[Array, Caching]]:
        for start, stop in pairwise(self._stored.edges()):
            yield np.arange(max(start, self._start), min(stop, self._stop)), "never"

    def _buffers(self, random: np.random.Generator) -> Iterator[tuple[Array, Caching]]:
        """The shuffled row numbers of each buffer, and how to cache the blocks that they are read from."""
        stored = self._stored
        edges = np.array(list(stored.edges()))
        blocks = np.column_stack([edges[:-1], edges[1:]])
        run_bytes = max(_RUN_BYTES, _COLUMN_BYTES * stored.column_count)
        run_rows = max(min(run_bytes // stored.row_bytes, len(stored) // _FEWEST_RUNS), 1)
        buffer_rows = max(min(_BUFFER_BYTES // stored.row_bytes, _BUFFER_ROWS), 1)

        # Ranks that are dealt whole blocks decode only their own, but a small split has too few for that.
        is_small = len(stored) * stored.row_bytes <= _POOL_BYTES
        dealt = random.permutation(_cut(blocks, run_rows) if is_small else blocks)
        share = _rows_between(dealt, self._start, self._stop)

        pool_bytes = min(_POOL_BYTES, stored.cache.room) if stored.needs_cache else _POOL_BYTES
        for pool in _pools(share, edges, max(pool_bytes // stored.row_bytes, buffer_rows), random):
            runs = random.permutation(_cut(pool, run_rows))
            if _row_count(runs) <= buffer_rows and stored.needs_cache:
                yield random.permutation(_row_numbers(runs)), "never"
                continue
            # Single rows are mixed already, and need no buffer.
            runs_at_once = self._size if run_rows == 1 else max(buffer_rows // run_rows, 1)
            try:
                for first in range(0, len(runs), runs_at_once):
                    yield random.permutation(_row_numbers(runs[first : first + runs_at_once])), "epoch"
            finally:
                stored.cache.release_borrowed()

    def _batches(self, buffers: Iterable[tuple[Array, Caching]]) -> Iterator[Columns]:
        batches = self._regrouped(buffers)
        if ceil((self._stop - self._start) / self._size) >= self._batch_count:
            yield from islice(batches, self._batch_count)
            return
        # Another rank has one row more, and so one more batch. This one halves its last.
        yield from islice(batches, self._batch_count - 2)
        last = next(batches)
        for half in (slice(self._size // 2), slice(self._size // 2, None)):
            yield {name: cells[half] for name, cells in last.items()}

    def _regrouped(self, buffers: Iterable[tuple[Array, Caching]]) -> Iterator[Columns]:
        """Full batches, which may span two buffers, and then a short one of the rest."""
        waiting = np.zeros(0, np.int64)
        for rows, caching in buffers:
            waiting = np.concatenate([waiting, rows])
            ready, waiting = np.split(waiting, [len(waiting) - len(waiting) % self._size])
            if len(ready):
                yield from self._read(ready, caching)
        if len(waiting):
            yield from self._read(waiting, "never")

    def _read(self, rows: Array, caching: Caching) -> Iterator[Columns]:
        if len(rows) <= self._size:
            yield self._stored.take(rows, caching)
            return
        # The buffer is filled in the order of the split, which copies whole runs.
        ascending, positions = np.unique(rows, return_inverse=True)
        buffer = self._stored.take(ascending, caching)
        for start in range(0, len(rows), self._size):
            chosen = positions[start : start + self._size]
            yield {name: cells.take(chosen, axis=0) for name, cells in buffer.items()}


def _row_count(spans: Spans) -> int:
    return int(np.diff(spans).sum())


def _row_numbers(spans: Spans, step: int = 1) -> Array:
    """The row numbers of each span, end to end."""
    counts = (np.diff(spans)[:, 0] + step - 1) // step
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    numbers: Array = np.repeat(spans[:, 0], counts) + step * within
    return numbers


def _cut(spans: Spans, length: int) -> Spans:
    """The same rows, in spans of at most `length`."""
    starts = _row_numbers(spans, length)
    pieces = (np.diff(spans)[:, 0] + length - 1) // length
    return np.column_stack([starts, np.minimum(starts + length, np.repeat(spans[:, 1], pieces))])


def _rows_between(spans: Spans, start: int, stop: int) -> Spans:
    """The part of the spans from the `start`-th of their rows to the `stop`-th.

    >>> _rows_between(np.array([[20, 30], [0, 10], [10, 20]]), 5, 15).tolist()
    [[25, 30], [0, 5]]
    """
    lengths = np.diff(spans)
    rows_before = np.cumsum(lengths, axis=0) - lengths
    kept: Spans = spans[:, :1] + np.clip([start, stop] - rows_before, 0, lengths)
    return kept.compress(kept[:, 0] < kept[:, 1], axis=0)


def _pools(spans: Spans, edges: Array, most_rows: int, random: np.random.Generator) -> list[Spans]:
    """Groups the spans by their blocks, in pools of even size, so that the last is as well mixed as the first."""
    blocks, block_of_span = np.unique(edges.searchsorted(spans[:, 0], "right") - 1, return_inverse=True)
    rows = int(np.diff(edges)[blocks].sum())
    pool_count = min(ceil(rows / most_rows), len(blocks))
    pool_of_span = (random.permutation(len(blocks)) % pool_count)[block_of_span]
    order = np.argsort(pool_of_span, kind="stable")
    return np.split(spans[order], np.cumsum(np.bincount(pool_of_span))[:-1])
