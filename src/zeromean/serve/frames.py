"""Takes a caller's pandas, Polars or Arrow table apart, and makes a result of the same kind."""

import sys
from collections.abc import Set
from typing import Any

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Batch, Cells, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.frames import columns_of, library_of
from zeromean.core.schema import Column, Schema
from zeromean.formats.parquet import to_arrow

_UNKNOWN = Column(kind="other")


class Frame:
    def __init__(self, table: Any) -> None:
        self.library, self._table = library_of(table), table
        self.columns = columns_of(table)
        self._rows = len(next(iter(self.columns.values()), ()))
        if not self._rows:
            # One row of nulls, so that no stage meets an empty batch. `like` cuts it off again.
            self.columns = {name: pa.nulls(1, cells.type) for name, cells in self.columns.items()}

    def like(self, batch: Batch, schema: Schema, untouched: Set[str]) -> Any:
        """The batch as the same kind of table. The columns that are `untouched` keep their pandas type."""
        if self.library == "pandas":
            return self._like_pandas(batch, schema, untouched)
        result = self._as_arrow(batch, schema)
        if self.library == "polars":
            return sys.modules["polars"].from_arrow(result)
        return result if isinstance(self._table, pa.RecordBatch) else pa.Table.from_batches([result])

    def _as_arrow(self, batch: Batch, schema: Schema) -> pa.RecordBatch:
        return to_arrow(batch, {name: schema.get(name, _UNKNOWN) for name in batch.columns}).slice(0, self._rows)

    def _like_pandas(self, batch: Batch, schema: Schema, untouched: Set[str]) -> Any:
        kept = {str(name): name for name in self._table.columns if str(name) in untouched}
        columns = {}
        for name, cells in batch.columns.items():
            if name in kept:
                columns[name] = self._table[kept[name]].rename(name)  # a copy, which pandas 3 makes only on a write
            elif isinstance(cells, np.ndarray) and cells.ndim == 1 and name not in batch.valid:
                columns[name] = np.require(cells[: self._rows], requirements="W")
            else:
                columns[name] = self._as_arrow(batch.only([name]), schema).column(0).to_pandas().array
        return sys.modules["pandas"].DataFrame(columns, self._table.index, copy=False)


def to_floats(name: str, cells: Cells) -> Floats:
    """A column of numbers, or one of vectors as a matrix."""
    is_vectors = hasattr(cells.type, "value_field")
    try:
        values = Batch({name: cells.flatten() if is_vectors else cells}).floats([name])
        return values.reshape(len(cells), -1) if is_vectors else values[:, 0]
    except (pa.ArrowException, ValueError):
        raise ZeromeanError(f"column {name!r} must hold numbers, as many in each row, not {cells.type}.") from None
