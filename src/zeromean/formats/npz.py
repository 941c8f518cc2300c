"""npz: one array a column, with no pickles, streamed."""

import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from zeromean.core.batch import Array, Batch, Cells, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema

# The same CRC-32 at eight times zlib's speed. zipfile has no option for it.
zipfile.crc32 = isal_zlib.crc32  # type: ignore[attr-defined]

BATCH_BYTES = 1 << 20
_HELD = 16 << 20


def write(file: Any, batches: Iterable[Batch], rows: int, schema: Schema, compression: str | None) -> None:
    """A zip holds its arrays one after another, so the first tensor goes straight in and the rest wait their turn."""
    method = zipfile.ZIP_STORED if compression in (None, "none") else zipfile.ZIP_DEFLATED
    shapes: dict[str, tuple[int, ...]] = {}
    waiting: dict[str, list[tuple[int, int, np.dtype[Any]]]] = {}
    with zipfile.ZipFile(file, "w") as archive, tempfile.SpooledTemporaryFile(_HELD) as spool:
        with ExitStack() as stack:
            direct: dict[str, IO[bytes]] = {}
            for name, array in _arrays(batches, schema):
                shapes[name] = (rows, *array.shape[1:])
                if not direct and array.ndim > 1:
                    direct[name] = stack.enter_context(_member(archive, name, shapes[name], array.dtype, method))
                if name not in direct:
                    waiting.setdefault(name, []).append((spool.tell(), array.nbytes, array.dtype))
                direct.get(name, spool).write(_bytes(array))
        for name, parts in waiting.items():
            widest = np.result_type(*{own for _, _, own in parts})  # text is as wide as its longest cell
            with _member(archive, name, shapes[name], widest, method) as member:
                for offset, size, own in parts:
                    spool.seek(offset)
                    member.write(_bytes(np.frombuffer(spool.read(size), own).astype(widest, copy=False)))


def _arrays(batches: Iterable[Batch], schema: Schema) -> Iterator[tuple[str, Array]]:
    for batch in batches:
        for name, cells in batch.columns.items():
            yield name, to_numpy(name, cells, batch.valid.get(name), schema[name])


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _member(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...], dtype: Any, method: int) -> IO[bytes]:
    info = zipfile.ZipInfo("")  # dated 1980, so that the clock leaves no trace
    info.filename, info.compress_type, info.create_system = f"{name}.npy", method, 3
    info._compresslevel = 2  # type: ignore[attr-defined]  # five times as fast as the default, and a tenth larger
    member = archive.open(info, "w", force_zip64=True)
    np.lib.format.write_array_header_1_0(member, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return member


def to_numpy(name: str, cells: Cells, valid: Flags | None, column: Column) -> Array:
    """What is missing becomes NaN, NaT or empty text."""
    if not isinstance(cells, np.ndarray):
        cells, valid = _from_arrow(name, cells, column)
    if cells.dtype.kind in "iub" and column.gaps and not column.shape:
        present = cells if valid is None else cells[valid]
        if len(present) and max(-int(present.min()), int(present.max())) > 2**53:
            raise ZeromeanError(
                f"write: column {name!r} has gaps, which npz holds as NaN, and integers too large for a float.\n"
                f"  Set `types: {{{name}: text}}` in load, or write Parquet."
            )
        cells = cells.astype(np.float64)
    result: Array = cells if valid is None else np.where(valid, cells, cells.dtype.type(np.nan))
    return result


def _from_arrow(name: str, cells: Cells, column: Column) -> tuple[Array, Flags | None]:
    import pyarrow as pa

    from zeromean.core import arrow

    type = cells.type
    if column.kind == "number" or arrow.dtype_of(type) or pa.types.is_boolean(type):
        return arrow.numbers(cells)
    if pa.types.is_timestamp(type) or pa.types.is_date(type) or pa.types.is_duration(type):
        return cells.to_numpy(zero_copy_only=False), None
    if (
        pa.types.is_fixed_size_list(type)
        and arrow.dtype_of(type.value_type)
        and not cells.null_count + cells.flatten().null_count
    ):
        return arrow.numbers(cells.flatten())[0].reshape(len(cells), -1), None
    try:
        return np.array([text or "" for text in arrow.text(cells).to_pylist()], str), None
    except pa.ArrowException:
        raise ZeromeanError(
            f"write: npz cannot hold column {name!r}, of {type}. `drop` it in load, or write Parquet."
        ) from None
