"""The work files. A chunk is a file of batches, and `Rows` selects some of its rows without copying them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from math import ceil
from typing import NamedTuple

import msgspec
import numpy as np

from zeromean.core import ipc
from zeromean.core.batch import FOLD_KEY, ROW_KEY, Array, Batch, Cells, concatenate, is_bookkeeping
from zeromean.core.conform import Types, conformed, keeping_lists
from zeromean.run.keys import keys_of_cells, told_apart
from zeromean.system import in_memory, storage
from zeromean.system.cancel import checkpoint

_BYTES = 16 << 20
#: The mark of a row that belongs to no split.
_GONE = 255


class Chunk(msgspec.Struct, array_like=True):
    name: str
    digest: str
    bytes: int
    rows: int


class Reading(NamedTuple):
    """How stored rows are read: the types that they are converted to, and the columns that their keys come from."""

    #: The settled type of each column, in order. With None, all are as they were stored.
    types: Types | None = None
    #: The columns that ROW_KEY is made from.
    key_columns: tuple[str, ...] = ()
    #: The text columns that are mostly numbers, each with its decimal mark.
    numbers_in_text: Mapping[str, str] = {}
    #: The columns that FOLD_KEY is made from. With none, it is ROW_KEY.
    fold_columns: tuple[str, ...] = ()


class Rows(NamedTuple):
    """Some rows of a chunk."""

    location: str
    length: int
    bytes: int
    reading: Reading = Reading()
    #: A file with one byte for each row of the chunk, and the value of that byte in the selected rows.
    marks: tuple[str, int] | None = None
    #: The selection is `length` of the marked rows, or of all rows, from this one on.
    start: int = 0

    def part(self, start: int, stop: int) -> "Rows":
        return self._replace(
            start=self.start + start, length=stop - start, bytes=self.bytes * (stop - start) // self.length
        )

    def numbers(self) -> Array:
        """The rows' indices in the chunk."""
        if self.marks is None:
            return np.arange(self.start, self.start + self.length)
        marks = np.frombuffer(storage.read(self.marks[0]), np.uint8)
        return np.flatnonzero(marks == self.marks[1])[self.start : self.start + self.length]


def whole(folder: str, chunk: Chunk, reading: Reading | None = None) -> Rows:
    return Rows(f"{folder}/{chunk.name}", chunk.rows, chunk.bytes, reading or Reading())


def count(pieces: Iterable[Rows]) -> int:
    return sum(rows.length for rows in pieces)


def marked(rows: Rows, marks: Array, groups: int, location: str) -> list[Rows]:
    """Divides rows by their marks, into one selection for each mark below `groups`. The marks go to `location`."""
    numbers = rows.numbers()
    of_chunk = np.full(numbers[-1] + 1, _GONE, np.uint8)
    of_chunk[numbers] = marks
    storage.write(location, of_chunk.tobytes())
    lengths = np.bincount(marks, minlength=groups)[:groups].tolist()
    return [rows.part(0, length)._replace(marks=(location, mark), start=0) for mark, length in enumerate(lengths)]


def store(folder: str, stem: str, batches: Iterable[Batch]) -> list[Chunk]:
    """Writes batches to chunks of about 16 MB, whose names start with `stem`."""
    chunks: list[Chunk] = []
    remaining = iter(batches)
    for first in remaining:
        name, rest = f"{stem}-{len(chunks)}.arrows", chain([first], remaining)
        chunks.append(_hold(folder, name, rest) if folder.startswith(in_memory.SCHEME) else _write(folder, name, rest))
        del first, rest  # so that they are not held while the next is made
    return chunks


def _write(folder: str, name: str, batches: Iterator[Batch]) -> Chunk:
    rows = 0
    with storage.create(f"{folder}/{name}") as file:
        for batch in batches:
            ipc.write_batch(file, batch)
            rows += len(batch)
            if file.size >= _BYTES:
                break
    return Chunk(name, file.digest, file.size, rows)


def _hold(folder: str, name: str, batches: Iterator[Batch]) -> Chunk:
    """In memory a chunk shares the caller's columns. It counts as large as its file, so that tasks are cut alike."""
    held, size = in_memory.STORE.hold(f"{folder}/{name}"), 0
    for batch in batches:
        held.append(ipc.StoredBatch.of(batch))
        size += held[-1].size()
        if size >= _BYTES:
            break
    return Chunk(name, "", size, sum(map(len, held)))


def _stored_batches(location: str) -> Iterable[ipc.StoredBatch]:
    if location.startswith(in_memory.SCHEME):
        return in_memory.STORE.held(location)
    return ipc.read_batches(storage.at(location).mapped(location))


