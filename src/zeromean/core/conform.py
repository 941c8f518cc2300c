"""Casts a batch to the types of the whole input.

Workers infer types from their own rows alone, so one batch may hold integers where another holds floats.
"""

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
    """A column of equally long lists. Workers store it as Arrow `lists`, since they see only some of the lengths."""

    dtype: str
    length: int
    lists: pa.DataType


#: An Arrow type, one of the above, or None for a column that stays as it is.
Types: TypeAlias = Mapping[str, "pa.DataType | TensorType | VectorType | None"]


def conformed(batch: Batch, rows: int, types: Types, names: Iterable[str]) -> Batch:
    """The named columns, cast to `types`.

    A scalar or vector column that the batch lacks is filled with missing values. Any other that it lacks is left out.
    """
    columns, valid = {}, {}
    for name in names:
        cells, type = batch.columns.get(name), types.get(name)
        is_numpy = isinstance(cells, np.ndarray)
        if isinstance(type, pa.DataType) and not is_numpy:
            columns[name] = pa.nulls(rows, type) if cells is None else _cast(name, cells, type)
        elif isinstance(type, VectorType):
            cells = pa.nulls(rows) if cells is None else cells
            columns[name] = cells if is_numpy else as_matrix(cells, type.length, type.dtype)
        elif cells is not None:
            flags = batch.valid.get(name)
            if isinstance(type, TensorType):
                cells = _with_channels(cells, type.channels).astype(type.dtype, copy=False)
                flags = None if flags is None else _with_channels(flags, type.channels)
            columns[name] = cells
            if flags is not None:
                valid[name] = flags
    return Batch(columns, valid)


def keeping_lists(types: Types) -> Types:
    """The same types, except that vectors stay Arrow lists and do not become matrices."""
    return {name: type.lists if isinstance(type, VectorType) else type for name, type in types.items()}


def _with_channels(values: np.ndarray, channels: int) -> np.ndarray:
    """Repeats the channel of a grey image in a column of colour images."""
    return values if values.shape[-1] == channels else values.repeat(channels, -1)


def _cast(name: str, cells: Cells, type: pa.DataType) -> Cells:
    try:
        return cells if cells.type == type else cells.cast(type, safe=not pa.types.is_floating(type))
    except pa.ArrowException:
        fact = f"column {name!r} holds {cells.type} in one file, which does not convert to the {type} of another."
        raise ZeromeanError(fact, f"Set `types: {{{as_key(name)}: text}}`, or `drop` it.", names_option=True) from None
