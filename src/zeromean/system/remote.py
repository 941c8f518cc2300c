"""Object stores and other URLs, through fsspec."""

import io
import re
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from typing import IO, Any, BinaryIO, Literal, TypeVar, cast
from urllib.parse import quote, unquote

import fsspec

from zeromean.core.errors import ZeromeanError, extra
from zeromean.system import cancel, storage
from zeromean.system.retrying import Answer, PastTheEnd, Refused, patiently

Item = TypeVar("Item")

_AT_ONCE = 16
#: A larger file waits for its upload on the temporary disk, and goes up in parts.
_IN_MEMORY = 96 << 20
_LEAST_BLOCK, _MOST_BLOCK = 256 << 10, 16 << 20
#: Seconds for which a web server may send nothing.
_SILENCE = 30.0
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "Last-Modified", "last_modified", "created")


def with_query_hidden(url: str) -> str:
    """A query often holds a token. Beside the user's name it is in no file's name, and no message shows it."""
    return re.sub(r"://(?:([^/]*)@)?([^?]*)\?(.*)", lambda m: f"://{m[1] or ''};{quote(m[3], '')};@{m[2]}", url)


def _with_query(location: str) -> str:
    pattern = r"://([^/]*);([^/;]*);@(.*)"
    return re.sub(pattern, lambda m: f"://{m[1]}{'@' if m[1] else ''}{m[3]}?{unquote(m[2])}", location)


def _web_options() -> dict[str, Any]:
    """aiohttp would end any download after five minutes, and accept gzip, whose ranges are not those of the file."""
    import aiohttp

    users = fsspec.config.apply_config(fsspec.get_filesystem_class("http"), {}).get("client_kwargs", {})
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=_SILENCE, sock_read=_SILENCE)
    headers = {**users.get("headers", {}), "Accept-Encoding": "identity"}
    return {"client_kwargs": {"timeout": timeout, **users, "headers": headers}}


