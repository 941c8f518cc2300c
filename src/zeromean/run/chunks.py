"""Rows in the work folder. Tables are Arrow files, and images are raw arrays with an index at the end."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from zeromean.core.batch import Batch, concatenate
from zeromean.core.source import Conform
from zeromean.system import storage
from zeromean.system.cancel import checkpoint

_BYTES, _ALIGN = 16 << 20, 64
#: For each batch, its columns and then its validity: name, type, shape and offset.
_Index = list[tuple[list[tuple[str, str, tuple[int, ...], int]], ...]]


class Chunk(msgspec.Struct, array_like=True):
    name: str
    digest: str
    bytes: int
    rows: int
    #: The first image of each of the first two sizes: height, width and id.
    sizes: list[tuple[int, int, str]]


class Rows(NamedTuple):
    """Some rows of a chunk."""

    location: str
    length: int
    bytes: int
    #: A file with one byte a row, and the byte that the rows in question have.
    marks: tuple[str, int] | None = None
    #: Which of those rows are meant: `length` of them from here.
    start: int = 0

    def part(self, start: int, stop: int) -> "Rows":
        return self._replace(
            start=self.start + start, length=stop - start, bytes=self.bytes * (stop - start) // self.length
        )


def whole(folder: str, chunk: Chunk) -> Rows:
    return Rows(f"{folder}/{chunk.name}", chunk.rows, chunk.bytes)


def store(folder: str, stem: str, batches: Iterable[Batch]) -> list[Chunk]:
    chunks, remaining = [], iter(batches)
    for number in count():
        if (first := next(remaining, None)) is None:
            break
        is_table = not isinstance(next(iter(first.columns.values())), np.ndarray)
        name = f"{stem}-{number}.{'arrow' if is_table else 'arrays'}"
        with storage.create(f"{folder}/{name}") as file:
            rows, sizes = (
                (_write_table(file, first), []) if is_table else _write_arrays(file, chain([first], remaining))
            )
        chunks.append(Chunk(name, file.digest, file.size, rows, sizes))
    return chunks


def _write_table(file: storage.Writer, batch: Batch) -> int:
    import pyarrow as pa

    from zeromean.core import arrow

    table = pa.RecordBatch.from_arrays(list(batch.columns.values()), list(batch.columns))
    with arrow.buffered(file) as stream, pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_batch(table)
    return len(table)


def _write_arrays(file: storage.Writer, batches: Iterator[Batch]) -> tuple[int, list[tuple[int, int, str]]]:
    def placed(name: str, array: np.ndarray) -> tuple[str, str, tuple[int, ...], int]:
        file.write(bytes(-file.size % _ALIGN))
        offset = file.size
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return name, array.dtype.str, array.shape, offset

    index: _Index = []
    rows, sizes = 0, dict[tuple[int, ...], str]()
    for batch in batches:
        index.append(tuple([placed(*each) for each in arrays.items()] for arrays in (batch.columns, batch.valid)))
        sizes.setdefault(batch.columns["image"].shape[1:3], str(batch.columns["id"][0]))
        rows += len(batch)
        if file.size >= _BYTES:
            break
    footer = msgspec.msgpack.encode(index)
    file.write(footer + len(footer).to_bytes(8))
    return rows, [(height, width, name) for (height, width), name in list(sizes.items())[:2]]


def batches_in(location: str, names: Sequence[str] | None = None) -> Iterator[Batch]:
    """Views of a chunk's batches: a column costs nothing until it is touched."""
    checkpoint()
    data = storage.at(location).mapped(location)
    if location.endswith(".arrow"):
        import pyarrow as pa

        table = pa.ipc.open_file(pa.py_buffer(data), options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(0)
        # The first column is kept in any case, to tell the number of rows.
        wanted = None if names is None else set(names)
        places = (each for each in enumerate(table.schema.names) if wanted is None or each[1] in wanted or not each[0])
        yield Batch({name: table.column(at) for at, name in places})
        return
    for entries in msgspec.msgpack.decode(data[-8 - int.from_bytes(data[-8:]) : -8], type=_Index):
        yield Batch(
            *({name: np.ndarray(shape, dtype, data, offset) for name, dtype, shape, offset in each} for each in entries)
        )


def read(pieces: Iterable[Rows], conform: Conform, names: Sequence[str] | None = None) -> Iterator[Batch]:
    for rows in pieces:
        chosen = None
        if rows.marks:
            chosen = np.flatnonzero(np.frombuffer(storage.read(rows.marks[0]), np.uint8) == rows.marks[1])
            chosen = chosen[rows.start : rows.start + rows.length]
        stop = 0
        for batch in batches_in(rows.location, names):
            start, stop = stop, stop + len(batch)
            if chosen is None:
                low, high = max(rows.start - start, 0), min(rows.start + rows.length, stop) - start
                if low < high:
                    yield conform(batch if high - low == len(batch) else batch.take(slice(low, high)), names)
            elif len(own := chosen[slice(*np.searchsorted(chosen, [start, stop]))]):
                yield conform(batch, names).take(own - start)


def capped(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """The same rows, with each batch that has well over `rows` cut into equal parts."""
    for batch in batches:
        step = -(-len(batch) // -(-len(batch) // (rows + rows // 2)))
        yield from (
            [batch] if step == len(batch) else (batch.take(slice(at, at + step)) for at in range(0, len(batch), step))
        )


def resized(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """The same rows in batches of about `rows`. One that is near enough is not copied."""
    held: list[Batch] = []
    for batch in batches:
        if held and (3 * len(batch) >= rows or _form(batch) != _form(held[0])):
            yield concatenate(held)
            held = []
        for part in capped([batch], rows):
            held.append(part)
            if 3 * sum(map(len, held)) >= rows:
                yield concatenate(held)
                held = []
    if held:
        yield concatenate(held)


def _form(batch: Batch) -> object:
    return batch.columns["image"].shape[1:] if isinstance(batch.columns.get("image"), np.ndarray) else None


def spans(pieces: Sequence[Rows], most_bytes: float) -> list[list[Rows]]:
    """Neighbours in groups of about `most_bytes`."""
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
    """The rows between each two of the rising `edges`."""
    starts = [0, *accumulate(rows.length for rows in pieces)]
    return [
        [
            pieces[at].part(max(low - starts[at], 0), min(high, starts[at + 1]) - starts[at])
            for at in range(bisect_right(starts, low) - 1, bisect_left(starts, high))
            if low < high
        ]
        for low, high in pairwise(edges)
    ]
