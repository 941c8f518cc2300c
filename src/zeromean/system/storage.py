"""One way to reach a path or a URL. Both are plain strings, called locations."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO, Literal, Protocol

from zeromean.core.hashing import Hasher
from zeromean.system import in_memory
from zeromean.system.cancel import checkpoint
from zeromean.system.filenames import native
from zeromean.system.local import Local


class Store(Protocol):
    def kind(self, location: str) -> Literal["file", "folder"] | None: ...

    def stamp(self, location: str) -> tuple[int, str]:
        """The size, and a text that changes when the file is written."""

    def walk(self, root: str, enter: Callable[[str], bool] = ...) -> Iterable[str]:
        """The files below `root` in the folders that `enter` allows: sorted, relative, with forward slashes."""

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes: ...

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        """Many small files, in order. A file that cannot be read yields its error, and the rest go on."""

    def mapped(self, location: str) -> memoryview:
        """The whole content, memory-mapped if the store allows."""

    def open(self, location: str) -> BinaryIO: ...

    def create(self, location: str) -> AbstractContextManager[BinaryIO]:
        """The file appears whole or not at all."""

    def remove(self, locations: Iterable[str]) -> None: ...

    def remove_folder(self, location: str) -> None: ...

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        """The disk's id and its free bytes. None for a store with no limit."""


_LOCAL = Local()
#: Bytes hashed and written at a time: few enough to stay in the processor's cache, and to need no huge page.
_SLAB = 1 << 18


def is_url(location: str) -> bool:
    return "://" in location


def at(location: str) -> Store:
    """The store that holds a location."""
    if not is_url(location):
        return _LOCAL
    if location.startswith(in_memory.SCHEME):
        return in_memory.STORE
    from zeromean.system.remote import store_for

    return store_for(location)


def resolve(base: str, path: str) -> str:
    """The location that `path` names in a pipeline that lives in `base`."""
    path = path.removeprefix("file://")
    if path.startswith(("http://", "https://")) and "?" in path:
        from zeromean.system.web import with_query_hidden

        return with_query_hidden(path)
    if is_url(path):
        return path.rstrip("/")
    return native(os.path.abspath(os.path.join(base, os.path.expanduser(path))))


def lies_in(location: str, folder: str) -> bool:
    """Whether `location` is `folder` or below it, once all links are followed."""
    inner, outer = (
        path if is_url(path) else os.path.realpath(native(path)).replace(os.sep, "/") for path in (location, folder)
    )
    return f"{inner}/".startswith(f"{outer}/")


def shown(location: str) -> str:
    """A location for a message: relative to the current folder if it is inside, and without credentials."""
    if is_url(location):
        return redacted(location)
    return location.removeprefix(os.getcwd() + os.sep) if location != os.getcwd() else "."


def redacted(text: str) -> str:
    """The text with no user, password or query in its URLs."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", re.sub(r"://[^\s/]*@", "://", text))


class Writer(io.RawIOBase):
    """Hashes what it writes. It cannot seek, so no byte is written twice."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._hasher, self.size = file, Hasher(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        checkpoint()
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _SLAB):
            slab = view[start : start + _SLAB]
            self._hasher.update(slab)
            self._file.write(slab)
        self.size += len(view)
        return len(view)

    @property
    def digest(self) -> str:
        return self._hasher.hexdigest()


@contextmanager
def create(location: str) -> Iterator[Writer]:
    with at(location).create(location) as file:
        yield Writer(file)


def write(location: str, data: bytes) -> None:
    with at(location).create(location) as file:
        file.write(data)


def read(location: str, start: int = 0, stop: int | None = None) -> bytes:
    checkpoint()
    return at(location).read(location, start, stop)


def digest(location: str) -> str | None:
    """The hash of a file's content, or None if there is no such file."""
    hasher, buffer = Hasher(), bytearray(1 << 19)
    try:
        with at(location).open(location) as file:
            while count := file.readinto(buffer):  # type: ignore[attr-defined]
                checkpoint()
                hasher.update(memoryview(buffer)[:count])
    except (FileNotFoundError, IsADirectoryError):
        return None
    return hasher.hexdigest()
