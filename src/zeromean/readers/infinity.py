"""Infinity in the table of `join` or `labels`, which is read before it is known what the stages compute with."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import BadInput


class InfiniteColumn(NamedTuple):
    #: Its name in the build, and in its table.
    name: str
    name_in_table: str
    #: `inf`, `-inf` or both.
    markers: tuple[str, ...]
    #: Reads the table again, with these columns as finite numbers.
    read_again: Callable[[list[str]], object]


def infinite_cells(cells: Cells) -> dict[int, str]:
    """By row."""
    if not pa.types.is_floating(cells.type):
        return {}
    values, valid = arrow.numbers(cells)
    rows = np.flatnonzero(np.isinf(values) & (True if valid is None else valid))
    return {row: str(values[row]) for row in rows.tolist()}


def cure_for(columns: Sequence[InfiniteColumn]) -> dict[str, Any]:
    """The option of load that takes them for gaps."""
    return {"missing": {column.name_in_table: column.markers for column in columns}} if columns else {}


class FiniteCheck(NamedTuple):
    """With `on-error: skip`, it finds the rows that have got infinity from the table."""

    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Sequence[InfiniteColumn], as_numbers: set[str]) -> "FiniteCheck":
        """With `on-error: fail`, the table raises its own error, which has the line and the cell as typed."""
        used = [column for column in columns if column.name in as_numbers]
        for column in used[:1]:
            column.read_again([column.name_in_table])
        return cls(tuple(column.name for column in used))

    def identity(self, split: str) -> object:
        return self.names

    def added(self, batch: Batch, split: str) -> tuple[dict[str, Cells], dict[int, BadInput]]:
        """No columns, and the bad rows."""
        return {}, {
            row: BadInput(f"column {name!r} holds numbers, but this cell is {cell!r}.", "Add it to `missing`.")
            for name in self.names
            if name in batch.columns
            for row, cell in infinite_cells(batch.columns[name]).items()
        }
