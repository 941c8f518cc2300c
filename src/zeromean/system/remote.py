"""Object stores and other URLs, through fsspec."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import BinaryIO, Literal

import fsspec

from zeromean.core.errors import extra

_AT_ONCE = 32


class Remote:
    def __init__(self, location: str) -> None:
        if location.startswith("s3://"):
            extra("s3fs", "s3", "An s3:// URL")
        self.fs = fsspec.core.url_to_fs(location, use_listings_cache=False)[0]

    def kind(self, location: str) -> Literal["file", "folder"] | None:
        try:
            return "folder" if self.fs.info(location)["type"] == "directory" else "file"
        except FileNotFoundError:
            return None

    def stamp(self, location: str) -> tuple[int, str]:
        info = self.fs.info(location)
        return info["size"], str(info.get("ETag", ""))

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> list[str]:
        start = len(self.fs._strip_protocol(root).rstrip("/")) + 1
        entered = {"": True}

        def inside(folder: str) -> bool:
            if folder not in entered:
                entered[folder] = inside(folder.rpartition("/")[0]) and enter(folder)
            return entered[folder]

        names = (path[start:] for path in self.fs.find(root) if not path.endswith("/"))
        return [name for name in names if name and inside(name.rpartition("/")[0])]

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        if stop is not None and stop <= start:
            return b""
        data: bytes = self.fs.cat_file(location, start=start or None, end=stop)
        return data

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        remaining = iter(locations)
        while some := list(islice(remaining, _AT_ONCE)):
            for data in self.fs.cat_ranges(some, [None] * len(some), [None] * len(some)):
                if isinstance(data, Exception):
                    raise data
                yield data

    def mapped(self, location: str) -> memoryview:
        return memoryview(self.read(location))

    def open(self, location: str) -> BinaryIO:
        file: BinaryIO = self.fs.open(location, "rb")
        return file

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        file = self.fs.open(location, "wb", autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            file.discard()
            raise
        file.commit()

    def remove(self, locations: Iterable[str]) -> None:
        for location in locations:
            with suppress(FileNotFoundError):
                self.fs.rm_file(location)

    def remove_folder(self, location: str) -> None:
        self.remove([f"{location}/{name}" for name in self.walk(location)])

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        return None