def read(pieces: Iterable[Rows], names: Sequence[str] | None = None, also: Sequence[str] = ()) -> Iterator[Batch]:
    """The named columns, or all, in their settled types. A key is computed only if `names` or `also` has it."""
    for rows in pieces:
        checkpoint()
        chosen = rows.numbers() if rows.marks else None
        stop = 0
        for stored in _stored_batches(rows.location):
            start, stop = stop, stop + len(stored)
            if chosen is None:
                low, high = max(rows.start - start, 0), min(rows.start + rows.length, stop) - start
                if low < high:
                    yield _columns(stored, low, high, rows.reading, names, also)
            else:
                low, high = np.searchsorted(chosen, [start, stop])
                if low < high:
                    yield _columns(stored, 0, len(stored), rows.reading, names, also).take(chosen[low:high] - start)


def _columns(
    stored: ipc.StoredBatch, start: int, stop: int, reading: Reading, names: Sequence[str] | None, also: Sequence[str]
) -> Batch:
    if names is None:
        names = stored.names if reading.types is None else [*reading.types, *filter(is_bookkeeping, stored.names)]
    names, types = [*names, *also], reading.types or {}
    batch = conformed(stored.read(names, start, stop), stop - start, types, names)
    if ROW_KEY in names and ROW_KEY not in batch.columns:
        batch.columns[ROW_KEY] = _keys(stored, start, stop, reading, reading.key_columns)
    if FOLD_KEY in names and FOLD_KEY not in batch.columns:
        batch.columns[FOLD_KEY] = _fold_keys(stored, start, stop, reading)
    for cells in batch.columns.values():
        if isinstance(cells, np.ndarray):
            cells.flags.writeable = False  # it may be the caller's own
    # A batch needs a column to know how many rows it has.
    return batch if batch.columns else Batch({"\x1frow": np.arange(start, stop)})


def _keys(stored: ipc.StoredBatch, start: int, stop: int, reading: Reading, columns: Sequence[str]) -> Array:
    # Lists are hashed as lists, so that a row keeps its key whether or not they are vectors.
    types = keeping_lists(reading.types or {})
    cells = conformed(stored.read(columns, start, stop), stop - start, types, columns)
    return keys_of_cells(cells, reading.numbers_in_text)


def _fold_keys(stored: ipc.StoredBatch, start: int, stop: int, reading: Reading) -> Cells:
    if not reading.fold_columns:
        return _columns(stored, start, stop, reading, [ROW_KEY], ()).columns[ROW_KEY]
    return told_apart(_keys(stored, 0, stop, reading, reading.fold_columns))[start:]


def capped(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """The same rows, with each batch that has well over `rows` cut into equal parts."""
    for batch in batches:
        parts = ceil(len(batch) / (rows + rows // 2))
        if parts == 1:
            yield batch
            continue
        step = ceil(len(batch) / parts)
        for start in range(0, len(batch), step):
            yield batch.take(slice(start, start + step))


def resized(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """The same rows in batches of about `rows`. One that is near enough is not copied."""
    held: list[Batch] = []
    for batch in batches:
        if held and (3 * len(batch) >= rows or _shapes(batch) != _shapes(held[0])):
            yield concatenate(held)
            held = []
        for part in capped([batch], rows):
            held.append(part)
            if 3 * sum(map(len, held)) >= rows:
                yield concatenate(held)
                held = []
    if held:
        yield concatenate(held)


def _shapes(batch: Batch) -> list[tuple[int, ...]]:
    return [cells.shape[1:] for cells in batch.columns.values() if isinstance(cells, np.ndarray)]


def spans(pieces: Sequence[Rows], most_bytes: float = 128 << 20) -> list[list[Rows]]:
    """Groups consecutive pieces into tasks of about `most_bytes`."""
    groups: list[list[Rows]] = []
    size = most_bytes
    for rows in pieces:
        if size + rows.bytes / 2 >= most_bytes:
            groups.append([])
            size = 0
        groups[-1].append(rows)
        size += rows.bytes
    return groups


def cut(pieces: Sequence[Rows], edges: Sequence[int]) -> list[list[Rows]]:
    """The rows between each pair of neighbouring `edges`, which are ascending row numbers through all the pieces."""
    starts = [0, *accumulate(rows.length for rows in pieces)]

    def between(low: int, high: int) -> list[Rows]:
        overlapping = range(bisect_right(starts, low) - 1, bisect_left(starts, high))
        return [pieces[n].part(max(low - starts[n], 0), min(high, starts[n + 1]) - starts[n]) for n in overlapping]

    return [between(low, high) if low < high else [] for low, high in pairwise(edges)]
