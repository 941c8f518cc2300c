"""A file on a web server, which may or may not serve ranges."""

import io
import re
import string
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import fsspec

from zeromean.system import downloads
from zeromean.system.downloads import Download
from zeromean.system.remote import Remote, version_in
from zeromean.system.stream import Stream

#: The timeout, in seconds, for a server that sends nothing.
_SILENCE = 30.0


def with_query_hidden(url: str) -> str:
    """Moves the query, which often holds a token, in front of the host. There no file name or message includes it."""
    return re.sub(r"://(?:([^/]*)@)?([^?]*)\?(.*)", lambda m: f"://{m[1] or ''};{quote(m[3], '')};@{m[2]}", url)


def _with_query(location: str) -> str:
    """The inverse of `with_query_hidden`."""
    pattern = r"://([^/]*);([^/;]*);@(.*)"
    return re.sub(pattern, lambda m: f"://{m[1]}{'@' if m[1] else ''}{m[3]}?{unquote(m[2])}", location)


class Web(Remote):
    def _file_system(self, location: str, **options: Any) -> Any:
        import aiohttp

        user_config = fsspec.config.apply_config(fsspec.get_filesystem_class("http"), {}).get("client_kwargs", {})
        client = {
            # aiohttp would end any download after five minutes.
            "timeout": aiohttp.ClientTimeout(total=None, sock_connect=_SILENCE, sock_read=_SILENCE),
            "trust_env": True,  # for HTTP_PROXY and its kin
            "requote_redirect_url": False,
            **user_config,
            # The ranges of a compressed answer are not those of the file.
            "headers": {**user_config.get("headers", {}), "Accept-Encoding": "identity"},
        }
        return super()._file_system(location, encoded=True, client_kwargs=client)

    def _path(self, location: str) -> str:
        """Only what cannot stand in a URL is quoted, since a signature covers the rest as it was typed."""
        scheme, _, host, *path = _with_query(location).split("/", 3)
        if not host.isascii():
            user, at_sign, name = host.rpartition("@")
            host = quote(user, string.punctuation) + at_sign + name.encode("idna").decode()
        quoted = quote("".join(path), string.punctuation)
        return f"{scheme}//{host}/" + re.sub("%(?![0-9A-Fa-f]{2})", "%25", quoted)

    def stamp(self, location: str) -> tuple[int, str]:
        info = self._info(location)
        version, kept = version_in(info), downloads.kept.get(location)
        if kept and (kept.version != version or info["size"] not in (None, kept.size)):
            downloads.kept.pop(location, None)
            kept = None
        if info["size"] is None and not kept:  # as from a server that makes the file while it sends it
            kept = downloads.kept[location] = self._get(location, version, {})
        return kept.size if kept else info["size"], version

    def read(self, location: str, start: int = 0, stop: int | None = None) -> bytes:
        if not start and stop is None and location not in downloads.kept:
            return super().read(location)
        with self.open(location) as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(start)
            return file.read(-1 if stop is None else max(min(stop, size) - start, 0))

    def open(self, location: str) -> BinaryIO:
        size, version = self.stamp(location)

        def fetch(start: int, stop: int) -> bytes:
            if kept := downloads.kept.get(location):
                return kept.read(start, stop)
            answer = self._get(location, version, {"Range": f"bytes={start}-{stop - 1}"})
            if answer.size < size:
                return answer.read(0, answer.size)
            downloads.kept[location] = answer
            return answer.read(start, stop)

        return io.BufferedReader(Stream(size, fetch))

    def _get(self, location: str, version: str, headers: dict[str, str]) -> Download:
        """To the temporary disk, since the answer may be the whole file."""

        def request(fs: Any, url: str) -> Download:
            answer = Download(version)
            fs.get_file(url, answer.file, headers=fs.kwargs.get("headers", {}) | headers)
            answer.finish()
            return answer

        return self._request(location, request)
