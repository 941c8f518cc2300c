"""Sampling by hash: each row draws a fixed pseudo-random number, and the lowest stay. So samples are nested."""

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated

import numpy as np
from msgspec import Meta

from zeromean.core.batch import PLACE, ROW_KEY, Array, Batch, Flags
from zeromean.core.errors import BadValues, listed
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import Schema
from zeromean.core.stage import Names, RowStage, about, several

_NO_CLASS = 0


class Sample(RowStage, frozen=True):
    """Keep a random subset, which is the same on every run."""

    share: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        about("Keep about this share of the rows. A kept row stays when data is added."),
    ] = None
    per_class: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        about("Or keep up to this many rows of each class of the target, in each split."),
    ] = None
    seed: Annotated[int, Meta(ge=0), about("The random seed.")] = 0
    splits: Annotated[Names, about("The splits to sample. By default all.")] = None

    def __post_init__(self) -> None:
        if (self.share is None) == (self.per_class is None):
            raise ValueError("needs either `share` or `per-class`, as in `sample: {share: 0.1}`.")

    def reads(self, schema: Schema) -> tuple[str, ...]:
        if self.share:
            return (ROW_KEY,)
        targets = [name for name, column in schema.items() if column.role == "target" and not column.shape]
        if len(targets) != 1:
            found = f"there are {listed(targets)}" if targets else "there is none"
            raise ValueError(f"`per-class` needs one label or target, but {found}. See `target` in load.")
        return targets[0], ROW_KEY

    def acts_on(self) -> tuple[str, ...]:
        return several(self.splits)

    def _draws(self, batch: Batch) -> Array:
        keys = batch.columns[ROW_KEY]
        if PLACE in batch.columns:
            keys = keys + text_keys(batch.columns[PLACE].to_pylist()) - text_keys([""])
        # With the salt of `split`, the lowest draws would all be train rows.
        return mixed(keys ^ text_keys([f"sample {self.seed}"]))

    def describe(self, batch: Batch) -> Array:
        if self.share:
            return (self._draws(batch) >> np.uint64(11)) / 2.0**53 < self.share
        return np.column_stack([_classes(batch), self._draws(batch)])

    def choose(self, described: Iterator[tuple[str, Array]]) -> Iterator[Flags]:
        if self.per_class is None:
            yield from super().choose(described)
            return
        for _, runs in groupby(described, key=lambda run: run[0]):
            yield from _lowest_draws((rows for _, rows in runs), self.per_class)

    def formula(self) -> str:
        return f"keep about {self.share:g} of the rows" if self.share else f"keep {self.per_class} rows of each class"


def _classes(batch: Batch) -> Array:
    """A hash of each row's class, which is the batch's first column."""
    from zeromean.core import arrow

    name, cells = next(iter(batch.columns.items()))
    dtype = cells.dtype if isinstance(cells, np.ndarray) else arrow.dtype_of(cells.type)
    if dtype is not None and dtype.kind == "f":
        values = batch.floats([name])
        if (values != values.round())[~np.isnan(values)].any():
            raise BadValues(0, "holds measurements, and no classes.", "Use `share`.")
    encoded = arrow.key_text(cells, batch.valid.get(name)).dictionary_encode()
    numbers, present = arrow.numbers(encoded.indices)
    hashes = np.append(text_keys(encoded.dictionary.to_pylist()), np.uint64(_NO_CLASS))
    return hashes[numbers if present is None else np.where(present, numbers, -1)]


def _lowest_draws(runs: Iterator[Array], count: int) -> Iterator[Flags]:
    """Which rows to keep of each run of (class, draw): the `count` lowest of each class, and all with no class."""
    # Only the candidates are held, as rows of (class, draw, row number).
    candidates, unmerged = np.empty((0, 3), np.uint64), list[Array]()
    classless, start = [], 0
    for run in runs:
        has_class = run[:, 0] != _NO_CLASS
        numbered = np.column_stack([run, np.arange(start, start + len(run), dtype=np.uint64)])
        unmerged.append(_best(numbered[has_class], count))
        classless.append((start, len(run), np.packbits(~has_class)))
        start += len(run)
        if sum(map(len, unmerged)) > len(candidates):
            candidates, unmerged = _best(np.concatenate([candidates, *unmerged]), count), []
    candidates = _best(np.concatenate([candidates, *unmerged]), count)
    chosen = np.sort(candidates[:, 2].astype(np.int64))
    for start, length, packed in classless:
        keep = np.unpackbits(packed, count=length).view(bool)
        first, last = np.searchsorted(chosen, [start, start + length])
        keep[chosen[first:last] - start] = True
        yield keep


def _best(rows: Array, count: int) -> Array:
    """Of rows of (class, draw, number), the `count` of each class with the lowest draws. The earlier wins a tie."""
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    ranks = np.arange(len(rows)) - np.searchsorted(rows[:, 0], rows[:, 0])
    return rows[ranks < count]
