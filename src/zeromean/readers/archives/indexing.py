"""The members of a zip or tar. Nothing is extracted under its own name."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.readers.archives import tars, zips
from zeromean.readers.archives.members import Member, is_absurd
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import COMPRESSED, unpacked
from zeromean.system import storage

_BLOCK = 1 << 20
_SIGNATURES = {
    b"PK\3\4": ".zip",
    b"\x1f\x8b": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"\xfd7zXZ": ".xz",
    b"BZh": ".bz2",
    b"7z\xbc\xaf": ".7z",
    b"Rar!": ".rar",
}


class Archive(NamedTuple):
    root: str
    name: str
    #: Where a compressed tar goes as it is decompressed, since it can only be read in order.
    spool: str

    @property
    def location(self) -> str:
        return f"{self.root}/{self.name}"

    def __str__(self) -> str:
        return storage.shown(self.location)


def index(archive: Archive) -> dict[str, Member]:
    members: dict[str, Member] = {}
    packing = _packing(archive)
    try:
        with unpacked(Tree(archive.root), archive.name, packing) as file:
            for path, member in _entries(archive, packing, file):
                name = path.removeprefix("./")
                if "./" in name or "//" in name or "\\" in name or "\0" in name or name.startswith("/"):
                    name = _tidied(name, archive)
                if name in members:
                    raise ZeromeanError(f"{archive}: two members are named {name!r}. Pack it again with one.")
                members[name] = member
    except (ValueError, OverflowError, struct.error) as error:
        raise ZeromeanError(f"{archive}: is damaged or cut short ({error}). Make or download it again.") from None
    return members


def _packing(archive: Archive) -> str:
    """By the content where it tells: a browser may decompress a download and keep its name."""
    with Tree(archive.root).open(archive.name) as file:
        start = file.read(262)
    if start.endswith(b"ustar"):
        return ".tar"
    by_name = "." + archive.name.lower().rpartition(".")[2]
    packing = next((suffix for mark, suffix in _SIGNATURES.items() if start.startswith(mark)), by_name)
    if packing in (".7z", ".rar"):
        raise ZeromeanError(f"{archive}: is a {packing} archive, and only zip and tar are read. Unpack it first.")
    return packing


def _tidied(path: str, archive: Archive) -> str:
    path = path.partition("\0")[0]  # as unzip and tar read it
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ZeromeanError(f"{archive}: the member {path!r} points outside the archive. Pack it again.")
    return "/".join(parts)


def _entries(archive: Archive, packing: str, file: BinaryIO) -> Iterator[tuple[str, Member]]:
    if packing in (".zip", ".npz"):
        yield from zips.members(file, archive.location)
        return
    if packing in COMPRESSED:
        yield from _spooled(archive, file)
    else:
        end = file.seek(0, os.SEEK_END)
        file.seek(0)
        yield from tars.members(file.read, lambda _, size: file.seek(min(size, end), os.SEEK_CUR), archive.location)
    tars.check_end(file.read)  # which also reaches a compressed one's checksum


def _spooled(archive: Archive, stream: BinaryIO) -> Iterator[tuple[str, Member]]:
    packed_size = storage.at(archive.root).stamp(archive.location)[0]
    with storage.create(archive.spool) as copy:

        def read(size: int) -> bytes:
            copy.write(data := stream.read(size))
            return data

        def skip(name: bytes, size: int) -> None:
            if is_absurd(size, packed_size):
                fact = f"{name.decode(errors='replace')!r} claims to unpack to {size:,} bytes"
                raise ZeromeanError(f"{archive}: {fact}. If it does, unpack the archive first.")
            while size and (data := read(min(size, _BLOCK))):
                size -= len(data)

        yield from tars.members(read, skip, archive.spool)
