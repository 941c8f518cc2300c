"""The local file system, without fsspec's cost for each file."""

import mmap
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

from zeromean.system.platform import READ_FLAGS

_FIRST_READ = 1 << 16


class Local:
    def kind(self, location: str) -> Literal["file", "folder"] | None:
        return "folder" if os.path.isdir(location) else "file" if os.path.exists(location) else None

    def stamp(self, location: str) -> tuple[int, str]:
        status = os.stat(location)
        return status.st_size, str(status.st_mtime_ns)

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> Iterator[str]:
        def visit(prefix: str, above: frozenset[str]) -> Iterator[str]:
            with os.scandir(f"{root}/{prefix}") as entries:
                names = sorted(
                    [f"{prefix}{entry.name}/" if entry.is_dir() else prefix + entry.name for entry in entries]
                )
            for name in names:
                if name[-1] != "/":
                    yield name
                # A link to a folder above would never end.
                elif enter(name[:-1]) and (real := os.path.realpath(f"{root}/{name}")) not in above:
                    yield from visit(name, above | {real})

        return visit("", frozenset([os.path.realpath(root)]))

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        with open(location, "rb") as file:
            if stop is not None:
                stop = min(stop, os.fstat(file.fileno()).st_size)
            file.seek(start)
            return file.read(-1 if stop is None else max(stop - start, 0))

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        for location in locations:
            try:
                yield _whole(location)
            except (FileNotFoundError, PermissionError) as error:  # any other is the machine's fault, not the file's
                yield error

    def mapped(self, location: str) -> memoryview:
        with open(location, "rb") as file:
            empty = not os.fstat(file.fileno()).st_size
            return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def open(self, location: str) -> BinaryIO:
        return open(location, "rb")

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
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
                os.unlink(location)

    def remove_folder(self, location: str) -> None:
        shutil.rmtree(location, ignore_errors=True)

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        while not os.path.exists(location):
            location = os.path.dirname(os.path.abspath(location))
        return os.stat(location).st_dev, shutil.disk_usage(location).free


def _whole(location: str) -> bytes:
    """Three system calls for a small file, where `open` and `read` make six."""
    descriptor = os.open(location, READ_FLAGS)
    try:
        data = os.read(descriptor, _FIRST_READ)
        if len(data) < _FIRST_READ:
            return data
        os.lseek(descriptor, 0, os.SEEK_SET)
        with open(descriptor, "rb", 0, closefd=False) as file:
            return file.readall()
    finally:
        os.close(descriptor)
