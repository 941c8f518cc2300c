"""Makes random access cheap where a row can only be decoded with its whole block."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from zeromean.core.batch import Array

Columns: TypeAlias = dict[str, Array]

#: After this many blocks in rising order, the reader is taken to be going through the split once.
_IN_ORDER = 4
#: Python objects cannot lie in the file, so only this many are kept.
_MOST_OBJECTS = 200_000


class _Shelved(NamedTuple):
    offset: int
    record: np.dtype[Any]
    names: tuple[str, ...]
    objects: Columns


class Shelf:
    """Keeps the latest block in memory. Under random access it lays decoded rows in a nameless temporary file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._shelved: dict[int, _Shelved] = {}
        self._latest: tuple[int, Columns] = (-1, {})
        self._rising, self._objects = _IN_ORDER, 0

    def rows(self, block: int, start: int, stop: int, decode: Callable[[], Columns]) -> Columns:
        """Some rows of a block, as the caller's own arrays. Blocks are numbered in rising order."""
        with self._lock:
            if block != self._latest[0]:
                if block in self._shelved:
                    self._rising = 0
                    return self._fetch(self._shelved[block], start, stop)
                self._rising = self._rising + 1 if block > self._latest[0] else 0
                self._latest = block, decode()
                if self._rising < _IN_ORDER:
                    with suppress(OSError):  # without the disk it is only slower
                        self._keep(*self._latest)
            return {name: cells[start:stop].copy() for name, cells in self._latest[1].items()}

    def _keep(self, block: int, columns: Columns) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset, objects = self._file.seek(0, 2), {name: c for name, c in columns.items() if c.dtype == object}
        # However many workers do this at once, they leave room on the disk.
        is_full = offset + (256 << 20) > shutil.disk_usage(tempfile.gettempdir()).free // 4
        if is_full or self._objects > _MOST_OBJECTS:
            return
        plain = [cells for name, cells in columns.items() if name not in objects]
        records = np.empty(len(next(iter(columns.values()))), [("", cells.dtype, cells.shape[1:]) for cells in plain])
        for field, cells in zip(records.dtype.names or (), plain, strict=True):
            records[field] = cells
        if not plain or self._file.write(records.view(np.uint8).data) == records.nbytes:
            self._objects += sum(map(len, objects.values()))
            self._shelved[block] = _Shelved(offset, records.dtype, tuple(columns), objects)

    def _fetch(self, shelved: _Shelved, start: int, stop: int) -> Columns:
        assert self._file
        count, size = stop - start, shelved.record.itemsize
        self._file.seek(shelved.offset + start * size)
        records = np.ndarray(count, shelved.record, self._file.read(count * size))
        plain = (records[field] for field in shelved.record.names or ())
        return {
            name: (shelved.objects[name][start:stop] if name in shelved.objects else next(plain)).copy()
            for name in shelved.names
        }
