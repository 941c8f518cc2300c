"""Brings a batch to the types that all of the input settled on. Each piece was typed by its own rows alone."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.wording import as_key


class TensorType(NamedTuple):
    dtype: str
    channels: int


#: An Arrow type, a `TensorType`, or None for a column that stays as it is.
Types: TypeAlias = Mapping[str, "pa.DataType | TensorType | None"]


def conformed(batch: Batch, rows: int, types: Types, names: Iterable[str]) -> Batch:
    """The named columns. A scalar column that the batch lacks is all missing, and any other is left out."""
    columns, valid = {}, {}
    for name in names:
        cells, type = batch.columns.get(name), types.get(name)
        if isinstance(type, pa.DataType):
            columns[name] = pa.nulls(rows, type) if cells is None else _cast(name, cells, type)
        elif cells is not None:
            columns[name] = cells if type is None else _widened(cells, type).astype(type.dtype, copy=False)
            if name in batch.valid:
                valid[name] = batch.valid[name] if type is None else _widened(batch.valid[name], type)
    return Batch(columns, valid)


def _widened(values: np.ndarray, type: TensorType) -> np.ndarray:
    """Grey among colour becomes colour."""
    return values if values.shape[-1] == type.channels else values.repeat(type.channels, -1)


def _cast(name: str, cells: Cells, type: pa.DataType) -> Cells:
    try:
        return cells if cells.type == type else cells.cast(type, safe=not pa.types.is_floating(type))
    except pa.ArrowException:
        fact = f"column {name!r} holds {cells.type} in one file and {type} in another, which cannot hold its values."
        raise ZeromeanError(fact, f"Set `types: {{{as_key(name)}: text}}`, or `drop` it.") from None
