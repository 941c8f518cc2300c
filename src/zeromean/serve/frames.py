"""Between a caller's Arrow, pandas or Polars table and columns. Neither pandas nor Polars is a dependency."""

import sys
from typing import Any

import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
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
    except pa.ArrowException:  # numbers beside text, which is then read as a CSV's is
        return pa.array(series.astype(str).where(series.notna()), from_pandas=True)


def to_batch(table: Any) -> Batch:
    """With each column of vectors as a matrix."""
    columns = to_columns(table)
    for name, cells in columns.items():
        if hasattr(cells.type, "value_field") and (arrow.dtype_of(cells.type.value_type) is not None) and len(cells):
            columns[name] = Batch({name: cells.flatten()}).floats([name]).reshape(len(cells), -1)
    return Batch(columns)


def like(table: Any, batch: Batch, schema: Schema) -> Any:
    """The batch as the same kind of table."""
    result = to_arrow(batch, {name: schema.get(name, Column(kind="other")) for name in batch.columns})
    if _library(table) == "pandas":
        frame = result.to_pandas().set_axis(table.index)
        # A column that passes through keeps its pandas type.
        kept = {name for name, column in schema.items() if not column.scaled and column.role == "id"}
        return frame.assign(**{name: table[name] for name in kept if name in table.columns and name in frame.columns})
    if _library(table) == "polars":
        return sys.modules["polars"].from_arrow(result)
    return result if isinstance(table, pa.RecordBatch) else pa.Table.from_batches([result])
