"""Between a caller's Arrow, pandas or Polars table and columns. Neither pandas nor Polars is a dependency."""

import sys
from collections.abc import Set
from typing import Any

import pyarrow as pa

from zeromean.core.arrow import whole
from zeromean.core.batch import Batch, Cells, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.formats.parquet import to_arrow


def _library(table: Any) -> str:
    return next(
        (name for name in ("pandas", "polars") if isinstance(table, getattr(sys.modules.get(name), "DataFrame", ()))),
        "",
    )


class Frame:
    """A caller's table as `columns`, and the way back to a table of its kind."""

    def __init__(self, table: Any) -> None:
        self._library = _library(table)
        if not self._library and not isinstance(table, pa.RecordBatch):
            if not hasattr(table, "__arrow_c_stream__"):
                raise ZeromeanError(f"this takes an Arrow, pandas or Polars table, not {type(table).__name__}.")
            table = pa.table(table)
        if self._library == "pandas":
            columns = {str(name): _from_pandas(series) for name, series in table.items()}
        else:
            plain = table.to_arrow() if self._library == "polars" else table
            columns = dict(zip(plain.column_names, plain.columns, strict=True))
        if len(columns) < len(table.columns):
            raise ZeromeanError("two columns have one name. Rename one.")
        self._table = table
        # An empty table gets one row of nulls, so that no stage meets an empty batch. `like` cuts it off again.
        self.columns = {
            name: _joined(cells) if len(table) else pa.nulls(1, cells.type) for name, cells in columns.items()
        }

    def like(self, batch: Batch, schema: Schema, untouched: Set[str]) -> Any:
        """The batch as the same kind of table. The columns that are `untouched` keep their pandas type."""
        described = {name: schema.get(name, Column(kind="other")) for name in batch.columns}
        result = to_arrow(batch, described).slice(0, len(self._table))
        if self._library == "pandas":
            frame = result.to_pandas().set_axis(self._table.index)
            for name in self._table.columns:
                if name in untouched and name in batch.columns:
                    frame[name] = self._table[name].array
            return frame
        if self._library == "polars":
            return sys.modules["polars"].from_arrow(result)
        return result if isinstance(self._table, pa.RecordBatch) else pa.Table.from_batches([result])


def _joined(cells: Any) -> Cells:
    return whole(cells) if isinstance(cells, pa.ChunkedArray) else cells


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
