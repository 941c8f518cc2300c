"""Parquet. A tensor is a flat fixed-size list with its shape in the field's metadata, which every reader opens."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells, Flags
from zeromean.core.schema import Column, Schema

BATCH_BYTES = 8 << 20  # one row group
_SAMPLE = 1 << 16


def write(file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
    with ExitStack() as stack:
        writer, stream = None, stack.enter_context(arrow.buffered(file))
        for batch in batches:
            table = to_arrow(batch, schema, writer and writer.schema)
            writer = writer or stack.enter_context(_writer(stream, table, schema, compression))
            writer.write_batch(table, len(table))


def to_arrow(batch: Batch, schema: Schema, fields: pa.Schema | None = None) -> pa.RecordBatch:
    arrays = [_array(cells, batch.valid.get(name), schema[name]) for name, cells in batch.columns.items()]
    if fields is None:
        shapes = [getattr(cells, "shape", ())[1:] for cells in batch.columns.values()]
        fields = pa.schema(
            pa.field(name, array.type, not shape, {"shape": json.dumps(shape)} if shape else None)
            for name, array, shape in zip(batch.columns, arrays, shapes, strict=True)
        )
    return pa.RecordBatch.from_arrays(arrays, schema=fields)


def _array(cells: Cells, valid: Flags | None, column: Column) -> pa.Array:
    if not isinstance(cells, np.ndarray):
        return cells
    flat = np.ascontiguousarray(cells).reshape(-1)
    if flat.dtype.kind == "f" and not column.is_image and (gaps := np.isnan(flat)).any():
        valid = ~gaps
    values = arrow.from_numpy(flat, valid)
    if cells.ndim == 1:
        return values
    element = pa.field("element", values.type, nullable=not column.is_image)
    return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(element, cells[0].size))


def _repeats(images: pa.FixedSizeListArray) -> bool:
    """An 8-bit channel has 256 values however it is scaled, so a dictionary stores a float32 in 10 bits."""
    values = arrow.numbers(images.values)[0]
    sample = np.sort(values[:: len(values) // _SAMPLE + 1])
    return int(np.count_nonzero(sample[1:] == sample[:-1])) > len(sample) // 16


def _writer(file: Any, first: pa.RecordBatch, schema: Schema, compression: str | None) -> pq.ParquetWriter:
    few = [f"{name}.list.element" for name, column in schema.items() if column.is_image and _repeats(first[name])]
    texts = [name for name, column in schema.items() if column.kind == "text"]
    few += [name for name, column in schema.items() if column.role in ("category", "target")]
    few += [name for name in texts if schema[name].role != "id"]
    return pq.ParquetWriter(
        file,
        first.schema,
        use_dictionary=few or False,
        compression=compression.replace("deflate", "gzip") if compression else dict.fromkeys(texts, "snappy") or "none",
        write_statistics=False,
        write_batch_size=1 << 16,
        data_page_version="1.0",  # the one that every reader knows
    )
