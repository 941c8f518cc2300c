"""The format of the cache and of temporary files: concatenated Arrow IPC streams.

Each batch is a stream of its own, since neighbouring pictures may differ in size. A NumPy column is a list of its
values, with its shape in the field's metadata and its validity as Arrow's nulls. Reading copies no values.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Flags

_SHAPE = b"zeromean-shape"
_READING = pa.ipc.IpcReadOptions(use_threads=False)


def write_batch(file: Any, batch: Batch) -> None:
    with arrow.buffered(file) as stream:
        StoredBatch.of(batch).write(stream)


def _as_lists(values: Array, valid: Flags | None) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int64) * values[:1].size
    flat = arrow.from_numpy(values.reshape(-1), None if valid is None else valid.reshape(-1))
    return pa.LargeListArray.from_arrays(arrow.from_numpy(offsets), flat)


def _from_lists(lists: pa.Array, row_shape: list[int]) -> tuple[Array, Flags | None]:
    first, last = arrow.numbers(lists.offsets)[0][[0, -1]].tolist()
    values, valid = arrow.numbers(lists.values.slice(first, last - first))
    shape = len(lists), *row_shape
    return values.reshape(shape), None if valid is None else valid.reshape(shape)


class StoredBatch:
    """A batch as it is stored. Only the columns and rows that `read` asks for are touched."""

    def __init__(self, table: pa.RecordBatch) -> None:
        self._table = table
        self.names: list[str] = table.schema.names

    @classmethod
    def of(cls, batch: Batch) -> "StoredBatch":
        arrays, fields = [], []
        for name, cells in batch.columns.items():
            metadata = None
            if isinstance(cells, np.ndarray):
                metadata = {_SHAPE: json.dumps(cells.shape[1:])}
                cells = _as_lists(cells, batch.valid.get(name))
            arrays.append(cells)
            fields.append(pa.field(name, cells.type, metadata=metadata))
        return cls(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields)))

    def write(self, stream: pa.NativeFile) -> None:
        with pa.ipc.new_stream(stream, self._table.schema) as writer:
            writer.write_batch(self._table)

    def size(self) -> int:
        """The bytes that `write` would write."""
        counter = pa.MockOutputStream()
        self.write(counter)
        return int(counter.size())

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def read(self, names: Collection[str] | None = None, start: int = 0, stop: int | None = None) -> Batch:
        """Rows `start` to `stop` of the named columns, by default of all. Names that it lacks are ignored."""
        table = self._table.slice(start, (len(self) if stop is None else stop) - start)
        schema, wanted = table.schema, None if names is None else set(names)
        columns, valid = {}, {}
        for number, name in enumerate(self.names):
            if wanted is not None and name not in wanted:
                continue
            columns[name] = cells = table.column(number)
            metadata = schema.field(number).metadata if isinstance(cells, pa.LargeListArray) else None
            if metadata and _SHAPE in metadata:
                columns[name], flags = _from_lists(cells, json.loads(metadata[_SHAPE]))
                if flags is not None:
                    valid[name] = flags
        return Batch(columns, valid)


def read_batches(data: memoryview) -> Iterator[StoredBatch]:
    source = pa.BufferReader(pa.py_buffer(data))
    while source.tell() < len(data):
        yield from map(StoredBatch, list(pa.ipc.open_stream(source, options=_READING)))
