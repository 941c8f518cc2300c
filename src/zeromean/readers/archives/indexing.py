"""The members of a zip or tar. Nothing is extracted under its own name."""

from collections.abc import Iterator
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.readers.archives import tars, zips
from zeromean.readers.archives.members import Member
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import COMPRESSED, decompressed, reporting_damage
from zeromean.system import storage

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
    """A zip or tar file, `name`, in the folder `root`."""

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
    """The archive's files by name."""
    members: dict[str, Member] = {}
    for path, member in _entries(archive):
        name = path.removeprefix("./")
        if "./" in name or "//" in name or "\\" in name or "\0" in name or name.startswith("/"):
            name = _normalized(name, archive)
        if name in members:
            raise ZeromeanError(f"two members are named {name!r}.", "Pack it again with one.", place=str(archive))
        members[name] = member
    return members


def _entries(archive: Archive) -> Iterator[tuple[str, Member]]:
    tree, suffix = Tree(archive.root), _format_of(archive)
    with reporting_damage(str(archive), ValueError), tree.open(archive.name) as file:
        if suffix in (".zip", ".npz"):
            yield from zips.members(file, archive.location)
        elif suffix in COMPRESSED:
            with storage.create(archive.spool) as spool:
                stream = tars.ForwardReader(decompressed(file, suffix), tree.size(archive.name), spool.write)
                yield from tars.members(stream, archive.spool)
        else:
            yield from tars.members(tars.ForwardReader(file, tree.size(archive.name)), archive.location)


def _format_of(archive: Archive) -> str:
    """The format, as a suffix. The first bytes count before the name, which a browser keeps as it decompresses."""
    with Tree(archive.root).open(archive.name) as file:
        start = file.read(262)
    if start.endswith(b"ustar"):
        return ".tar"
    by_name = "." + archive.name.lower().rpartition(".")[2]
    by_content = (suffix for signature, suffix in _SIGNATURES.items() if start.startswith(signature))
    suffix = next(by_content, by_name)
    if suffix in (".7z", ".rar"):
        fact = f"is a {suffix} archive, and only zip and tar are read."
        raise ZeromeanError(fact, "Unpack it first.", place=str(archive))
    return suffix


def _normalized(path: str, archive: Archive) -> str:
    path = path.partition("\0")[0]  # as unzip and tar read it
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ZeromeanError(f"the member {path!r} points outside the archive.", "Pack it again.", place=str(archive))
    return "/".join(parts)
