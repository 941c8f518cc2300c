"""One written part, read a block of rows at a time. No file stays open, so a fork shares none."""

import json
import math
import struct
import zipfile
import zlib
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.formats.npz import to_numpy
from zeromean.system import storage

Columns: TypeAlias = dict[str, Array]

#: Longer text is kept as objects: in a NumPy string array every cell is as wide as the longest.
_SHORT_TEXT = 128


class Part:
    #: The first row of each block, and then the number of rows.
    edges: list[int]
    #: Whether one row can be read without the rest of its block.
    direct = False

    def __init__(self, location: str) -> None:
        self.location = location

    def _open(self) -> Any:
        return storage.at(self.location).open(self.location)

    def read(self, start: int, stop: int) -> Columns:
        """The rows between two neighbouring edges, or any rows if the part is `direct`."""
        raise NotImplementedError


class ParquetPart(Part):
    """Its blocks are its row groups. Values come as npz would hold them, so a model sees no difference."""

    def __init__(self, location: str, schema: Schema) -> None:
        import pyarrow.parquet as pq

        super().__init__(location)
        with self._open() as file:
            self._metadata, self._schema = pq.read_metadata(file), schema
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self.edges = np.cumsum([0, *(group.num_rows for group in groups)]).tolist()

    def read(self, start: int, stop: int) -> Columns:
        import pyarrow.parquet as pq

        with self._open() as file:
            reader = pq.ParquetFile(file, metadata=self._metadata, pre_buffer=storage.is_url(self.location))
            # The cores belong to the caller's workers.
            table = reader.read_row_group(self.edges.index(start), use_threads=False)
        return {field.name: _array(field, table[field.name], self._schema[field.name]) for field in table.schema}


def _array(field: Any, chunks: Any, column: Column) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    from zeromean.core import arrow

    cells = arrow.whole(chunks)
    if column.shape:
        values = to_numpy(field.name, cells.flatten(), None, column)
        return values.reshape(len(cells), *json.loads(field.metadata[b"shape"]))
    if cells.type == pa.string() and (pc.max(pc.binary_length(cells)).as_py() or 0) > _SHORT_TEXT:
        return np.array([text or "" for text in cells.to_pylist()], object)
    if not pa.types.is_binary(cells.type):
        with suppress(ZeromeanError):  # npz could not hold it
            return to_numpy(field.name, cells, None, column)
    return np.fromiter(cells.to_pylist(), object, len(cells))


class _Member(NamedTuple):
    dtype: np.dtype[Any]
    #: Of one row.
    shape: tuple[int, ...]
    #: Where its content starts in the file, and the bytes of npy header that come first in that content.
    offset: int
    header: int

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)


class NpzPart(Part):
    """Stored arrays are read by offset. Deflated ones resume from the inflater's state at the block's edge."""

    def __init__(self, location: str, schema: Schema) -> None:
        super().__init__(location)
        members = {}
        with self._open() as file, zipfile.ZipFile(file) as archive:
            for info in archive.infolist():
                with archive.open(info) as content:
                    np.lib.format.read_magic(content)
                    (rows, *shape), _, dtype = np.lib.format.read_array_header_1_0(content)
                    header = content.tell()
                if dtype.hasobject:
                    raise ValueError("it holds pickles")
                file.seek(info.header_offset + 26)  # the lengths of the name and the extra field, which end at 30
                offset = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
                members[info.filename.removesuffix(".npy")] = _Member(dtype, tuple(shape), offset, header)
                self._stored = info.compress_type == zipfile.ZIP_STORED
        self._members = {name: members[name] for name in schema if name in members}
        self._inflaters: dict[tuple[str, int], tuple[int, Any]] = {}
        self.direct = self._stored and not storage.is_url(location)
        # Small blocks shuffle best, but each costs a read a column, or a request, or an inflater's state.
        block_bytes = max(1 << 18, len(members) << 14) << (0 if self.direct else 4)
        self._block_rows = max(block_bytes // sum(member.row_bytes for member in members.values()), 1)
        self.edges = [*range(0, rows, self._block_rows), rows]

    def read(self, start: int, stop: int) -> Columns:
        columns = {}
        with self._open() as file:
            for name, member in self._members.items():
                columns[name] = array = np.empty((stop - start, *member.shape), member.dtype)
                content = array.reshape(-1).view(np.uint8)
                if self._stored:
                    file.seek(member.offset + member.header + start * member.row_bytes)
                    if file.readinto(content) != len(content):
                        raise EOFError("it ends early")
                else:
                    content[:] = np.frombuffer(self._inflated(file, name, start, stop), np.uint8)
        return columns

    def _inflated(self, file: Any, name: str, start: int, stop: int) -> bytes:
        member = self._members[name]
        if (name, 0) not in self._inflaters:
            _, self._inflaters[name, 0] = _inflate(file, member.offset, zlib.decompressobj(-15), member.header)
        row = next(row for row in range(start, -1, -self._block_rows) if (name, row) in self._inflaters)
        while True:
            end = min(row + self._block_rows, stop)
            data, self._inflaters[name, end] = _inflate(
                file, *self._inflaters[name, row], (end - row) * member.row_bytes
            )
            if (row := end) == stop:
                return data


def _inflate(file: Any, offset: int, inflater: Any, count: int) -> tuple[bytes, tuple[int, Any]]:
    """The next `count` bytes of a stream, and the offset and the inflater that go on from there."""
    inflater, pieces = inflater.copy(), []
    while count:
        file.seek(offset)
        packed = file.read(min(count // 2 + 64, 1 << 20))
        pieces.append(inflater.decompress(packed, count))
        if not pieces[-1] and (inflater.eof or not packed):
            raise EOFError("it ends early")
        offset += len(packed) - len(inflater.unconsumed_tail)
        count -= len(pieces[-1])
    return b"".join(pieces), (offset, inflater)
