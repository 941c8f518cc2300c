"""A cache of decoded blocks in temporary files. It makes random access cheap where a row comes with its whole block.

All of a user's processes that read one split on one machine share its files: loader workers, and ranks. Each Dataset
leaves a lease beside them, and a folder with no lease of a living process is removed. Nothing relies on the files,
so any of them may vanish at any time.

    TMPDIR/zeromean-HOST-USER/KEY/BLOCK         a header, the rows as NumPy records, and any Arrow columns
    TMPDIR/zeromean-HOST-USER/KEY.PID.TOKEN     a lease
"""

import json
import os
import platform
import shutil
import stat
import tempfile
import weakref
from contextlib import suppress
from multiprocessing import parent_process
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from zeromean.formats import Block
from zeromean.system import storage

#: Shares of the disk's free space: for blocks that stay, for those that one epoch borrows, and for all together.
_KEPT_SHARE, _BORROWED_SHARE, _FULL_SHARE = 1 / 4, 1 / 4, 3 / 4
_ALIGNMENT = 64


class _Layout(NamedTuple):
    names: list[str]
    #: The columns in the records. The others are in Arrow's stream format.
    plain: list[str]
    record: np.dtype[Any]
    records_offset: int
    arrow_offset: int


class BlockCache:
    """The blocks of one split, by number. `key` is a hash of the split's content."""

    def __init__(self, key: str) -> None:
        self._key, self._owner = key, os.getpid()
        self._lease = f"{key}.{self._owner}.{os.urandom(4).hex()}"
        self._layouts: dict[int, _Layout] = {}
        self._borrowed: list[int] = []
        self._has_lease = False
        try:
            self._root = _root()
            self._free_at_first = self._free_bytes()
        except OSError:  # there is no folder for temporary files
            self._root, self._free_at_first = "", 0
        else:
            weakref.finalize(self, _end_lease, self._root, self._lease, self._owner)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A worker uses its parent's lease, so that the files outlast it. Any other copy needs its own.
        parent = parent_process()
        if parent and parent.pid == state["_owner"]:
            vars(self).update(state)
        else:
            BlockCache.__init__(self, state["_key"])

    @property
    def room(self) -> int:
        """The bytes that an epoch may borrow."""
        return int(self._free_at_first * _BORROWED_SHARE)

    def read(self, number: int, start: int, stop: int) -> Block | None:
        """Some rows of a block, or None if it is not here."""
        try:
            if self._has_lease or (self._root and os.path.isdir(self._folder) and self._take_lease()):
                return self._read(number, start, stop)
        except (OSError, ValueError):
            pass
        return None

    def keep(self, number: int, block: Block, borrow: bool) -> None:
        """Stores a block if there is room. With `borrow` it may take extra room, until `release_borrowed`."""
        if not self._root:
            return
        with suppress(OSError):  # without the disk, reading is only slower
            used = self._free_at_first - self._free_bytes()
            is_kept = used < self._free_at_first * _KEPT_SHARE
            is_borrowed = borrow and not is_kept and used < self._free_at_first * _FULL_SHARE
            if (is_kept or is_borrowed) and self._take_lease():
                with storage.at(self._folder).create(f"{self._folder}/{number}") as file:
                    _write(file, block)
                if is_borrowed:
                    self._borrowed.append(number)

    def release_borrowed(self) -> None:
        """Removes the borrowed blocks."""
        borrowed, self._borrowed = self._borrowed, []
        for number in borrowed:
            with suppress(OSError):
                os.unlink(f"{self._folder}/{number}")

    @property
    def _folder(self) -> str:
        return f"{self._root}/{self._key}"

    def _free_bytes(self) -> int:
        return shutil.disk_usage(os.path.dirname(self._root)).free

    def _take_lease(self) -> bool:
        lease = f"{self._root}/{self._lease}"
        if not (self._has_lease and os.path.exists(lease)):
            os.makedirs(self._root, 0o700, exist_ok=True)
            if not _is_private(self._root):
                self._root, self._free_at_first, self._has_lease = "", 0, False
                return False
            _sweep(self._root)  # first, since what a power cut left is not to be trusted
            with open(lease, "wb"):
                self._has_lease = True
        return True

    def _read(self, number: int, start: int, stop: int) -> Block:
        location = f"{self._folder}/{number}"
        with open(location, "rb", buffering=0) as file:
            if number not in self._layouts:
                self._layouts[number] = _read_layout(file)
            layout = self._layouts[number]
            records = np.empty(stop - start, layout.record)
            file.seek(layout.records_offset + start * layout.record.itemsize)
            if records.nbytes and file.readinto(records.view(np.uint8).data) != records.nbytes:
                raise ValueError("it ends early")
        columns = {name: records[field] for name, field in zip(layout.plain, layout.record.names or (), strict=True)}
        if len(layout.plain) < len(layout.names):
            import pyarrow as pa

            stream = pa.py_buffer(storage.at(location).mapped(location))[layout.arrow_offset :]
            rows = pa.ipc.open_stream(stream).read_next_batch().slice(start, stop - start)
            columns.update(zip(rows.schema.names, rows.columns, strict=True))
        return {name: columns[name] for name in layout.names}


