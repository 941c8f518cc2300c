"""The members of a zip or tar. Nothing is extracted under its own name."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.sources.trees import MEMBER_LIMIT, Member, Tree, unpacked
from zeromean.system import storage


class Archive(NamedTuple):
    root: str
    name: str
    #: Where the members of a compressed tar go, one after another, since it can only be read in order.
    spool: str

    def __str__(self) -> str:
        return storage.shown(f"{self.root}/{self.name}")


def index(archive: Archive) -> dict[str, Member]:
    name, location = archive.name.lower(), f"{archive.root}/{archive.name}"
    members: dict[str, Member] = {}
    try:
        with unpacked(Tree(archive.root), archive.name) as file:
            if name.endswith((".zip", ".npz")):
                found = _zip(file, location)
            else:
                found = _tar(file, location) if name.endswith(".tar") else _spooled_tar(file, archive.spool)
            for path, member in found:
                parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
                if ".." in parts:
                    raise ZeromeanError(f"{archive}: the member {path!r} points outside the archive. Pack it again.")
                if members.setdefault("/".join(parts), member) is not member:
                    raise ZeromeanError(f"{archive}: two members are named {path!r}. Pack it again with one.")
    except (zipfile.BadZipFile, tarfile.TarError, NotImplementedError) as error:
        raise ZeromeanError(f"{archive}: is damaged or cut short ({error}). Make or download it again.") from None
    return members


def _zip(file: BinaryIO, location: str) -> Iterator[tuple[str, Member]]:
    try:
        infos = zipfile.ZipFile(file, metadata_encoding="utf-8").infolist()  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        infos = zipfile.ZipFile(file).infolist()
    for info in infos:
        if not info.is_dir():
            method = -1 if info.flag_bits & 1 else info.compress_type
            yield (
                info.filename,
                Member(location, info.header_offset, info.compress_size, info.file_size, method, info.CRC),
            )


def _files(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while info := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        if info.issparse():
            raise tarfile.TarError(f"{info.name!r} is a sparse file")
        if not info.isdir():
            yield info


def _with_links(entries: Iterable[tuple[tarfile.TarInfo, Member]]) -> Iterator[tuple[str, Member]]:
    """A hard link shares the content of an earlier member. Any other link reads as an empty file."""
    seen: dict[str, Member] = {}
    for info, member in entries:
        seen[info.name] = Member(*seen.get(info.linkname, member)) if info.islnk() else member
        yield info.name, seen[info.name]


def _tar(file: BinaryIO, location: str) -> Iterator[tuple[str, Member]]:
    with tarfile.open(fileobj=file, mode="r:") as tar:
        yield from _with_links((info, Member(location, info.offset_data, info.size, info.size)) for info in _files(tar))
        file.seek(tar.offset)
        if file.read(512) != bytes(512):  # tarfile takes a missing or damaged header for the end
            raise tarfile.TarError("its end marker is missing")


def _spooled_tar(stream: BinaryIO, spool: str) -> Iterator[tuple[str, Member]]:
    def copied(tar: tarfile.TarFile, copy: storage.Writer) -> Iterator[tuple[tarfile.TarInfo, Member]]:
        for info in _files(tar):
            if info.size > MEMBER_LIMIT:
                raise tarfile.TarError(f"{info.name!r} claims {info.size:,} bytes")
            yield info, Member(spool, copy.size, info.size, info.size)
            if info.isfile() and (content := tar.extractfile(info)):
                shutil.copyfileobj(content, copy, 1 << 20)

    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 15) as tar, storage.create(spool) as copy:
        yield from _with_links(copied(tar, copy))
        while stream.read(1 << 20):  # the checksum comes last
            pass
