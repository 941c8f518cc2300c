"""Parquet. A tensor is a flat fixed-size list with its shape in the field's metadata, which every reader opens.

Pixels that are scaled on reading are one binary cell a row, with their `dtype` in the metadata too. Arrow writes and
reads those some 70 times as fast as a list, since it need not widen each byte to an INT32.
"""

import io
import json
import math
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import accumulate
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest
from zeromean.core.schema import Column, Schema
from zeromean.formats import BYTES, Block, huge_tensors, open_file, to_numpy
from zeromean.formats.plain_pages import PlainPages
from zeromean.system import storage

BATCH_BYTES = 8 << 20  # one row group
#: How many values are sampled to decide whether a tensor column gets dictionary encoding.
_SAMPLE = 1 << 16
#: The key in the footer's metadata of the footer's own hash, which is computed with the blank in its place. Page
#: checksums do not cover the footer, and Arrow can abort the process on a damaged one.
_SEAL, _BLANK_SEAL = b"zeromean.seal", b"(the hash of this footer: blank)"
#: The key of the integer columns with gaps anywhere in the split, so that all of its parts are read as one type.
_GAPS = b"zeromean.gaps"
_DAMAGE_ERRORS = (pa.ArrowException,)


def write(file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
    """Writes each batch as a row group.

    Arrow's writer crashes if its file raises an error, as on a full disk or Ctrl-C. So it writes to memory.
    """
    pending = _Pending()
    with ExitStack() as stack:
        writer = None
        for batch in batches:
            group = to_arrow(batch, schema, writer.schema if writer else None)
            if writer is None:
                writer = stack.enter_context(_writer(pa.PythonFile(pending, "w"), group, schema, compression))
            writer.write_batch(group, len(group))
            for data in pending:
                file.write(data)
            pending.clear()
    file.write(_sealed(b"".join(pending)))


class _Pending(list[bytes]):
    """A file that holds what is written. Its `write` runs no Python code, so not even Ctrl-C can interrupt it."""

    closed = False
    write = list.append

    def close(self) -> None:
        pass


def to_arrow(batch: Batch, schema: Schema, fields: pa.Schema | None = None) -> pa.RecordBatch:
    """The batch as it is stored. Pass the `fields` of an earlier batch to save deriving them again."""
    arrays = {name: _array(cells, batch.valid.get(name), schema[name]) for name, cells in batch.columns.items()}
    if fields is None:
        fields = pa.schema(_field(name, array.type, batch.columns[name]) for name, array in arrays.items())
    return pa.RecordBatch.from_arrays(list(arrays.values()), schema=fields)


def _field(name: str, type: pa.DataType, cells: Cells) -> pa.Field:
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        metadata = {"shape": json.dumps(cells.shape[1:])}
        if type == pa.binary():
            metadata["dtype"] = cells.dtype.name
        return pa.field(name, type, nullable=False, metadata=metadata)
    return pa.field(name, type)


def _array(cells: Cells, valid: Flags | None, column: Column) -> pa.Array:
    if not isinstance(cells, np.ndarray):
        return cells
    flat = np.ascontiguousarray(cells).reshape(-1)
    if column.dtype == BYTES:
        offsets = np.arange(len(cells) + 1, dtype=np.int32) * cells[0].nbytes
        return pa.Array.from_buffers(pa.binary(), len(cells), [None, pa.py_buffer(offsets), pa.py_buffer(flat)])
    if flat.dtype.kind == "f" and not column.is_dense:
        present = ~np.isnan(flat)
        if not present.all():
            valid = present if valid is None else present & valid.reshape(-1)
    values = arrow.from_numpy(flat, None if valid is None else valid.reshape(-1))
    if cells.ndim == 1:
        return values
    element = pa.field("element", values.type, nullable=not column.is_dense)
    return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(element, math.prod(cells.shape[1:])))


