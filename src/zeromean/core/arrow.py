"""Conversions between Arrow and NumPy that work directly on buffers.

pyarrow's own `array`, `scalar` and `to_numpy` import pandas where it is installed, which costs a small build
half of its time.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Array, Cells, Flags, Floats


def _bits(buffer: pa.Buffer, cells: Cells) -> Flags:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=cells.offset + len(cells), bitorder="little")
    return bits[cells.offset :].view(bool)


def _packed(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def validity(cells: Cells) -> Flags | None:
    """False where a cell is null. None if none is."""
    if not cells.null_count:
        return None
    return np.zeros(len(cells), bool) if pa.types.is_null(cells.type) else _bits(cells.buffers()[0], cells)


_BOOL, _BINARY = pa.bool_(), pa.binary()
_DTYPES = {
    pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


def dtype_of(type: pa.DataType) -> np.dtype[np.generic] | None:
    """The NumPy dtype of an integer or floating type, or None for any other."""
    return _DTYPES.get(type.id)


def numbers(cells: Cells) -> tuple[Array, Flags | None]:
    """The values and validity of a numeric or boolean array. The value under a null is arbitrary."""
    if cells.type == _BOOL:
        return _bits(cells.buffers()[1], cells) if len(cells) else np.zeros(0, bool), validity(cells)
    return _values(cells), validity(cells)


def _values(cells: Cells) -> Array:
    dtype = dtype_of(cells.type)
    if dtype is None:
        return _values(cells.cast(pa.float64(), safe=False))
    return np.frombuffer(cells.buffers()[1] or b"", dtype, len(cells), cells.offset * dtype.itemsize)


#: For each byte of a validity bitmap, 1 for a value and NaN for a null.
_FACTORS = np.where(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), 1.0, np.nan)


def copy_floats(cells: Cells, target: Floats) -> None:
    """Copies numbers into `target`, with NaN for null.

    It multiplies by 1 or NaN, because a masked assignment would mispredict a branch at every null.
    """
    values = _values(cells)
    if cells.null_count in (0, len(cells)):
        target[...] = np.nan if cells.null_count else values
        return
    first_byte, first_bit = divmod(cells.offset, 8)
    bitmap = np.frombuffer(cells.buffers()[0], np.uint8, (first_bit + len(cells) + 7) // 8, first_byte)
    factors = _FACTORS.take(bitmap, 0).ravel()[first_bit : first_bit + len(cells)]
    with np.errstate(invalid="ignore"):  # the value under a null is arbitrary
        np.multiply(values, factors, out=target)


def flags(cells: Cells) -> Flags:
    """A boolean array, with null as False."""
    values, valid = numbers(cells)
    return values if valid is None else values & valid


def from_numpy(values: Array, valid: Flags | None = None) -> Cells:
    """A one-dimensional array as Arrow, null where `valid` is False."""
    if values.dtype.kind == "U":
        return strings(values.tolist())
    data = _packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    mask = None if valid is None else _packed(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [mask, data])


def take(cells: Cells, rows: Array) -> Cells:
    """Some rows. NumPy picks numbers twice as fast as Arrow, which copies their validity bit by bit."""
    if dtype_of(cells.type) is None:
        return cells.take(from_numpy(rows))
    values, valid = numbers(cells)
    return from_numpy(values.take(rows), None if valid is None else valid.take(rows))


def strings(texts: Iterable[str]) -> Cells:
    return binaries(list(map(str.encode, texts)), pa.string())


def binaries(values: Sequence[bytes], type: pa.DataType = _BINARY) -> Cells:
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, values), np.int32, len(values)), out=offsets[1:])
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))])


def nested(values: Array) -> Cells:
    """An array of any shape as fixed-size lists, nested once for each axis after the first."""
    items = from_numpy(values.reshape(-1))
    for length in reversed(values.shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, length)
    return items


def ragged(rows: Sequence[Array]) -> Cells:
    """Arrays that differ only in their first length, as one list column."""
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), nested(np.concatenate(rows)))


def ragged_items(lists: Cells) -> tuple[Array, Array]:
    """The items of all rows of a ragged column as one array, and how many each row has."""
    offsets, _ = numbers(lists.offsets)
    items = lists.values.slice(offsets[0], offsets[-1] - offsets[0])
    shape = [len(items)]
    while pa.types.is_fixed_size_list(items.type):
        shape.append(items.type.list_size)
        items = items.flatten()
    return numbers(items)[0].reshape(shape), np.diff(offsets)


def ragged_rows(lists: Cells) -> list[Array]:
    """The inverse of `ragged`."""
    items, lengths = ragged_items(lists)
    return [items[start:stop] for start, stop in pairwise([0, *np.cumsum(lengths).tolist()])]


def whole(chunks: pa.ChunkedArray) -> Cells:
    """The chunks as one array. `combine_chunks` would copy a lone chunk."""
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def without(cells: Cells, gone: Flags) -> Cells:
    """The same cells, null where `gone` is set."""
    if not gone.any():
        return cells
    valid = validity(cells)
    kept = ~gone if valid is None else valid & ~gone
    kept = np.concatenate([np.zeros(cells.offset, bool), kept])  # the bitmap starts before a sliced array does
    return pa.Array.from_buffers(cells.type, len(cells), [_packed(kept), *cells.buffers()[1:]], offset=cells.offset)


def text(cells: Cells, valid: Flags | None = None) -> Cells:
    """Any column as strings. A whole number reads the same whether it is an integer or a float."""
    if isinstance(cells, np.ndarray):
        cells = from_numpy(cells, valid)
    if pa.types.is_floating(cells.type):
        cells = without(cells, np.isnan(numbers(cells)[0]))
    return cells if cells.type == pa.string() else cells.cast(pa.string())


def key_text(cells: Cells, valid: Flags | None = None) -> Cells:
    """As `text`, but a long whole number is spelled out even as a float, where Arrow would give an exponent."""
    if isinstance(cells, np.ndarray):
        cells = from_numpy(cells, valid)
    if not pa.types.is_floating(cells.type):
        return text(cells)
    import pyarrow.compute as pc

    values, present = numbers(cells)
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    is_whole = integers == values
    if present is not None:
        is_whole &= present
    return pc.coalesce(text(integers, is_whole), text(without(cells, is_whole)))


@contextmanager
def buffered(file: Any) -> Iterator[pa.NativeFile]:
    """Buffers Arrow's many small writes to a Python file, which stays open afterwards."""
    stream = pa.BufferedOutputStream(pa.PythonFile(file, "w"), 1 << 16)
    try:
        yield stream
    finally:
        stream.detach()
