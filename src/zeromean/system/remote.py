"""Any URL, through fsspec. `s3`, `web` and `file_servers` refine this for their kinds."""

import io
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any, BinaryIO, Literal, TypeVar, cast

import fsspec

from zeromean.core.errors import ZeromeanError, extra
from zeromean.system import cancel, storage
from zeromean.system.retrying import Answer, PastTheEnd, Refused, StoreError, with_retries
from zeromean.system.stream import MAX_BLOCK, Stream

Item = TypeVar("Item")

_THREADS = 16
#: A larger file waits for its upload on the temporary disk, and goes up in parts.
_IN_MEMORY = 96 << 20
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "modify", "Last-Modified", "last_modified", "created")


def store_for(location: str) -> "Remote":
    scheme = location.partition("://")[0]
    if scheme in ("s3", "s3a"):
        extra("s3fs", "s3", "An s3:// URL")
        from zeromean.system.s3 import S3

        return S3(location)
    try:
        fsspec.get_filesystem_class(scheme.partition("::")[0])
    except (ImportError, ValueError) as error:
        raise ZeromeanError(f"fsspec cannot reach this kind of URL. {error}", place=storage.shown(location)) from None
    if scheme in ("http", "https"):
        from zeromean.system.web import Web

        return Web(location)
    if scheme in ("ftp", "sftp", "ssh"):
        from zeromean.system.file_servers import Ftp, Sftp

        return Ftp(location) if scheme == "ftp" else Sftp(location)
    return Remote(location)


