"""Where the arrays of npy, npz and IDX files lie. Compressed ones are first copied to the scratch folder."""

import math
import struct
from tokenize import TokenError
from typing import BinaryIO, NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Context
from zeromean.readers.archives.indexing import Archive, index
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import reporting_damage, seekable
from zeromean.system import storage

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class Stored(NamedTuple):
    """An array that lies uncompressed at `offset`."""

    file: str
    #: Its key in an npz.
    key: str
    location: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    fortran: bool

    @property
    def name(self) -> str:
        return f"{self.file}:{self.key}" if self.key else self.file

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    def rows(self, start: int, stop: int) -> Array:
        if self.fortran:  # the values of one row lie scattered over the whole file
            whole = storage.at(self.location).mapped(self.location)
            return np.ndarray(self.shape, self.dtype, whole, self.offset, order="F")[start:stop].copy()
        data = storage.read(self.location, self.offset + start * self.row_bytes, self.offset + stop * self.row_bytes)
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])


class _File(NamedTuple):
    tree: Tree
    name: str
    scratch: str

    def __str__(self) -> str:
        return storage.shown(f"{self.tree.root}/{self.name}")


def arrays_in(listing: Listing, context: Context) -> list[Stored]:
    files = [_File(listing.tree.only([name]), name, context.scratch) for name in listing.names]
    return [array for found in context.engine.map("list", _locate, files) for array in found]


def _locate(file: _File) -> list[Stored]:
    name, location = file.name, seekable(*file)
    if suffix_of(name) != "npz":
        return [_header(name, "", location, 0, storage.at(location).stamp(location)[0])]
    root, base = location.rsplit("/", 1)
    members = index(Archive(root, base, ""))
    arrays = []
    for key, member in members.items():
        if member.method:
            where, start = seekable(Tree(location, members), key, file.scratch), 0
        else:
            place = f"{name}:{key.removesuffix('.npy')}"
            with reporting_damage(place), storage.at(location).open(location) as archive:
                for _ in member.blocks(archive):  # its rows are read in place later, and only the whole has a CRC
                    pass
                where, start = location, member.start(archive)
        arrays.append(_header(name, key.removesuffix(".npy"), where, start, member.size))
    return arrays


def _header(file_name: str, key: str, location: str, start: int, size: int) -> Stored:
    name = f"{file_name}:{key}" if key else file_name
    with storage.at(location).open(location) as file:
        file.seek(start)
        try:
            shape, fortran, dtype = _npy_or_idx(file, start)
        except (ValueError, KeyError, SyntaxError, TokenError, struct.error) as error:
            raise ZeromeanError(f"{name}: is not an npy or IDX array ({error}). Save it again.") from None
        offset = file.tell()
    if dtype.hasobject:
        raise ZeromeanError(f"{name}: holds pickled objects, which are never loaded. Save it as numbers or text.")
    if min(shape, default=0) < 0 or offset - start + math.prod(shape) * dtype.itemsize > size:
        raise ZeromeanError(
            f"{name}: claims the shape {shape}, but has only {size:,} bytes. Save or download it again."
        )
    return Stored(file_name, key, location, offset, shape, dtype.str, fortran and len(shape) > 1)


def _npy_or_idx(file: BinaryIO, start: int) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    zero, code, dimensions = struct.unpack(">HBB", file.read(4))
    if zero == 0:
        return struct.unpack(f">{dimensions}I", file.read(4 * dimensions)), False, np.dtype(_IDX_TYPES[code])
    file.seek(start)
    old = np.lib.format.read_magic(file) == (1, 0)
    return np.lib.format.read_array_header_1_0(file) if old else np.lib.format.read_array_header_2_0(file)