def _write(file: BinaryIO, block: Block) -> None:
    plain = {name: cells for name, cells in block.items() if isinstance(cells, np.ndarray)}
    fields = [(cells.dtype.str, cells.shape[1:]) for cells in plain.values()]
    rows = len(next(iter(block.values()), ()))
    header = {"names": list(block), "plain": list(plain), "fields": fields, "rows": rows}
    encoded = json.dumps(header).encode()
    file.write(len(encoded).to_bytes(8, "little") + encoded)

    records = np.empty(rows, _record(fields))
    for field, cells in zip(records.dtype.names or (), plain.values(), strict=True):
        records[field] = cells
    if records.nbytes:
        file.write(records.view(np.uint8).data)
    if len(plain) < len(block):
        import pyarrow as pa

        file.write(bytes(-file.tell() % _ALIGNMENT))
        others = pa.record_batch({name: cells for name, cells in block.items() if name not in plain})
        file.write(others.schema.serialize())
        file.write(others.serialize())


def _read_layout(file: BinaryIO) -> _Layout:
    length = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(length))
    record = _record(header["fields"])
    end = 8 + length + header["rows"] * record.itemsize
    return _Layout(header["names"], header["plain"], record, 8 + length, end + -end % _ALIGNMENT)


def _record(fields: list[Any]) -> np.dtype[Any]:
    return np.dtype([("", dtype, tuple(shape)) for dtype, shape in fields], align=True)


def _root() -> str:
    # The machines of a cluster may share a TMPDIR, and one cannot tell which processes live on another.
    return os.path.join(tempfile.gettempdir(), f"zeromean-{platform.node()}-{_user()}")


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def _is_private(folder: str) -> bool:
    """Whether no other user can read the rows or put others in. On Windows each user has a TMPDIR."""
    status = os.lstat(folder)
    is_ours = status.st_uid == _user() and stat.S_ISDIR(status.st_mode)
    return is_ours and (os.name == "nt" or not status.st_mode & 0o077)


def _end_lease(root: str, lease: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.unlink(f"{root}/{lease}")
            _sweep(root)


def _sweep(root: str) -> None:
    """Removes the leases of processes that have ended, and the folders that then have none."""
    names = os.listdir(root)
    leased = {name.partition(".")[0] for name in names if "." in name and _is_alive(f"{root}/{name}")}
    for name in names:
        if "." not in name and name not in leased:
            shutil.rmtree(f"{root}/{name}", ignore_errors=True)


def _is_alive(lease: str) -> bool:
    """Whether the process that took the lease still runs. If not, the lease is removed."""
    import psutil

    with suppress(OSError, ValueError, psutil.Error):
        holder = psutil.Process(int(lease.split(".")[-2]))
        # A process that is younger than the lease has reused the PID. Its start is known to about a second.
        if holder.create_time() < os.path.getmtime(lease) + 2:
            return True
    with suppress(OSError):
        os.unlink(lease)
    return False
