"""Reads the rows of one split by number, as they are stored. A split has part files, and a part has blocks."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.core.schema import Schema
from zeromean.core.version import __version__
from zeromean.formats import Block, Part, format_module, to_numpy
from zeromean.record import files
from zeromean.record.manifest import Manifest
from zeromean.serve.block_cache import BlockCache
from zeromean.system import storage

Columns: TypeAlias = dict[str, Array]
#: When a decoded block is cached. `on jumps` is unless the split is being read in order. `epoch` is always, and
#: may borrow extra room.
Caching: TypeAlias = Literal["never", "on jumps", "always", "epoch"]

#: After this many blocks in ascending order, the caller is taken to be going through the split once.
_IN_ORDER = 4
#: Reading this many bytes that are not wanted costs less than another read.
_GAP_BYTES = 1 << 16


class StoredRows:
    """Raises an error if a part is damaged or the build is replaced. Threads and forked processes may share it."""

    def __init__(self, build: str, manifest: Manifest, split: str, schema: Schema) -> None:
        self._build, self._seal, self._schema = build, manifest.seal, schema
        self._files = list(manifest.parts(split).items())
        self._starts = list(accumulate((file.rows or 0 for _, file in self._files), initial=0))
        self.cache = BlockCache(digest_of(__version__, manifest.seal, self._files))
        self._parts: dict[int, Part] = {}
        self._latest: tuple[int, Block] = (-1, {})
        self._blocks_in_order = _IN_ORDER
        self._seal_offset = 0
        self._check_unchanged()  # so `schema` is of the same build

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parts": {}, "_latest": (-1, {})}

    def __len__(self) -> int:
        return self._starts[-1]

    def edges(self) -> Iterator[int]:
        """The first row of each block, and then the number of rows."""
        self._check_unchanged()
        for number, start in enumerate(self._starts[:-1]):
            yield from (start + edge for edge in self._part(number).edges[:-1])
        yield len(self)

    @cached_property
    def row_bytes(self) -> int:
        """About what a row takes in memory."""
        _, _, stop = self._block_of(0)
        decoded = sum(cells.nbytes for cells in self._read(0, stop, "never").values()) // stop
        return max(decoded, sum(file.bytes for _, file in self._files) // len(self), 1)

    @property
    def needs_cache(self) -> bool:
        """Whether a row can only be decoded with its block."""
        return not self._part(0).direct

    @property
    def column_count(self) -> int:
        return len(self._schema)

    def row(self, number: int) -> Columns:
        """One row, as arrays of length 1 that the caller may change."""
        columns = self._as_numpy(self._read(number, number + 1, "on jumps"))
        return {name: cells.copy() for name, cells in columns.items()}

    def view(self, number: int) -> Columns:
        """One row with no copy made, so it must not be changed."""
        return self._as_numpy(self._read(number, number + 1, "never"))

    def take(self, rows: Array, caching: Caching) -> Columns:
        """Any rows in any order, as arrays that the caller may change. Each block is decoded at most once."""
        if not len(rows):
            return {name: cells[:0] for name, cells in self.row(0).items()} if len(self) else {}
        order = np.argsort(rows)
        ascending = rows[order]
        if caching == "on jumps" and (ascending != rows).any():
            caching = "always"
        taken: Columns = {}
        for first, last in self._nearby_groups(ascending):
            start, stop = int(ascending[first]), int(ascending[last - 1]) + 1
            wanted, targets = _as_slice(ascending[first:last] - start), _as_slice(order[first:last])
            for name, cells in self._as_numpy(self._read(start, stop, caching)).items():
                if name not in taken:
                    taken[name] = np.zeros((len(rows), *cells.shape[1:]), cells.dtype)
                elif not np.can_cast(cells.dtype, taken[name].dtype):  # longer text
                    taken[name] = taken[name].astype(np.result_type(taken[name], cells))
                taken[name][targets] = cells[wanted]
        return taken

    def _nearby_groups(self, ascending: Array) -> Iterator[tuple[int, int]]:
        """Cuts sorted row numbers into groups that lie close together in one block."""
        jumps = np.flatnonzero(np.diff(ascending) > 1 + _GAP_BYTES // self.row_bytes) + 1
        for first, end in pairwise([0, *jumps.tolist(), len(ascending)]):
            while first < end:
                _, _, block_stop = self._block_of(int(ascending[first]))
                last = min(int(ascending.searchsorted(block_stop)), end)
                yield first, last
                first = last

    def _block_of(self, row: int) -> tuple[int, int, int]:
        """The number of a row's part, and where its block starts and stops in the split."""
        number = bisect_right(self._starts, row) - 1
        edges, offset = self._part(number).edges, self._starts[number]
        block = bisect_right(edges, row - offset)
        return number, offset + edges[block - 1], offset + edges[block]

    def _read(self, start: int, stop: int, caching: Caching) -> Block:
        """Rows of one block. They may share memory with later results."""
        number, block_start, block_stop = self._block_of(start)
        part, offset = self._part(number), self._starts[number]
        if part.direct:
            with self._reading(part.location):
                return part.read(start - offset, stop - offset)

        latest_start, block = self._latest
        if latest_start != block_start:
            cached = self.cache.read(block_start, start - block_start, stop - block_start)
            if cached is not None:
                self._blocks_in_order = 0
                return self._with_plain_columns(cached, part, start - offset, stop - offset)
            with self._reading(part.location):
                block = part.read(block_start - offset, block_stop - offset)
            self._latest = block_start, block
            self._blocks_in_order = self._blocks_in_order + 1 if block_start > latest_start else 0
            if caching in ("always", "epoch") or (caching == "on jumps" and self._blocks_in_order < _IN_ORDER):
                costly = {name: cells for name, cells in block.items() if name not in part.in_place}
                self.cache.keep(block_start, costly, borrow=caching == "epoch")
        return {name: cells[start - block_start : stop - block_start] for name, cells in block.items()}

    def _with_plain_columns(self, cached: Block, part: Part, start: int, stop: int) -> Block:
        """Adds the columns that need no decoding. They passed their checksums when the block was cached."""
        if not part.in_place:
            return cached
        with self._reading(part.location):
            columns = cached | part.read_in_place(start, stop)
        return {name: columns[name] for name in self._schema if name in columns}

    def _as_numpy(self, block: Block) -> Columns:
        return {
            name: cells if isinstance(cells, np.ndarray) else to_numpy.objects(cells, self._schema[name])
            for name, cells in block.items()
        }

    def _part(self, number: int) -> Part:
        if number not in self._parts:
            name, file = self._files[number]
            location = f"{self._build}/{name}"
            with self._reading(location):
                size, _ = storage.at(location).stamp(location)
                if size != file.bytes:
                    raise ValueError("its size is not the manifest's")
                part = format_module(name.rpartition(".")[2]).open_part(location, self._schema)
                if part.edges[-1] != file.rows:
                    raise ValueError("its rows are not the manifest's")
                if not part.has_checksums and storage.digest(location) != file.hash:
                    raise ValueError("its hash is not the manifest's")
            self._parts[number] = part
        return self._parts[number]

    @contextmanager
    def _reading(self, location: str) -> Iterator[None]:
        """Reports a failed read as damage. Checks for a rebuild after the read, since one may happen during it."""
        try:
            yield
        except (ValueError, KeyError, OSError) as error:
            self._check_unchanged()
            raise files.damaged(location, getattr(error, "strerror", None) or error) from None
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        """Compares the manifest's seal. A modification time may be coarse, kept by a copy, or unknown."""
        location, seal = f"{self._build}/{files.MANIFEST}", self._seal.encode()
        store = storage.at(location)
        with suppress(OSError):
            if store.read(location, self._seal_offset, self._seal_offset + len(seal)) == seal:
                return
        with suppress(FileNotFoundError):
            offset = store.read(location).rfind(seal)
            if offset >= 0:
                self._seal_offset = offset
                return
        raise ZeromeanError("has changed since it was opened.", "Make a new Dataset.", place=storage.shown(self._build))


def row_of(columns: Columns, number: int) -> dict[str, Any]:
    """One row of a batch. PyTorch cannot collate dates, so they come as text."""
    return {name: str(cells[number]) if cells.dtype.kind in "UMm" else cells[number] for name, cells in columns.items()}


def _as_slice(indices: Array) -> Array | slice:
    """Consecutive indices as a slice, which copies faster."""
    first = int(indices[0])
    is_consecutive = len(indices) == 1 or (np.diff(indices) == 1).all()
    return slice(first, first + len(indices)) if is_consecutive else indices
