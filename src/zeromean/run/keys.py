"""A stable pseudo-random number for each row: from its id, or else from its cells. Adding rows changes none.

One new cell can turn a column of numbers into text. So text that spells a number counts as that number.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells, Flags, Floats
from zeromean.core.hashing import mixed, text_keys
from zeromean.core.schema import Schema, id_in


def key_columns(schema: Schema) -> tuple[str, ...]:
    """The columns that a row's key comes from: the id, or else all plain cells, or else its tensors."""
    if (id := id_in(schema)) is not None:
        return (id,)
    cells = tuple(name for name, column in schema.items() if not (column.is_dense or column.is_ragged))
    return cells or tuple(name for name, column in schema.items() if not column.is_ragged)


def fold_columns(schema: Schema) -> tuple[str, ...]:
    """With no id, the cells that a row's fold comes from. A fold that depended on the target would give it away."""
    if id_in(schema) is not None:
        return ()
    return tuple(name for name in key_columns(schema) if schema[name].role != "target")


def told_apart(keys: Array) -> Array:
    """Makes equal keys distinct, by adding to each the number of equal keys before it.

    >>> told_apart(np.array([70, 30, 70, 70], np.uint64)).tolist()
    [70, 30, 71, 72]
    """
    order = np.argsort(keys, kind="stable")
    in_order, copies = keys[order], np.empty_like(keys)
    copies[order] = np.arange(len(keys)) - np.searchsorted(in_order, in_order)
    return keys + copies


def texts_of(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return list(cells.astype(str).tolist())
    try:
        return list(arrow.text(cells).to_pylist())
    except pa.ArrowException:  # bytes, UUIDs, lists
        return [None if cell is None else str(cell) for cell in cells.to_pylist()]


def row_name(batch: Batch, id: str | None, row: int) -> str:
    """What a message calls a row."""
    return str(texts_of(batch.columns[id][row : row + 1])[0]) if id in batch.columns else "a row"


def names_of(cells: Cells, decimal: str | None = None) -> Cells:
    """An Arrow array of any type, as the text that names each row's group or class.

    With the `decimal` mark of text that is mostly numbers, 1.50 is named as the number is. A code such as 007 is not.
    """
    if decimal and cells.type == pa.string():
        import pyarrow.compute as pc

        from zeromean.readers.tables.digits import matching

        numbers = np.where(matching(cells, "^0[0-9]|[0-9]{16}"), np.nan, _spelled_numbers(cells, decimal))
        return pc.coalesce(arrow.key_text(numbers), cells)
    try:
        return arrow.key_text(cells)
    except pa.ArrowException:  # bytes, UUIDs, lists
        return arrow.without(arrow.strings(map(str, cells.to_pylist())), arrow.flags(cells.is_null()))


def keys_of_cells(batch: Batch, numbers_in_text: Mapping[str, str]) -> Array:
    """A hash of each row. It ignores the order of the columns, and whether a number is held as text.

    `numbers_in_text` has the decimal mark of each text column that is mostly numbers.
    """
    keys = np.zeros(len(batch), np.uint64)
    for (name, cells), salt in zip(batch.columns.items(), text_keys(batch.columns), strict=True):
        if isinstance(cells, np.ndarray):
            rows = (xxhash.xxh3_64_intdigest(row.tobytes()) for row in cells)
            hashes, absent = np.fromiter(rows, np.uint64, len(cells)), np.zeros(len(cells), bool)
        elif arrow.dtype_of(cells.type) is not None:
            values = batch.floats([name])[:, 0] + 0.0  # which turns -0.0 into 0.0
            hashes, absent = values.view(np.uint64), np.isnan(values)
        elif pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            hashes, absent = _hashes_of_text(arrow.text(cells), numbers_in_text.get(name))
        else:
            castable = not (pa.types.is_nested(cells.type) or "binary" in str(cells.type))
            texts = texts_of(cells) if castable else cells.to_pylist()
            hashes, absent = text_keys(map(str, texts)), arrow.flags(cells.is_null())
        keys += np.where(absent, np.uint64(0), mixed(hashes ^ salt))
    return keys


def _hashes_of_text(texts: Cells, decimal: str | None) -> tuple[Array, Flags]:
    """Each cell's hash, and which cells are missing. In a column of mostly numbers, NA is missing too."""
    from zeromean.readers.tables import digits

    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct, indices = encoded.dictionary, arrow.numbers(encoded.indices)[0]
    numbers = _spelled_numbers(distinct, decimal or ".") + 0.0
    hashes = np.where(np.isnan(numbers), text_keys(map(str, distinct.to_pylist())), numbers.view(np.uint64))
    absent = digits.absent(digits.unpadded(distinct)) if decimal else arrow.flags(distinct.is_null())
    return hashes[indices], absent[indices]


def _spelled_numbers(texts: Cells, decimal: str) -> Floats:
    """Each text as a number, or NaN if it is not one."""
    from zeromean.readers.tables import digits, numbers

    bare, values = digits.unpadded(texts), np.full(len(texts), np.nan)
    is_number = digits.matching(bare, numbers.pattern(decimal))
    if is_number.any():
        values[is_number] = arrow.numbers(digits.converted(bare.filter(arrow.from_numpy(is_number)), decimal, False))[0]
    return values
