"""The local file system, without fsspec's cost for each file."""

import errno
import mmap
import os
import shutil
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

from zeromean.system.filenames import native, portable
from zeromean.system.platform import READ_FLAGS

_READ_AHEAD = 1 << 17
_LARGEST_READ = 1 << 30  # the system cuts one read short near 2 GB


class NotAFile(OSError):
    """A named pipe, a socket or a device. It may never end, and cannot be read a second time."""


def _not_a_file(location: str) -> NotAFile:
    return NotAFile(errno.EINVAL, "is a pipe or a device, not a file", location)


class Local:
    def kind(self, location: str) -> Literal["file", "folder"] | None:
        path = native(location)
        return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else None

    def stamp(self, location: str) -> tuple[int, str]:
        status = os.stat(native(location))
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise _not_a_file(location)  # its size of 0 would pass for that of an empty file
        return status.st_size, str(status.st_mtime_ns)

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> Iterator[str]:
        def visit(prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
            with os.scandir(native(f"{root}/{prefix}")) as entries:
                names = sorted([prefix + portable(entry.name) + ("/" if entry.is_dir() else "") for entry in entries])
            for name in names:
                if name[-1] != "/":
                    yield name
                elif enter(name[:-1]):
                    real = os.path.realpath(native(f"{root}/{name}"))
                    if real not in ancestors:  # a link to a folder above would never end
                        yield from visit(name, ancestors | {real})

        return visit("", frozenset([os.path.realpath(native(root))]))

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        descriptor, size = _opened(location)
        with open(descriptor, "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else max(min(stop, size) - start, 0))

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        """Reads small files ahead in groups, since system calls cost less back to back than between decodings."""
        ahead, size = deque[bytes | OSError](), 0
        for location in locations:
            try:
                ahead.append(data := _read_whole(location))
                size += len(data)
                del data  # a large file must not be held once it is handed on
            except (FileNotFoundError, PermissionError, NotAFile) as error:  # any other is the machine's fault
                ahead.append(error)
            if size >= _READ_AHEAD:
                while ahead:
                    yield ahead.popleft()
                size = 0
        yield from ahead

    def mapped(self, location: str) -> memoryview:
        descriptor, size = _opened(location)
        with open(descriptor, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"")

    def open(self, location: str) -> BinaryIO:
        return open(_opened(location)[0], "rb")

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        location = native(location)
        os.makedirs(os.path.dirname(location) or ".", exist_ok=True)
        unfinished = f"{location}.{os.urandom(4).hex()}.unfinished"
        try:
            with open(unfinished, "wb", 1 << 16) as file:
                yield file
            os.replace(unfinished, location)
        except BaseException as error:
            with suppress(OSError):
                os.unlink(unfinished)
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = location
            raise

    def remove(self, locations: Iterable[str]) -> None:
        for location in locations:
            with suppress(FileNotFoundError):
                os.unlink(native(location))

    def remove_folder(self, location: str) -> None:
        shutil.rmtree(native(location), ignore_errors=True)

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        location = native(location)
        while not os.path.exists(location):
            location = os.path.dirname(os.path.abspath(location))
        return os.stat(location).st_dev, shutil.disk_usage(location).free


def _opened(location: str) -> tuple[int, int]:
    """The descriptor and the size of a regular file."""
    try:
        descriptor = os.open(native(location), READ_FLAGS)
    except OSError as error:
        if error.errno == errno.ENXIO:  # a socket
            raise _not_a_file(location) from None
        raise
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        return descriptor, status.st_size
    os.close(descriptor)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location)
    raise _not_a_file(location)


def _read_whole(location: str) -> bytes:
    """Reads a file in four system calls, where `open` and `read` make six."""
    descriptor, size = _opened(location)
    try:
        if size < _LARGEST_READ:
            data = os.read(descriptor, size + 1)
            if len(data) == size:
                return data
        with open(descriptor, "rb", 0, closefd=False) as file:
            file.seek(0)
            return file.readall()
    finally:
        os.close(descriptor)