class Remote:
    """fsspec keeps one connection for each process, so this is cheap to make and safe to make after a fork."""

    def __init__(self, location: str) -> None:
        scheme = location.partition("://")[0]
        self._is_s3, self._is_web = scheme in ("s3", "s3a"), scheme in ("http", "https")
        self._fs: Any
        if self._is_s3:
            extra("s3fs", "s3", "An s3:// URL")
            from zeromean.system.s3 import S3

            self._fs = S3.serving(location)
            return
        try:
            fsspec.get_filesystem_class(scheme.partition("::")[0])
        except (ImportError, ValueError) as error:
            raise ZeromeanError(f"{storage.shown(location)}: fsspec cannot reach this kind of URL. {error}") from None
        options = {"use_listings_cache": False} | (_web_options() if self._is_web else {})
        self._fs = patiently(location, lambda: fsspec.core.url_to_fs(location, **options)[0], reaches_store=False)

    @property
    def has_buckets(self) -> bool:
        """Whether this is an object store, where a folder is only the start of some names."""
        return bool(self._fs.async_impl) and not self._is_web

    def _ask(self, location: str, request: Callable[..., Answer], *arguments: Any, **options: Any) -> Answer:
        url = _with_query(location) if self._is_web else location
        try:
            return patiently(location, lambda: request(url, *arguments, **options))
        except Refused:
            self._fs.clear_instance_cache()  # a notebook that mends its credentials needs a new connection
            raise

    def kind(self, location: str) -> Literal["file", "folder"] | None:
        try:
            return "folder" if self._ask(location, self._fs.info)["type"] == "directory" else "file"
        except FileNotFoundError:
            return None

    def stamp(self, location: str) -> tuple[int, str]:
        info = self._ask(location, self._fs.info)
        size = len(self.read(location)) if info["size"] is None else info["size"]
        return size, next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")

    def walk(self, root: str, enter: Callable[[str], bool] = lambda name: True) -> list[str]:
        @cache
        def inside(folder: str) -> bool:
            return not folder or (inside(folder.rpartition("/")[0]) and enter(folder))

        if self._is_s3:
            names, folders = self._list(root, "")
            for found, _ in _concurrently(lambda folder: self._list(root, f"{folder}/"), filter(inside, folders)):
                names += found
        else:
            start = len(self._fs._strip_protocol(root).rstrip("/")) + 1
            names = [path[start:] for path in self._ask(root, self._fs.find)]
        # Some tools mark a folder with an empty object whose name ends in a slash.
        return sorted(name for name in names if name and name[-1] != "/" and inside(name.rpartition("/")[0]))

    def _list(self, root: str, prefix: str) -> tuple[list[str], list[str]]:
        """The top's own files and folders, or all files below a prefix. A failure repeats one page only."""
        names, folders, token = list[str](), list[str](), None
        while True:
            cancel.checkpoint()
            some, below, token = self._ask(f"{root}/{prefix}".rstrip("/"), self._fs.page, not prefix, token)
            names += [prefix + name for name in some]
            folders += filter(None, below)
            if token is None:
                return names, folders

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        if stop is not None and stop <= start:
            return b""
        if self._is_web and (start or stop):
            with self.open(location) as file:
                file.seek(start)
                return file.read(-1 if stop is None else min(stop - start, file.raw.size))  # type: ignore[attr-defined]
        return self._fetch(location, start, stop)

    def _fetch(self, location: str, start: int, stop: int | None) -> bytes:
        try:
            return bytes(self._ask(location, self._fs.cat_file, start=start or None, end=stop))
        except PastTheEnd:
            return b""

    def read_each(self, locations: Iterable[str]) -> Iterator[bytes | OSError]:
        def content(location: str) -> bytes | OSError:
            try:
                return self.read(location)
            except FileNotFoundError as error:
                return error

        return _concurrently(content, locations)

    def mapped(self, location: str) -> memoryview:
        return memoryview(self.read(location))

    def open(self, location: str) -> BinaryIO:
        return io.BufferedReader(_Stream(self.stamp(location)[0], lambda *span: self._fetch(location, *span)))

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        # The whole content is at hand before the first request, so that a failed upload can start over.
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as content:
            yield cast(BinaryIO, content)
            cancel.checkpoint()
            self._ask(location, self._upload, content)

    def _upload(self, location: str, content: IO[bytes]) -> None:
        size = content.seek(0, io.SEEK_END)
        content.seek(0)
        if self.has_buckets and size <= _IN_MEMORY:
            self._fs.pipe_file(location, content.read())
            return
        self._make_parent(location)
        file = self._fs.open(location, "wb", autocommit=False)
        try:
            with file:
                shutil.copyfileobj(content, file, _MOST_BLOCK)
            file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
            raise

    def _make_parent(self, location: str) -> None:
        if not self.has_buckets:  # there it would make the bucket
            self._fs.makedirs(self._fs._parent(location), exist_ok=True)

    def copy(self, source: str, copy: str) -> None:
        """Within the store, so that no data travels, unless the store cannot do that."""

        def within(source: str) -> bool:
            self._make_parent(copy)
            with suppress(NotImplementedError):
                self._fs.cp_file(source, copy)
                return True
            return False

        cancel.checkpoint()
        if not self._ask(source, within):
            with self.open(source) as original, self.create(copy) as file:
                shutil.copyfileobj(original, file, _MOST_BLOCK)

    def remove(self, locations: Iterable[str]) -> None:
        def remove_one(location: str) -> None:
            with suppress(FileNotFoundError):
                self._ask(location, self._fs.rm_file)

        deque(_concurrently(remove_one, locations), 0)

    def remove_folder(self, location: str) -> None:
        self.remove([f"{location}/{name}" for name in self.walk(location)])

    def free_bytes(self, location: str) -> tuple[int, int] | None:
        return None


def _concurrently(request: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """The answers in order, with a bounded number of requests under way."""
    stop, waiting = threading.Event(), iter(items)
    pool = ThreadPoolExecutor(_AT_ONCE, initializer=cancel.obey, initargs=(stop,))
    try:
        flying = deque(pool.submit(request, item) for item in islice(waiting, _AT_ONCE))
        while flying:
            while not wait([flying[0]], 0.2).done:
                cancel.checkpoint()
            answer = flying.popleft().result()
            flying.extend(pool.submit(request, item) for item in islice(waiting, 1))
            yield answer
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


class _Stream(io.RawIOBase):
    """Fetches little after a seek, and ever more while the reading goes straight on.

    fsspec's own files read a fixed 5 to 50 MB ahead, or on threads that a build cannot stop.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size, self._fetch, self._position = size, fetch, 0
        self._start, self._block = 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise OSError("a seek before the start")  # zipfile expects this of a short file
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(self.size - self._position, 0)) + super().readall()

    def readinto(self, buffer: Any) -> int:
        if (at := self._position) >= self.size:
            return 0
        end = self._start + len(self._block)
        if not self._start <= at < end:
            ahead = min(2 * len(self._block), _MOST_BLOCK) if 0 <= at - end < len(self._block) else 0
            wanted = len(buffer) + io.DEFAULT_BUFFER_SIZE  # a BufferedReader asks for the tail of a long read apart
            self._block = memoryview(self._fetch(at, min(at + max(wanted, ahead, _LEAST_BLOCK), self.size)))
            self._start = 0 if len(self._block) == self.size else at  # a plain web server ignores the range
        data = self._block[at - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
