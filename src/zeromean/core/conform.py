"""Brings a batch to the types that all of the input settled on. Each piece was typed by its own rows alone."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.vectors import as_matrix
from zeromean.core.wording import as_key


class TensorType(NamedTuple):
    dtype: str
    channels: int


class VectorType(NamedTuple):
    """Of a column that is stored as Arrow lists, since no piece can tell whether all have one length."""

    dtype: str
    length: int
    lists: pa.DataType


#: An Arrow type, one of the above, or None for a column that stays as it is.
Types: TypeAlias = Mapping[str, "pa.DataType | TensorType | VectorType | None"]


def conformed(batch: Batch, rows: int, types: Types, names: Iterable[str]) -> Batch:
    """The named columns. A scalar or vector column that the batch lacks is all missing, and any other is left out."""
    columns, valid = {}, {}
    for name in names:
        cells, type = batch.columns.get(name), types.get(name)
        if isinstance(type, pa.DataType) and not isinstance(cells, np.ndarray):
            columns[name] = pa.nulls(rows, type) if cells is None else _cast(name, cells, type)
        elif isinstance(type, VectorType):
            cells = pa.nulls(rows) if cells is None else cells
            columns[name] = cells if isinstance(cells, np.ndarray) else as_matrix(cells, type.length, type.dtype)
        elif cells is not None:
            type = type if isinstance(type, TensorType) else None
            columns[name] = cells if type is None else _widened(cells, type).astype(type.dtype, copy=False)
            if name in batch.valid:
                valid[name] = batch.valid[name] if type is None else _widened(batch.valid[name], type)
    return Batch(columns, valid)


def keeping_lists(types: Types) -> Types:
    """The same types, by which vectors stay Arrow lists."""
    return {name: type.lists if isinstance(type, VectorType) else type for name, type in types.items()}


def _widened(values: np.ndarray, type: TensorType) -> np.ndarray:
    """Grey among colour becomes colour."""
    return values if values.shape[-1] == type.channels else values.repeat(type.channels, -1)


def _cast(name: str, cells: Cells, type: pa.DataType) -> Cells:
    try:
        return cells if cells.type == type else cells.cast(type, safe=not pa.types.is_floating(type))
    except pa.ArrowException:
        fact = f"column {name!r} holds {cells.type} in one file and {type} in another, which cannot hold its values."
        raise ZeromeanError(fact, f"Set `types: {{{as_key(name)}: text}}`, or `drop` it.", names_option=True) from None
