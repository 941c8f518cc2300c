"""Converts columns to NumPy arrays. Both formats use it, so that a model gets the same values from either."""

from typing import Any

import numpy as np

from zeromean.core.batch import Array, Cells, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column

#: Longer text is served as objects: in a NumPy string array every cell is as wide as the longest.
SHORT_TEXT = 128


def numbers(name: str, cells: Cells, valid: Flags | None, column: Column) -> Array | None:
    """Numbers or times, with NaN or NaT for what is missing. None for a column of anything else."""
    values, valid = (cells, valid) if isinstance(cells, np.ndarray) else _from_arrow(cells, column)
    if values is None or values.dtype.kind in "UO":
        return None
    # A scalar column with gaps in any batch is float in all of them.
    has_gaps = valid is not None or (column.gaps and not column.shape)
    if values.dtype.kind in "iub" and has_gaps:
        _check_fits_float(name, values if valid is None else values[valid])
        values = values.astype(np.float64)
    return values if valid is None else np.where(valid, values, values.dtype.type(np.nan))


def _check_fits_float(name: str, integers: Array) -> None:
    if len(integers) and max(-int(integers.min()), int(integers.max())) > 2**53:
        raise ZeromeanError(
            f"column {name!r} has missing values, which npz holds as NaN, and integers too large for a float.",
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


def utf8(cells: Cells) -> tuple[Array, Array] | None:
    """The bytes of a column as text, end to end, and how many each row has. None for cells such as lists."""
    if isinstance(cells, np.ndarray):
        encoded = [(text or "").encode() for text in cells.tolist()]
        return np.frombuffer(b"".join(encoded), np.uint8), np.fromiter(map(len, encoded), np.int32, len(encoded))
    import pyarrow as pa

    from zeromean.core import arrow

    try:
        texts = arrow.text(cells)
    except pa.ArrowException:
        return None
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    content, lengths = np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]], np.diff(offsets)
    valid = arrow.validity(texts)
    # A null may still have the bytes of a marker such as NA.
    return (content, lengths) if valid is None else (content[np.repeat(valid, lengths)], lengths * valid)


def characters(content: Array, lengths: Array) -> tuple[Array, Array]:
    """UTF-8 as code points, and how many each row has."""
    if content.max(initial=0) < 0x80:
        return content, lengths
    continuations = np.flatnonzero(content & 0xC0 == 0x80)
    continuations_by_row = np.diff(continuations.searchsorted(np.cumsum(lengths)), prepend=0)
    return np.frombuffer(content.tobytes().decode().encode("utf-32-le"), "<u4"), lengths - continuations_by_row


def padded(code_points: Array, lengths: Array, width: int) -> Array:
    """The result of `characters` as a NumPy string array of `width` characters.

    >>> padded(np.array([97, 98, 99]), np.array([2, 0, 1]), 2).tolist()
    ['ab', '', 'c']
    """
    cells = np.zeros((len(lengths), width), np.uint32)
    cells[np.arange(width) < lengths[:, None]] = code_points
    return cells.view((str, width))[:, 0]


def objects(cells: Cells, column: Column) -> Array:
    """An Arrow array as one Python object a row: an array of items, a text, or whatever else it holds."""
    import pyarrow as pa

    from zeromean.core import arrow

    rows: list[Any]
    if column.is_ragged:
        rows = [items.copy() for items in arrow.ragged_rows(cells)]
    elif cells.type in (pa.string(), pa.large_string()):
        rows = [text or "" for text in cells.to_pylist()]
    else:
        rows = cells.to_pylist()
    return np.fromiter(rows, object, len(rows))
