"""Lists a tar's members with `tarfile`, and detects the damaged headers that it takes for the archive's end."""

import posixpath
import tarfile
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import BinaryIO

from zeromean.core.errors import BadInput
from zeromean.readers.archives.members import STORED, BrokenLink, Member, SparseMember, is_bomb

_BLOCK = 1 << 20
_MOST_LINKS_IN_A_ROW = 40  # as on Linux


class ForwardReader:
    """The file object that `tarfile` reads. It only moves forward, and remembers the last block.

    Args:
        stream: The tar's bytes, decompressed.
        size: The size of the file as it is stored.
        copy: For a compressed tar, which cannot seek: is called with every block that is read.
    """

    def __init__(self, stream: BinaryIO, size: int, copy: Callable[[bytes], object] | None = None) -> None:
        self._stream, self._copy, self._position = stream, copy, 0
        self.size, self.last_read = size, b""

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _BLOCK:  # only a long name or a pax header is read in one piece
            raise ValueError(f"a header claims {count:,} bytes")
        self.last_read = self._stream.read(count)
        self._position += len(self.last_read)
        if self._copy:
            self._copy(self.last_read)
        return self.last_read

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a header is broken")
        if self._copy is None:
            self._position = self._stream.seek(min(position, self.size))
            return
        while self._position < position and self.read(min(position - self._position, _BLOCK)):
            pass

    def refuse_bomb(self, entry: tarfile.TarInfo) -> None:
        if self._copy and is_bomb(entry.size, self.size):
            fact = f"{entry.name!r} claims to unpack to {entry.size:,} bytes."
            raise BadInput(fact, "If it does, unpack the archive first.")


def members(reader: ForwardReader, location: str) -> Iterator[tuple[str, Member]]:
    """The files, and what links lead to, as they would be once unpacked. Raises ValueError for damage."""
    files: dict[str, Member] = {}
    links: dict[str, str] = {}
    for entry in _entries(reader):
        path = posixpath.normpath(entry.name)
        if entry.issym():
            links[path] = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.linkname))
        elif entry.islnk():
            links[path] = posixpath.normpath(entry.linkname)
        elif entry.isreg() and not entry.name.endswith("/"):
            files[path] = _member(entry, location)
            yield entry.name, files[path]
    if links:
        yield from _linked(links, files, location)


def _entries(reader: ForwardReader) -> Iterator[tarfile.TarInfo]:
    try:
        archive = tarfile.TarFile(fileobj=reader, encoding="utf-8")  # type: ignore[arg-type]
        while entry := archive.next():
            reader.refuse_bomb(entry)
            yield entry
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
    except (tarfile.TarError, RecursionError, IndexError) as error:
        raise ValueError(error) from None
    if len(reader.last_read) < tarfile.BLOCKSIZE:
        raise ValueError("its end marker is missing")
    if any(reader.last_read):
        raise ValueError("a header is broken")
    # A header that was wiped looks like the end marker. Reading on also reaches a compressed tar's checksum.
    while rest := reader.read(_BLOCK):
        if rest.strip(b"\0"):
            raise ValueError("it goes on past its end marker, as do two tars joined with cat")


def _member(entry: tarfile.TarInfo, location: str) -> Member:
    if entry.sparse is None:
        return Member(location, entry.offset_data, entry.size, entry.size, STORED)
    runs: list[tuple[int, int]] = entry.sparse  # type: ignore[assignment]
    parts = tuple((start, length) for start, length in runs if length)
    return SparseMember(location, entry.offset_data, sum(length for _, length in parts), entry.size, STORED, parts)


def _linked(links: dict[str, str], files: dict[str, Member], location: str) -> Iterator[tuple[str, Member]]:
    """The files that the links lead to, under the links' names. A link is never followed out of the archive."""
    paths = sorted(files)
    for link, target in links.items():
        for _ in range(_MOST_LINKS_IN_A_ROW):
            if target not in links:
                break
            target = links[target]
        if target in files:
            yield link, files[target]
            continue
        if target == "." or link.startswith(f"{target}/"):  # a folder above the link: its files are there already
            continue
        in_folder = paths[bisect_left(paths, f"{target}/") : bisect_left(paths, f"{target}0")]  # "0" follows "/"
        for path in in_folder:
            yield link + path.removeprefix(target), files[path]
        if not in_folder:
            yield link, BrokenLink(location, 0, 0, 0, STORED, target)
