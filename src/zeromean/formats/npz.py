"""npz: one array a column, with no pickles.

A ragged column is two arrays, as in Arrow: row i is `NAME.values[offsets[i]:offsets[i + 1]]`, with the offsets in
`NAME.offsets`. Text takes that form too, as UTF-8 bytes, where padding every cell to the longest would swell the part.
"""

import io
import math
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.formats import Block, npy, open_file, to_numpy, zips
from zeromean.system import storage

BATCH_BYTES = 4 << 20
#: The spool stays in memory up to this size.
_SPOOL_BYTES = 16 << 20
#: Text is padded unless that takes both this many bytes and this many times its length.
_PADDED_BYTES, _PADDED_GROWTH = 16 << 20, 32


def write(file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
    """A zip holds its arrays one after another, so the first tensor goes straight in and the rest wait in a spool."""
    archive = zips.ZipWriter(file, deflate=compression not in (None, "none"))
    waiting: dict[str, _Spooled] = {}
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        with ExitStack() as stack:
            streamed: dict[str, zips.MemberWriter] = {}
            for name, values, lengths in _arrays(batches, schema):
                if not streamed and lengths is None and values.ndim > 1:
                    member = _member(archive, name, (rows, *values.shape[1:]), values.dtype)
                    streamed[name] = stack.enter_context(member)
                if name in streamed:
                    streamed[name].write(_bytes(values))
                else:
                    waiting.setdefault(name, _Spooled(spool)).add(values, lengths)
        for name, column in waiting.items():
            if not column.has_lengths:
                _write_values(archive, name, column)
            elif not schema[name].is_ragged and _pads_well(column, rows):
                _write_padded(archive, name, column, rows)
            else:
                _write_ragged(archive, name, column, rows, schema)
    archive.finish()


def _arrays(batches: Iterable[Batch], schema: Schema) -> Iterator[tuple[str, Array, Array | None]]:
    """Each column of each batch: its name, its values, and for text or a ragged column each row's length."""
    for batch in batches:
        for name, cells in batch.columns.items():
            if schema[name].is_ragged:
                from zeromean.core import arrow

                yield name, *arrow.ragged_items(cells)
                continue
            numbers = to_numpy.numbers(name, cells, batch.valid.get(name), schema[name])
            if numbers is not None:
                yield name, numbers, None
                continue
            text = to_numpy.utf8(cells)
            if text is None:
                fact = f"npz cannot hold column {name!r}, of {cells.type}."
                raise ZeromeanError(fact, "`drop` it in load, or write Parquet.", place="write")
            yield name, *text


class _SpooledArray(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Spooled:
    """The batches of one column, in a temporary file that all columns share."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._values: list[_SpooledArray] = []
        self._lengths: list[_SpooledArray] = []

    def add(self, values: Array, lengths: Array | None) -> None:
        self._values.append(self._write(values))
        if lengths is not None:
            self._lengths.append(self._write(lengths))

    @property
    def has_lengths(self) -> bool:
        return bool(self._lengths)

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(batch.shape[0] for batch in self._values), *self._values[0].shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{batch.dtype for batch in self._values})

    def values(self) -> Iterator[Array]:
        return map(self._read, self._values)

    def lengths(self) -> Iterator[Array]:
        return map(self._read, self._lengths)

    def _write(self, array: Array) -> _SpooledArray:
        offset = self._spool.tell()
        self._spool.write(_bytes(array))
        return _SpooledArray(offset, array.shape, array.dtype)

    def _read(self, array: _SpooledArray) -> Array:
        self._spool.seek(array.offset)
        content = self._spool.read(math.prod(array.shape) * array.dtype.itemsize)
        return np.frombuffer(content, array.dtype).reshape(array.shape)


def _write_values(archive: zips.ZipWriter, name: str, column: _Spooled) -> None:
    dtype = column.dtype
    with _member(archive, name, column.shape, dtype) as member:
        for values in column.values():
            member.write(_bytes(values.astype(dtype, copy=False)))


def _write_ragged(archive: zips.ZipWriter, name: str, column: _Spooled, rows: int, schema: Schema) -> None:
    for array_name in (f"{name}.values", f"{name}.offsets"):
        if array_name in schema:
            fact = f"npz needs the name {array_name!r} to hold column {name!r}."
            raise ZeromeanError(fact, f"Rename the column {array_name!r}, or write Parquet.", place="write")
    _write_values(archive, f"{name}.values", column)
    with _member(archive, f"{name}.offsets", (rows + 1,), np.dtype(np.int64)) as member:
        offsets = np.zeros(1, np.int64)
        member.write(_bytes(offsets))
        for lengths in filter(len, column.lengths()):
            offsets = offsets[-1] + np.cumsum(lengths, dtype=np.int64)
            member.write(_bytes(offsets))


def _pads_well(text: _Spooled, rows: int) -> bool:
    """Whether a NumPy string array, in which every cell is as wide as the longest, would be of reasonable size."""
    longest = max(int(lengths.max(initial=0)) for lengths in text.lengths())
    padded_bytes = 4 * longest * rows
    return longest <= to_numpy.SHORT_TEXT or padded_bytes <= max(_PADDED_BYTES, _PADDED_GROWTH * text.shape[0])


def _write_padded(archive: zips.ZipWriter, name: str, text: _Spooled, rows: int) -> None:
    batches = map(to_numpy.characters, text.values(), text.lengths())
    width = max(int(lengths.max(initial=1)) for _, lengths in batches)
    dtype = np.dtype((str, width))
    step = max(BATCH_BYTES // dtype.itemsize, 1)
    with _member(archive, name, (rows,), dtype) as member:
        for characters, lengths in map(to_numpy.characters, text.values(), text.lengths()):
            pieces = np.split(characters, np.cumsum(lengths)[step - 1 :: step])
            for piece, start in zip(pieces, range(0, len(lengths), step), strict=False):
                member.write(_bytes(to_numpy.padded(piece, lengths[start : start + step], width)))


@contextmanager
def _member(
    archive: zips.ZipWriter, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Iterator[zips.MemberWriter]:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    with archive.member(f"{name}.npy", header.tell() + math.prod(shape) * dtype.itemsize) as member:
        member.write(header.getvalue())
        yield member


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class _StoredArray:
    """One .npy member, read by row."""

    def __init__(self, file: BinaryIO, member: zips.Member) -> None:
        head = np.empty(min(member.size, 512), np.uint8)
        member.read_into(file, 0, head)
        header = io.BytesIO(head.data)
        self.shape, _, self._dtype = npy.read_header(header)
        if self._dtype.hasobject:
            raise ValueError("it holds pickles")
        self._member, self._header_bytes = member, header.tell()
        self._row_bytes = self._dtype.itemsize * math.prod(self.shape[1:])

    def read(self, file: BinaryIO, start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.shape[1:]), self._dtype)
        self._member.read_into(file, self._header_bytes + start * self._row_bytes, rows)
        return rows


class NpzPart:
    """A `Part` in npz. The format has no row groups, so its rows are divided into blocks of equal size."""

    in_place: Collection[str] = ()

    def __init__(self, location: str, schema: Schema) -> None:
        self.location, self._schema = location, schema
        with open_file(location, zips.ERRORS) as file:
            members, self.has_checksums = zips.read_directory(file)
            self._arrays = {member.name.removesuffix(".npy"): _StoredArray(file, member) for member in members}
        self._names = [name for name in schema if name in self._arrays or f"{name}.offsets" in self._arrays]
        if not self._names:
            raise ValueError("it has none of the build's columns")
        first = self._names[0]
        rows = self._arrays[first].shape[0] if first in self._arrays else self._arrays[f"{first}.offsets"].shape[0] - 1
        self.direct = all(member.is_stored for member in members) and not storage.is_url(location)
        # Small blocks shuffle best, but each costs a read for every column, and in a store that is a request.
        block_bytes = max(1 << 18, len(members) << 14) * (1 if self.direct else 16)
        block_rows = max(block_bytes * rows // sum(member.size for member in members), 1)
        self.edges = [*range(0, rows, block_rows), rows]

    def read(self, start: int, stop: int) -> Block:
        block = {}
        with open_file(self.location, zips.ERRORS) as file:
            for name in self._names:
                if name in self._arrays:
                    block[name] = self._arrays[name].read(file, start, stop)
                else:
                    block[name] = self._read_ragged(file, name, start, stop)
        return block

    def read_in_place(self, start: int, stop: int) -> Block:
        return {}

    def _read_ragged(self, file: BinaryIO, name: str, start: int, stop: int) -> Cells:
        import pyarrow as pa

        from zeromean.core import arrow

        offsets = self._arrays[f"{name}.offsets"].read(file, start, stop + 1)
        values = self._arrays[f"{name}.values"].read(file, int(offsets[0]), int(offsets[-1]))
        offsets -= offsets[0]
        if not self._schema[name].is_ragged:
            return pa.LargeStringArray.from_buffers(stop - start, pa.py_buffer(offsets), pa.py_buffer(values))
        return pa.LargeListArray.from_arrays(arrow.from_numpy(offsets), arrow.nested(values))


open_part = NpzPart
