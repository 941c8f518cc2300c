"""Between a caller's Arrow, pandas or Polars table and columns. Neither pandas nor Polars is a dependency."""

import sys
from collections.abc import Set
from typing import Any

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Batch, Cells, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.sinks.parquet import to_arrow


def _library(table: Any) -> str:
    return next(
        (name for name in ("pandas", "polars") if isinstance(table, getattr(sys.modules.get(name), "DataFrame", ()))),
        "",
    )


def to_columns(table: Any) -> dict[str, Cells]:
    if _library(table) == "pandas":
        columns = {str(name): _from_pandas(series) for name, series in table.items()}
    elif hasattr(table, "__arrow_c_stream__"):
        table = table.to_arrow() if _library(table) else pa.table(table)
        columns = dict(zip(table.column_names, table.columns, strict=True))
    else:
        raise ZeromeanError(f"this takes an Arrow, pandas or Polars table, not {type(table).__name__}.")
    if len(columns) < len(table.columns):
        raise ZeromeanError("two columns have one name. Rename one.")
    return {
        name: cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells for name, cells in columns.items()
    }


def _from_pandas(series: Any) -> Cells:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers beside text, which is then read as a CSV's is
        return pa.array(series.astype(str).where(series.notna()), from_pandas=True)


def to_floats(name: str, cells: Cells) -> Floats:
    """A column of numbers, or one of vectors as a matrix."""
    is_vectors = hasattr(cells.type, "value_field")
    try:
        values = Batch({name: cells.flatten() if is_vectors else cells}).floats([name])
        return values.reshape(len(cells), -1) if is_vectors else values[:, 0]
    except (pa.ArrowException, ValueError):
        raise ZeromeanError(f"column {name!r} must hold numbers, as many in each row, not {cells.type}.") from None


def like(table: Any, batch: Batch, schema: Schema, untouched: Set[str]) -> Any:
    """The batch as the same kind of table. The columns that are `untouched` keep their pandas type."""
    described = {name: schema.get(name, Column(kind="other")) for name in batch.columns}
    result = to_arrow(batch, described) if len(batch) else _empty(batch, described)
    if _library(table) == "pandas":
        frame = result.to_pandas().set_axis(table.index)
        for name in table.columns:
            if name in untouched and name in batch.columns:
                frame[name] = table[name].array
        return frame
    if _library(table) == "polars":
        return sys.modules["polars"].from_arrow(result)
    return result if isinstance(table, pa.RecordBatch) else pa.Table.from_batches([result])


def _empty(batch: Batch, schema: Schema) -> pa.RecordBatch:
    """A tensor's type comes from its first row, so one is made up and cut off again."""
    row = {
        name: np.zeros((1, *cells.shape[1:]), cells.dtype) if isinstance(cells, np.ndarray) else pa.nulls(1, cells.type)
        for name, cells in batch.columns.items()
    }
    return to_arrow(Batch(row), schema).slice(0, 0)