class Remote:
    """fsspec keeps one connection for each process, so this is cheap to make and safe to make after a fork."""

    def __init__(self, location: str) -> None:
        self._fs = self._file_system(location)

    def _file_system(self, location: str, **options: Any) -> Any:
        def connect() -> Any:
            return fsspec.core.url_to_fs(location, use_listings_cache=False, **options)[0]

        return with_retries(location, connect, reaches_store=False)

    @property
    def has_buckets(self) -> bool:
        """Whether this is an object store, where a folder is only the start of some names."""
        return bool(self._fs.async_impl)

    def _path(self, location: str) -> str:
        """What the file system calls a location."""
        return location

    def _request(self, location: str, request: Callable[[Any, str], Answer]) -> Answer:
        """Calls `request` with the file system and the location's path, with retries."""
        try:
            return with_retries(location, lambda: request(self._fs, self._path(location)))
        except Refused:
            self._fs.clear_instance_cache()  # a notebook that mends its credentials needs a new connection
            raise

    def _info(self, location: str) -> Any:
        return self._request(location, lambda fs, path: fs.info(path))

    def kind(self, location: str) -> Literal["file", "folder"] | None:
        try:
            return "folder" if self._info(location)["type"] == "directory" else "file"
        except FileNotFoundError:
            return None

    def stamp(self, location: str) -> tuple[int, str]:
        info = self._info(location)
        size = len(self.read(location)) if info["size"] is None else info["size"]
        return size, version_in(info)

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> list[str]:
        return sorted(self._tree(root, enter)[0])

    def _tree(self, root: str, enter: Callable[[str], bool]) -> tuple[list[str], list[str]]:
        """The files and the folders, level by level. fsspec's `find` leaves out a folder whose listing fails."""
        files, folders, level = list[str](), list[str](), [""]
        while level:
            listings = concurrently(lambda prefix: self._children(root, prefix), level)
            names = [name for listing in listings for name in listing]
            files += [name for name in names if not name.endswith("/")]
            level = [name for name in names if name.endswith("/") and enter(name[:-1])]
            folders += level
        return files, folders

    def _children(self, root: str, prefix: str) -> list[str]:
        """The names in one folder, relative to `root`. A folder's name ends in a slash."""
        folder = f"{root}/{prefix}".rstrip("/")
        try:
            entries = self._request(folder, self._listing)
        except FileNotFoundError:
            if self.kind(folder) is None:
                return []
            entries = self._request(folder, self._listing)  # it was made just now, or this time the failure stands
        names, itself = [], fsspec.core.strip_protocol(folder).strip("/")
        for entry in entries:
            path, is_folder = entry["name"].strip("/"), entry["type"] == "directory"
            name = path.rpartition("/")[2]
            if entry["type"] == "link" and self.kind(f"{folder}/{name}") == "folder":
                raise StoreError(
                    "is a link to a folder, which may lead in a circle.",
                    "Name the folder that it leads to.",
                    place=storage.shown(f"{folder}/{name}"),
                )
            if path != itself:  # some tools mark a folder with an empty object whose name ends in a slash
                names.append(f"{prefix}{name}/" if is_folder else prefix + name)
        return names

    def _listing(self, fs: Any, path: str) -> Any:
        return fs.ls(path, detail=True)

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        if stop is not None and stop <= start:
            return b""
        try:
            return bytes(self._request(location, lambda fs, path: self._download(fs, path, start, stop)))
        except PastTheEnd:
            return b""

    def _download(self, fs: Any, path: str, start: int, stop: int | None) -> Any:
        return fs.cat_file(path, start=start or None, end=stop)

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        def content(location: str) -> bytes | OSError:
            try:
                return self.read(location)
            except FileNotFoundError as error:
                return error

        return concurrently(content, locations)

    def mapped(self, location: str) -> memoryview:
        return memoryview(self.read(location))

    def open(self, location: str) -> BinaryIO:
        return io.BufferedReader(Stream(self.stamp(location)[0], lambda start, stop: self.read(location, start, stop)))

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        # The whole content is at hand before the first request, so that a failed upload can start over.
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as content:
            yield cast(BinaryIO, content)
            cancel.checkpoint()
            self._request(location, lambda fs, path: self._upload(fs, path, content))

    def _upload(self, fs: Any, path: str, content: IO[bytes]) -> None:
        size = content.seek(0, io.SEEK_END)
        content.seek(0)
        if not self.has_buckets:
            self._make_parent(fs, path)
            unfinished = f"{path}.{os.urandom(4).hex()}.unfinished"
            try:
                self._put(fs, unfinished, content)
                fs.mv(unfinished, path)
            except BaseException:
                with suppress(Exception):
                    fs.rm_file(unfinished)
                raise
        elif size <= _IN_MEMORY:
            fs.pipe_file(path, content.read())
        else:
            file = fs.open(path, "wb", autocommit=False)
            try:
                with file:
                    shutil.copyfileobj(content, file, MAX_BLOCK)
                file.commit()
            except BaseException:
                with suppress(Exception):
                    file.discard()
                raise

    def _put(self, fs: Any, path: str, content: IO[bytes]) -> None:
        with fs.open(path, "wb") as file:
            shutil.copyfileobj(content, file, MAX_BLOCK)

    def _make_parent(self, fs: Any, path: str) -> None:
        if not self.has_buckets:  # there it would make the bucket
            fs.makedirs(path.rpartition("/")[0], exist_ok=True)

    def copy(self, source: str, copy: str) -> None:
        """Within the store, so that no data travels, unless the store cannot do that."""

        def within(fs: Any, path: str) -> bool:
            self._make_parent(fs, self._path(copy))
            with suppress(NotImplementedError):
                fs.cp_file(path, self._path(copy))
                return True
            return False

        cancel.checkpoint()
        if not self._request(source, within):
            with self.open(source) as original, self.create(copy) as file:
                shutil.copyfileobj(original, file, MAX_BLOCK)

    def remove(self, locations: Iterable[str]) -> None:
        def remove_one(location: str) -> None:
            with suppress(FileNotFoundError):
                self._request(location, self._delete)

        deque(concurrently(remove_one, locations), 0)

    def _delete(self, fs: Any, path: str) -> None:
        fs.rm_file(path)

    def remove_folder(self, location: str) -> None:
        self.remove([f"{location}/{name}" for name in self.walk(location)])
        self.remove_empty_folders(location)

    def remove_empty_folders(self, root: str) -> None:
        if self.has_buckets:
            return
        for folder in reversed(["", *self._tree(root, lambda name: True)[1]]):
            with suppress(FileNotFoundError, StoreError):  # it is not empty
                self._request(f"{root}/{folder}".rstrip("/"), lambda fs, path: fs.rmdir(path))

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        return None


def version_in(info: dict[str, Any]) -> str:
    """A text that changes when the file is written, as far as the store tells."""
    return next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")


def concurrently(request: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """The answers in order, with a bounded number of requests under way."""
    stop, waiting = threading.Event(), iter(items)
    pool = ThreadPoolExecutor(_THREADS, initializer=cancel.obey, initargs=(stop,))
    try:
        in_flight = deque(pool.submit(request, item) for item in islice(waiting, _THREADS))
        while in_flight:
            while not wait([in_flight[0]], 0.2).done:
                cancel.checkpoint()
            answer = in_flight.popleft().result()
            in_flight.extend(pool.submit(request, item) for item in islice(waiting, 1))
            yield answer
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
