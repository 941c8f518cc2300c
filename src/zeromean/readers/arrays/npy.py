"""The arrays of npy, npz and IDX files. Compressed ones are first copied to the scratch folder."""

import math
import struct
from dataclasses import dataclass
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError
from zeromean.formats.npy import Header, read_header
from zeromean.readers.archives.indexing import Archive, index
from zeromean.readers.archives.members import STORED
from zeromean.readers.arrays.stored import StoredArray, array_name
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import reporting_damage, seekable
from zeromean.system import storage

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True)
class PlainArray(StoredArray):
    """An array whose values are stored uncompressed, from `offset` on."""

    offset: int
    fortran: bool

    def rows(self, start: int, stop: int) -> Array:
        if self.fortran:  # the values of one row lie scattered over the whole file
            whole = storage.at(self.location).mapped(self.location)
            return np.ndarray(self.shape, self.dtype, whole, self.offset, order="F")[start:stop].copy()
        data = storage.read(self.location, self.offset + start * self.row_bytes, self.offset + stop * self.row_bytes)
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])


def lone_array(file_name: str, location: str) -> StoredArray:
    """The one array of an npy or IDX file."""
    size, _ = storage.at(location).stamp(location)
    return _from_header(file_name, "", location, 0, size)


def npz_arrays(file_name: str, location: str, scratch: str) -> list[StoredArray]:
    root, base = location.rsplit("/", 1)
    members = index(Archive(root, base, ""))
    arrays = []
    for key, member in members.items():
        if member.method != STORED:
            stored_in, start = seekable(Tree(location, members), key, scratch), 0
        else:
            place = array_name(file_name, key.removesuffix(".npy"))
            with reporting_damage(place), storage.at(location).open(location) as archive:
                # Rows are later read in place, with no checksum, so read the whole member once to check its CRC.
                for _ in member.blocks(archive):
                    pass
                stored_in, start = location, member.start(archive)
        arrays.append(_from_header(file_name, key.removesuffix(".npy"), stored_in, start, member.size))
    return arrays


def _from_header(file_name: str, key: str, location: str, start: int, size: int) -> StoredArray:
    name = array_name(file_name, key)
    with storage.at(location).open(location) as file:
        file.seek(start)
        try:
            shape, fortran, dtype = _npy_or_idx(file, start)
        except (ValueError, KeyError, SyntaxError, TokenError, struct.error) as error:
            raise ZeromeanError(f"is not an npy or IDX array ({error}).", "Save it again.", place=name) from None
        offset = file.tell()
    if dtype.hasobject:
        raise ZeromeanError("holds pickled objects, which are never loaded.", "Save it as numbers or text.", place=name)
    if min(shape, default=0) < 0 or offset - start + math.prod(shape) * dtype.itemsize > size:
        fact = f"claims the shape {shape}, but has only {size:,} bytes."
        raise ZeromeanError(fact, "Save or download it again.", place=name)
    return PlainArray(file_name, key, location, shape, dtype, offset, fortran and len(shape) > 1)


def _npy_or_idx(file: BinaryIO, start: int) -> Header:
    """IDX starts with two zero bytes."""
    zero, code, dimensions = struct.unpack(">HBB", file.read(4))
    if zero == 0:
        return struct.unpack(f">{dimensions}I", file.read(4 * dimensions)), False, np.dtype(_IDX_TYPES[code])
    file.seek(start)
    return read_header(file)
