"""Columns as plain NumPy arrays, so that a model gets the same values from either format."""

from itertools import pairwise
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Cells, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column

#: Longer text is served as objects: in a NumPy string array every cell is as wide as the longest.
SHORT_TEXT = 128


def to_numbers(name: str, cells: Cells, valid: Flags | None, column: Column) -> Array | None:
    """Numbers or times, with NaN or NaT for what is missing. None for a column of anything else."""
    values, valid = (cells, valid) if isinstance(cells, np.ndarray) else _from_arrow(cells, column)
    if values is None or values.dtype.kind in "UO":
        return None
    if values.dtype.kind in "iub" and (valid is not None or (column.gaps and not column.shape)):
        _check_fits_float(name, values if valid is None else values[valid])
        values = values.astype(np.float64)
    return values if valid is None else np.where(valid, values, values.dtype.type(np.nan))


def _check_fits_float(name: str, integers: Array) -> None:
    if len(integers) and max(-int(integers.min()), int(integers.max())) > 2**53:
        raise ZeromeanError(
            f"column {name!r} has gaps, which npz holds as NaN, and integers too large for a float.",
            f"Set `types: {{{name}: text}}` in load, or write Parquet.",
            place="write",
        )


def _from_arrow(cells: Cells, column: Column) -> tuple[Array | None, Flags | None]:
    import pyarrow as pa

    from zeromean.core import arrow

    type = cells.type
    if pa.types.is_fixed_size_list(type):
        if not arrow.dtype_of(type.value_type) or cells.null_count or cells.flatten().null_count:
            return None, None
        return arrow.numbers(cells.flatten())[0].reshape(len(cells), type.list_size), None
    if column.kind == "number" or arrow.dtype_of(type) or pa.types.is_boolean(type):
        return arrow.numbers(cells)
    if pa.types.is_timestamp(type) or pa.types.is_date(type) or pa.types.is_duration(type):
        return cells.to_numpy(zero_copy_only=False), None
    return None, None


def to_texts(cells: Cells) -> list[str] | None:
    """With empty text for what is missing. None for cells that have no text, such as lists."""
    if isinstance(cells, np.ndarray):
        return [text or "" for text in cells.tolist()]
    import pyarrow as pa

    from zeromean.core import arrow

    try:
        return [text or "" for text in arrow.text(cells).to_pylist()]
    except pa.ArrowException:
        return None


def items_of(lists: Cells) -> tuple[Array, Array]:
    """The items of a ragged column's rows, end to end, and how many each row has."""
    import pyarrow as pa

    from zeromean.core import arrow

    offsets, _ = arrow.numbers(lists.offsets)
    items = lists.values.slice(offsets[0], offsets[-1] - offsets[0])
    shape = [len(items)]
    while pa.types.is_fixed_size_list(items.type):
        shape.append(items.type.list_size)
        items = items.flatten()
    return arrow.numbers(items)[0].reshape(shape), np.diff(offsets)


def to_objects(cells: Cells, column: Column) -> Array:
    """An Arrow array as one Python object a row: an array of items, a text, or whatever else it holds."""
    import pyarrow as pa

    rows: list[Any]
    if column.is_ragged:
        items, counts = items_of(cells)
        rows = [items[start:stop].copy() for start, stop in pairwise([0, *np.cumsum(counts).tolist()])]
    elif cells.type in (pa.string(), pa.large_string()):
        rows = [text or "" for text in cells.to_pylist()]
    else:
        rows = cells.to_pylist()
    return np.fromiter(rows, object, len(rows))