def _suits_dictionary(tensors: pa.FixedSizeListArray) -> bool:
    """Whether values often repeat. An 8-bit channel has 256 values however it is scaled, so a float32 takes 10 bits."""
    values, _ = arrow.numbers(tensors.values)
    sample = np.sort(values[:: len(values) // _SAMPLE + 1])
    return int(np.count_nonzero(sample[1:] == sample[:-1])) > len(sample) // 16


def _repeats(texts: Cells) -> bool:
    """Whether a dictionary could pay. For dates and captions it takes longer and makes the column larger."""
    sample = texts[:4096]
    return len(sample.unique()) <= 0.9 * len(sample)


def _writer(file: Any, first: pa.RecordBatch, schema: Schema, compression: str | None) -> pq.ParquetWriter:
    texts = [name for name in first.schema.names if schema[name].kind == "text"]
    dictionary_encoded = [name for name in texts if schema[name].role != "id" and _repeats(first[name])]
    for name in first.schema.names:
        if schema[name].dtype == BYTES:
            continue
        if schema[name].is_dense and _suits_dictionary(first[name]):
            dictionary_encoded.append(f"{name}.list.element")
        elif schema[name].role in ("category", "target") and name not in texts:
            dictionary_encoded.append(name)
    default_compression = dict.fromkeys(texts, "snappy") or "none"
    writer = pq.ParquetWriter(
        file,
        first.schema,
        use_dictionary=dictionary_encoded or False,
        compression=compression.replace("deflate", "gzip") if compression else default_compression,
        write_statistics=False,
        write_batch_size=1 << 16,
        write_page_checksum=True,
        data_page_version="1.0",  # the one that every reader knows
    )
    integers = [field.name for field in first.schema if pa.types.is_integer(field.type) or field.type == pa.bool_()]
    gaps = json.dumps([name for name in integers if schema[name].gaps]).encode()
    writer.add_key_value_metadata({_GAPS: gaps, _SEAL: _BLANK_SEAL})
    return writer


def _read_footer(file: BinaryIO, end: int) -> tuple[int, bytes]:
    """Where the footer starts, and its bytes. It ends with 8 bytes: the length of its metadata, and PAR1."""
    file.seek(end - 8)
    start = end - 8 - int.from_bytes(file.read(4), "little")
    if start < 0:
        raise ValueError("its footer is longer than the file")
    file.seek(start)
    return start, file.read(end - start)


def _sealed(tail: bytes) -> bytes:
    """The end of a file, with the hash of the footer put into the footer."""
    start, footer = _read_footer(io.BytesIO(tail), len(tail))
    return tail[:start] + footer.replace(_BLANK_SEAL, _seal(footer))


def _seal(blank_footer: bytes) -> bytes:
    return digest(blank_footer).encode()


class ParquetPart:
    """A `Part` in Parquet. Its blocks are its row groups."""

    direct = False

    def __init__(self, location: str, schema: Schema) -> None:
        self.location, self._schema = location, schema
        with open_file(location, _DAMAGE_ERRORS) as file:
            _, footer = _read_footer(file, file.seek(0, io.SEEK_END))
            reader = pq.ParquetFile(pa.BufferReader(footer))
            self._footer = reader.metadata
            fields, metadata = reader.schema_arrow, self._footer.metadata or {}
        groups = map(self._footer.row_group, range(self._footer.num_row_groups))
        self.edges = list(accumulate((group.num_rows for group in groups), initial=0))
        self._names = fields.names
        self._gaps: frozenset[str] | None = None
        self._huge: list[pa.Field] = []
        self.in_place: dict[str, PlainPages] = {}

        seal = metadata.get(_SEAL, _BLANK_SEAL)
        self.has_checksums = seal == _seal(footer.replace(seal, _BLANK_SEAL))
        if self.has_checksums:  # only a verified footer is trusted for reading pages without Arrow
            self._gaps = frozenset(json.loads(metadata[_GAPS]))
            self._huge = [field for field in fields if _is_huge(field)]
            if not storage.is_url(location):
                self.in_place = _plain_columns(self._footer, fields)

    def read(self, start: int, stop: int) -> Block:
        number = self.edges.index(start)
        read_by_page = {*self.in_place, *(field.name for field in self._huge)}
        read_by_arrow = [name for name in self._names if name not in read_by_page] if read_by_page else None
        with open_file(self.location, _DAMAGE_ERRORS) as file:
            reader = pq.ParquetFile(
                file, metadata=self._footer, pre_buffer=storage.is_url(self.location), page_checksum_verification=True
            )
            # The cores belong to the caller's workers.
            group = reader.read_row_group(number, read_by_arrow, use_threads=False)
            columns = {name: pages.read_checked(file, number) for name, pages in self.in_place.items()}
            columns |= {field.name: self._read_huge(file, number, field) for field in self._huge}
        for field, cells in zip(group.schema, group.columns, strict=True):
            columns[field.name] = _decoded(field, arrow.whole(cells), self._column(field.name))
        if any(len(cells) != stop - start for cells in columns.values()):
            raise ValueError("a row group lacks rows")
        return {name: columns[name] for name in self._names}

    def _read_huge(self, file: BinaryIO, number: int, field: pa.Field) -> Cells:
        group = self._footer.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        chunk = next(chunk for chunk in chunks if chunk.path_in_schema == f"{field.name}.list.element")
        values = huge_tensors.read_tensors(file, chunk, np.dtype(arrow.dtype_of(field.type.value_type)))
        return values.reshape(-1, *json.loads(field.metadata[b"shape"]))

    def read_in_place(self, start: int, stop: int) -> Block:
        number = bisect_right(self.edges, start) - 1
        first = start - self.edges[number]
        with open_file(self.location, _DAMAGE_ERRORS) as file:
            return {name: pages.read(file, number, first, stop - start) for name, pages in self.in_place.items()}

    def _column(self, name: str) -> Column:
        column = self._schema[name]
        return column if self._gaps is None else column.but(gaps=name in self._gaps)


def _plain_columns(footer: pq.FileMetaData, fields: pa.Schema) -> dict[str, PlainPages]:
    """The binary tensor columns from which single rows can be read."""
    columns = {}
    for field in fields:
        tensor = _tensor_type(field)
        pages = None if tensor is None else PlainPages.find(footer, field.name, tensor)
        if pages:
            columns[field.name] = pages
    return columns


def _is_huge(field: pa.Field) -> bool:
    """Whether it holds dense numeric tensors so large that Arrow's reader would take too much memory."""
    if not pa.types.is_fixed_size_list(field.type) or field.type.value_field.nullable:
        return False
    return bool(field.type.list_size >= huge_tensors.HUGE and field.type.value_type != pa.bool_())


def _tensor_type(field: pa.Field) -> np.dtype[Any] | None:
    """The type and shape of the tensor in each cell of a binary column, if it holds tensors."""
    if field.type != pa.binary() or b"dtype" not in (field.metadata or {}):
        return None
    return np.dtype((field.metadata[b"dtype"].decode(), tuple(json.loads(field.metadata[b"shape"]))))


def _decoded(field: pa.Field, cells: pa.Array, column: Column) -> Cells:
    """The column as the NumPy array that npz would give. A column with no such form stays an Arrow array."""
    tensor = _tensor_type(field)
    if tensor is not None:
        return np.frombuffer(cells.buffers()[2], tensor, len(cells))
    if column.is_ragged or pa.types.is_binary(cells.type):
        return cells
    if b"shape" in (field.metadata or {}):
        values = to_numpy.numbers(field.name, cells.flatten(), None, column)
        assert values is not None
        return values.reshape(len(cells), *json.loads(field.metadata[b"shape"]))
    try:
        numbers = to_numpy.numbers(field.name, cells, None, column)
    except ZeromeanError:  # integers with gaps that a float would round
        return cells
    if numbers is not None:
        return numbers
    text = to_numpy.utf8(cells)
    if text is None:
        return cells
    characters, lengths = to_numpy.characters(*text)
    width = int(lengths.max(initial=1))
    return to_numpy.padded(characters, lengths, width) if width <= to_numpy.SHORT_TEXT else arrow.text(cells)


open_part = ParquetPart
