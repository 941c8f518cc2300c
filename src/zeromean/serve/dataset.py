"""The rows of one split, for training."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, SupportsIndex

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, suggestion
from zeromean.formats import Part, plain, sink
from zeromean.record import files
from zeromean.record.journal import whole_build
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile
from zeromean.serve.shelf import Columns, Shelf
from zeromean.serve.transform import class_names
from zeromean.system import storage

#: The bytes of rows that are shuffled together.
_WINDOW = 128 << 20


class Dataset:
    """Rows by index or in batches, with tensors in full shape. A PyTorch `DataLoader` takes it as it is.

    Parquet and npz give the same values: what is missing is NaN or empty text.
    """

    def __init__(self, build: str | os.PathLike[str], split: str = "train") -> None:
        self.path = whole_build(storage.resolve(".", os.fspath(build)))
        manifest, params = Manifest.read(self.path), ParamsFile.read(self.path)
        self.split = "" if split == "train" and "" in manifest.splits else split  # `apply` writes one, with no name
        if self.split not in manifest.splits:
            remedy = "Leave `split` out." if "" in manifest.splits else suggestion(split, manifest.splits)
            raise ZeromeanError(f"{storage.shown(self.path)}: has no split {split!r}. {remedy}")
        self.classes = class_names(params.written)
        self._schema, self._seal, self._stamp = params.written, manifest.seal, (0, "")
        self._files = list(manifest.parts(self.split).items())
        self._starts = list(accumulate((file.rows or 0 for _, file in self._files), initial=0))
        self._parts: dict[int, Part] = {}
        self._shelves: dict[int, Shelf] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parts": {}, "_shelves": {}}

    def __repr__(self) -> str:
        return f"Dataset({storage.shown(self.path)!r}, split={self.split!r}, rows={len(self)})"

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex | slice) -> dict[str, Any]:
        """One row, or for a slice its rows as arrays by column, like a batch."""
        if isinstance(index, slice):
            return self._sliced(range(len(self))[index])
        if not -len(self) <= (row := operator.index(index)) < len(self):
            raise IndexError(f"there is no row {row} among {len(self):,}.")
        columns = self._in_one_block(row % len(self), 1)
        # PyTorch cannot collate dates, so they come as text.
        return {name: str(cells[0]) if cells.dtype.kind in "UMm" else cells[0] for name, cells in columns.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def batches(
        self, size: int, shuffle: bool = False, seed: int | None = None, drop_last: bool = False
    ) -> Iterator[Columns]:
        """One epoch, as arrays by column.

        `shuffle` draws blocks from the whole split and mixes their rows in bounded memory. With no `seed`,
        each epoch has a new order.
        """
        if size < 1:
            raise ZeromeanError(f"`batches` got the size {size}. Give 1 or more.")
        blocks: Iterable[tuple[Part, int, int]] = (
            (part, *edges) for part in map(self._part, range(len(self._files))) for edges in pairwise(part.edges)
        )
        random = np.random.default_rng(seed) if shuffle else None
        if random:
            random.shuffle(blocks := list(blocks))
        batches = _batched((self._read(*block) for block in blocks), size, random)
        return (batch for batch in batches if not drop_last or _length(batch) == size)

    def _sliced(self, rows: range) -> Columns:
        if rows.step < 0:
            return {name: cells[::-1].copy() for name, cells in self._sliced(rows[::-1]).items()}
        pieces = [] if rows else [self._in_one_block(0, 0)]  # for the columns' types
        while rows:
            columns = self._in_one_block(rows[0], rows[-1] + 1 - rows[0])
            pieces.append({name: np.ascontiguousarray(cells[:: rows.step]) for name, cells in columns.items()})
            rows = rows[_length(pieces[-1]) :]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def _in_one_block(self, first: int, count: int) -> Columns:
        """`count` rows from `first` on, or fewer where its block ends."""
        number = bisect_right(self._starts, first) - 1
        part, row = self._part(number), first - self._starts[number]
        block = bisect_right(part.edges, row)
        start, stop = part.edges[block - 1 : block + 1]
        end = min(row + count, stop)
        if part.direct:
            return self._read(part, row, end)
        if (process := os.getpid()) not in self._shelves:  # a fork must not share its parent's file or lock
            self._shelves = {process: Shelf()}
        decode = partial(self._read, part, start, stop)
        return self._shelves[process].rows(self._starts[number] + start, row - start, end - start, decode)

    def _part(self, number: int) -> Part:
        if number not in self._parts:
            name, file = self._files[number]
            with self._reading(location := f"{self.path}/{name}"):
                if storage.at(location).stamp(location)[0] != file.bytes:
                    raise ValueError("its size is not the manifest's")
                part = sink(name.rpartition(".")[2]).open_part(location, self._schema)
                if part.edges[-1] != file.rows:
                    raise ValueError("its rows are not the manifest's")
                if not part.has_checksums and storage.digest(location) != file.hash:
                    raise ValueError("its hash is not the manifest's")
                self._parts[number] = part
        return self._parts[number]

    def _read(self, part: Part, start: int, stop: int) -> Columns:
        with self._reading(part.location):
            block = part.read(start, stop)
        return {
            name: cells if isinstance(cells, np.ndarray) else plain.to_objects(cells, self._schema[name])
            for name, cells in block.items()
        }

    @contextmanager
    def _reading(self, location: str) -> Iterator[None]:
        self._check_unchanged()
        try:
            yield
        except (ValueError, KeyError, OSError) as error:
            raise files.damaged(location, getattr(error, "strerror", None) or error) from None

    def _check_unchanged(self) -> None:
        """After a rebuild, the offsets that are known here would give wrong rows."""
        location = f"{self.path}/{files.MANIFEST}"
        try:
            if (stamp := storage.at(location).stamp(location)) == self._stamp:
                return
            if Manifest.read(self.path).seal == self._seal:
                self._stamp = stamp
                return
        except FileNotFoundError:
            pass
        raise ZeromeanError(f"{storage.shown(self.path)}: has changed since it was opened. Make a new Dataset.")


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _batched(blocks: Iterable[Columns], size: int, random: np.random.Generator | None) -> Iterator[Columns]:
    held: list[Columns] = []
    rows = weight = 0
    for block in blocks:
        held.append(block)
        rows, weight = rows + _length(block), weight + sum(cells.nbytes for cells in block.values())
        if rows >= size and (random is None or weight >= _WINDOW):
            yield from _dealt(held, size, random, keep=rows % size)
            rows, weight = rows % size, 0
    if held:
        yield from _dealt(held, size, random, keep=0)


def _dealt(held: list[Columns], size: int, random: np.random.Generator | None, keep: int) -> Iterator[Columns]:
    """Batches of all but `keep` of the rows, which stay in `held`."""
    rows = sum(map(_length, held))
    order = random.permutation(rows) if random else np.arange(rows)
    pools = {name: _pooled([block[name] for block in held]) for name in held[0]}

    def taken(chosen: Array) -> Columns:
        return {
            name: np.array([pool[row] for row in chosen.tolist()]) if isinstance(pool, list) else pool.take(chosen, 0)
            for name, pool in pools.items()
        }

    held[:] = [taken(order[rows - keep :])] if keep else []
    for start in range(0, rows - keep, size):
        yield taken(order[start : start + size])


def _pooled(blocks: list[Array]) -> Array | list[Array]:
    """The rows of all blocks. Large ones stay where they are, which spares a copy."""
    if len(blocks) == 1:
        return blocks[0]
    return [row for block in blocks for row in block] if blocks[0][:1].nbytes >= 4096 else np.concatenate(blocks)
