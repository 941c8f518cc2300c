"""A store in this process's memory, for the work files of a fit that touches no disk."""

import errno
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal

SCHEME = "in-memory://"


class InMemory:
    def __init__(self) -> None:
        self._files: dict[str, Any] = {}

    @contextmanager
    def folder(self) -> Iterator[str]:
        """A new folder, which is removed afterwards."""
        location = SCHEME + os.urandom(8).hex()
        try:
            yield location
        finally:
            self.remove_folder(location)

    def kind(self, location: str) -> Literal["file", "folder"] | None:
        return "file" if location in self._files else "folder" if self.walk(location) else None

    def stamp(self, location: str) -> tuple[int, str]:
        content = self.mapped(location)
        return len(content), str(id(content.obj))

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> list[str]:
        locations = list(self._files)  # another thread may add one
        return sorted(location.removeprefix(f"{root}/") for location in locations if location.startswith(f"{root}/"))

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        return bytes(self.mapped(location)[start:stop])

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        return map(self.read, locations)

    def mapped(self, location: str) -> memoryview:
        if location not in self._files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
        return memoryview(self._files[location])

    def open(self, location: str) -> BinaryIO:
        return io.BytesIO(self.mapped(location))

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        file = io.BytesIO()
        yield file
        self._files[location] = file.getvalue()

    def hold(self, location: str) -> list[Any]:
        """Makes a file that is a list of objects, which are then not copied into bytes."""
        self._files[location] = []
        return self.held(location)

    def held(self, location: str) -> list[Any]:
        objects: list[Any] = self._files[location]
        return objects

    def remove(self, locations: Iterable[str]) -> None:
        for location in locations:
            self._files.pop(location, None)

    def remove_folder(self, location: str) -> None:
        self.remove(f"{location}/{name}" for name in self.walk(location))

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        return None


STORE = InMemory()
