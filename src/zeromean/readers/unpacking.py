"""A file's content, behind its compression."""

import lzma
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from isal import igzip

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.readers.archives.members import InflateError
from zeromean.readers.trees import Tree
from zeromean.system import storage

COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".xz")


def _decompressed(file: BinaryIO, suffix: str) -> BinaryIO:
    stream: BinaryIO = file
    if suffix == ".gz":
        stream = igzip.open(file)  # type: ignore[no-untyped-call]
    elif suffix == ".xz":
        stream = lzma.open(file)  # type: ignore[assignment]  # noqa: SIM115
    elif suffix in (".zst", ".zstd", ".bz2"):
        import pyarrow as pa

        stream = pa.CompressedInputStream(file, "bz2" if suffix == ".bz2" else "zstd")
    return stream


@contextmanager
def unpacked(tree: Tree, name: str, suffix: str | None = None) -> Iterator[BinaryIO]:
    """A file's content, behind the compression that `suffix`, or else its name, tells of.

    Damage that shows while it is read is reported with the file's name.
    """
    suffix = "." + name.lower().rpartition(".")[2] if suffix is None else suffix
    try:
        with tree.open(name) as file:
            yield _decompressed(file, suffix)
    except (BadInput, EOFError, OSError, InflateError, lzma.LZMAError) as error:
        if isinstance(error, OSError) and (error.errno or suffix not in COMPRESSED):
            raise
        place = storage.shown(f"{tree.root}/{name}")
        raise ZeromeanError(f"{place}: is damaged or cut short ({error}). Make or download it again.") from None


def seekable(tree: Tree, name: str, scratch: str) -> str:
    """Where any part of a file can be read: in the file itself, or in an unpacked copy in `scratch`."""
    if (location := tree.location(name)) is None or name.lower().endswith(COMPRESSED):
        location = f"{scratch}/{digest_of(tree.root, name)}.unpacked"
        with unpacked(tree, name) as stream, storage.create(location) as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
    return location
