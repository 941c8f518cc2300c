"""A file's content, behind its compression."""

import io
import lzma
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from isal import igzip

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.readers.archives.members import InflateError, is_bomb
from zeromean.readers.trees import Tree
from zeromean.system import storage

COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".xz")


def decompressed(file: BinaryIO, suffix: str) -> BinaryIO:
    """`suffix` is one of `COMPRESSED`."""
    stream: BinaryIO
    if suffix == ".gz":
        stream = igzip.open(file)  # type: ignore[no-untyped-call]
    elif suffix == ".xz":
        stream = lzma.open(file)  # type: ignore[assignment]  # noqa: SIM115
    else:
        import pyarrow as pa

        stream = pa.CompressedInputStream(file, "bz2" if suffix == ".bz2" else "zstd")
    return stream


@contextmanager
def reporting_damage(place: str, *also: type[Exception]) -> Iterator[None]:
    """Gives a decompressor's errors, and a bad member's, the name of the file."""
    damage: tuple[type[Exception], ...] = (EOFError, OSError, InflateError, lzma.LZMAError, *also)
    try:
        yield
    except BadInput as error:
        raise ZeromeanError(error.fact, error.remedy, place=place) from None
    except damage as error:
        if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, igzip.BadGzipFile)):
            raise  # the machine's fault, or the network's
        raise ZeromeanError(f"is damaged or cut short ({error}).", "Make or download it again.", place=place) from None


class _Bounded(io.RawIOBase):
    """Stops a decompression bomb. A compressed stream does not state its size, so the bytes are counted."""

    def __init__(self, stream: BinaryIO, packed_size: int) -> None:
        self._stream, self._packed_size, self._size = stream, packed_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._size += count
        if is_bomb(self._size, self._packed_size):
            fact = f"unpacks from {self._packed_size:,} bytes to over {self._size:,}."
            raise BadInput(fact, "If that is right, unpack it first.")
        return count


@contextmanager
def unpacked(tree: Tree, name: str) -> Iterator[BinaryIO]:
    """A file's content, behind the compression that its name tells of. Damage is reported with the file's name."""
    suffix = "." + name.lower().rpartition(".")[2]
    with reporting_damage(storage.shown(f"{tree.root}/{name}")), tree.open(name) as file:
        if suffix in COMPRESSED:
            yield io.BufferedReader(_Bounded(decompressed(file, suffix), tree.size(name)))
        else:
            yield file


def seekable(tree: Tree, name: str, scratch: str) -> str:
    """Where any part of a file can be read: in the file itself, or in an unpacked copy in `scratch`."""
    location = tree.location(name)
    if location is None or name.lower().endswith(COMPRESSED):
        location = f"{scratch}/{digest_of(tree.root, name)}.unpacked"
        with unpacked(tree, name) as stream, storage.create(location) as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
    return location
