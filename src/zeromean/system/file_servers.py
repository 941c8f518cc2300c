"""SFTP and FTP, where a connection takes one request at a time, and is of no use after a failure or a fork."""

import ftplib
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import fsspec

from zeromean.system.remote import Remote
from zeromean.system.retrying import Answer, with_retries

#: The timeout, in seconds, for a server that sends nothing.
_SILENCE = 30.0


class _Connection:
    def __init__(self) -> None:
        self.fs: Any = None
        self.lock = threading.RLock()


#: By process and server. One each, since servers allow a user only a few.
_connections: dict[tuple[int, str], _Connection] = {}


class _FileServer(Remote):
    def __init__(self, location: str) -> None:
        scheme, _, authority, *_ = location.split("/", 3)
        self._server = f"{scheme}//{authority}"

    @property
    def has_buckets(self) -> bool:
        return False

    def _path(self, location: str) -> str:
        return location.removeprefix(self._server) or "/"

    def _connect(self, **options: Any) -> Any:
        url = urlsplit(self._server)
        login = {"username": url.username, "password": url.password}
        options |= {key: unquote(value) for key, value in login.items() if value}
        if url.port:
            options["port"] = url.port
        return fsspec.filesystem(url.scheme, host=url.hostname, timeout=_SILENCE, skip_instance_cache=True, **options)

    def _close(self, fs: Any) -> None:
        fs.ftp.close()

    def _request(self, location: str, request: Callable[[Any, str], Answer]) -> Answer:
        connection = _connections.setdefault((os.getpid(), self._server), _Connection())

        def attempt() -> Answer:
            with connection.lock:
                connection.fs = connection.fs or self._connect()
                try:
                    return request(connection.fs, self._path(location))
                except FileNotFoundError:
                    raise
                except BaseException:
                    broken, connection.fs = connection.fs, None
                    with suppress(Exception):
                        self._close(broken)
                    raise

        return with_retries(location, attempt)

    def _make_parent(self, fs: Any, path: str) -> None:
        parent = path.rpartition("/")[0]
        if parent and not fs.isdir(parent):
            self._make_parent(fs, parent)
            try:
                fs.mkdir(parent, create_parents=False)
            except (OSError, ftplib.Error):
                if not fs.isdir(parent):  # else another worker made it just now
                    raise


class Sftp(_FileServer):
    def _connect(self, **options: Any) -> Any:
        fs = super()._connect()
        fs.ftp.get_channel().settimeout(_SILENCE)
        # Else each short request waits 40 ms for the last one to be acknowledged.
        fs.client.get_transport().sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return fs

    def _close(self, fs: Any) -> None:
        fs.client.close()

    def _request(self, location: str, request: Callable[[Any, str], Answer]) -> Answer:
        def checked(fs: Any, path: str) -> Answer:
            try:
                return request(fs, path)
            except OSError as error:
                if fs.ftp.get_channel().closed:  # paramiko raises a plain OSError then
                    raise ConnectionError(str(error)) from None
                raise

        return super()._request(location, checked)

    def _download(self, fs: Any, path: str, start: int, stop: int | None) -> Any:
        with fs.ftp.open(path) as file:
            size = file.stat().st_size
            count = min(size, stop or size) - start
            return b"".join(file.readv([(start, count)])) if count > 0 else b""  # which asks for many blocks at once

    def _put(self, fs: Any, path: str, content: IO[bytes]) -> None:
        fs.ftp.putfo(content, path)


class Ftp(_FileServer):
    """Calls ftplib directly where fsspec would take a failure for an empty folder or a missing file."""

    def _connect(self, **options: Any) -> Any:
        try:
            return super()._connect(use_listings_cache=False)
        except ftplib.error_perm as error:
            raise PermissionError(str(error)) from None

    def _info(self, location: str) -> Any:
        def request(fs: Any, path: str) -> dict[str, Any]:
            with suppress(ftplib.error_perm):
                fs.ftp.cwd(path)
                return {"type": "directory", "size": 0}
            fs.ftp.voidcmd("TYPE I")
            with _missing_if_refused(path):
                info = {"type": "file", "size": fs.ftp.size(path)}
            with suppress(ftplib.error_perm):
                info["modify"] = fs.ftp.voidcmd(f"MDTM {path}")
            return info

        return self._request(location, request)

    def _listing(self, fs: Any, path: str) -> Any:
        with _missing_if_refused(path):
            fs.ftp.cwd(path)
        entries = fs.ls(path, detail=True)
        listed = {".", "..", *(entry["name"].rpartition("/")[2] for entry in entries)}
        if not {name.rpartition("/")[2] for name in fs.ftp.nlst()} <= listed:
            raise ConnectionError("the listing was cut short, or has a name with a space, which needs fsspec 2026.6")
        for entry in entries:
            if entry["type"] not in ("file", "directory") or entry.get("unix.mode", "").startswith("l"):
                entry["type"] = "link"
        return entries

    def _download(self, fs: Any, path: str, start: int, stop: int | None) -> Any:
        fs.ftp.voidcmd("TYPE I")
        with _missing_if_refused(path):
            size = fs.ftp.size(path)
        count = min(size, stop or size) - start
        if count <= 0:
            return b""
        with fs.ftp.transfercmd(f"RETR {path}", start or None) as channel, channel.makefile("rb") as file:
            data = file.read(count)
        with suppress(ftplib.error_temp):  # the server's word for a transfer that we ended early
            fs.ftp.voidresp()
        if len(data) < count:
            raise ConnectionError("the transfer was cut short")
        return data

    def _put(self, fs: Any, path: str, content: IO[bytes]) -> None:
        fs.ftp.storbinary(f"STOR {path}", content, 1 << 16)

    def _delete(self, fs: Any, path: str) -> None:
        try:
            fs.ftp.delete(path)
        except ftplib.error_perm:
            fs.ftp.voidcmd("TYPE I")
            with _missing_if_refused(path):
                fs.ftp.size(path)
            raise


@contextmanager
def _missing_if_refused(path: str) -> Iterator[None]:
    """FTP has one reply for a file that is missing and one that is hidden from this user."""
    try:
        yield
    except ftplib.error_perm:
        raise FileNotFoundError(path) from None
