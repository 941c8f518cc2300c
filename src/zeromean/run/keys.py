"""A stable pseudo-random number for each row: from its id, or else from its cells. Adding rows changes none."""

from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import Schema, id_in


def key_columns(schema: Schema) -> tuple[str, ...]:
    """The id, or else the cells of the table. Tensors count only in rows that have nothing else."""
    if (id := id_in(schema)) is not None:
        return (id,)
    scalars = tuple(name for name, column in schema.items() if not column.shape)
    return scalars or tuple(name for name, column in schema.items() if not column.is_ragged)


def texts_of(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return list(cells.astype(str).tolist())
    try:
        return list(arrow.text(cells).to_pylist())
    except pa.ArrowException:  # bytes, UUIDs, lists
        return [None if cell is None else str(cell) for cell in cells.to_pylist()]


def names_of(cells: Cells) -> Cells:
    """An Arrow array of any type, as the text that names each row's group or class."""
    try:
        return arrow.key_text(cells)
    except pa.ArrowException:  # bytes, UUIDs, lists
        return arrow.without(arrow.strings(map(str, cells.to_pylist())), arrow.flags(cells.is_null()))


def keys_of_cells(batch: Batch) -> Array:
    """The order of the columns does not matter, nor whether a number is held as an integer."""
    keys = np.zeros(len(batch), np.uint64)
    for (name, cells), salt in zip(batch.columns.items(), text_keys(batch.columns), strict=True):
        if isinstance(cells, np.ndarray):
            rows = (xxhash.xxh3_64_intdigest(row.tobytes()) for row in cells)
            hashes, absent = np.fromiter(rows, np.uint64, len(cells)), np.zeros(len(cells), bool)
        elif arrow.dtype_of(cells.type) is not None:
            values = batch.floats([name])[:, 0] + 0.0
            hashes, absent = values.view(np.uint64), np.isnan(values)
        else:
            castable = not (pa.types.is_nested(cells.type) or "binary" in str(cells.type))
            texts = texts_of(cells) if castable else cells.to_pylist()
            hashes, absent = text_keys(map(str, texts)), arrow.flags(cells.is_null())
        keys += np.where(absent, np.uint64(0), mixed(hashes ^ salt))
    return keys
