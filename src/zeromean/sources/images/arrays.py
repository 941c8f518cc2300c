"""Images in npy, npz and IDX files, read a range of rows at a time."""

import math
import re
import shutil
import struct
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.hashing import digest_of
from zeromean.core.source import Context
from zeromean.routing.load import Load
from zeromean.sources.archives import Archive, index
from zeromean.sources.images.samples import Run, numbered
from zeromean.sources.layout import arrange, splits_of_files
from zeromean.sources.listing import Listing, list_path, suffix_of
from zeromean.sources.trees import COMPRESSED, Tree, unpacked
from zeromean.system import storage

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_LABEL_WORDS = ("label", "target", "class")


class Stored(NamedTuple):
    """An array that lies uncompressed at `offset`."""

    name: str
    location: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    fortran: bool

    def rows(self, start: int, stop: int) -> Array:
        if self.fortran:  # the values of one row lie scattered over the whole file
            whole = storage.at(self.location).mapped(self.location)
            return np.ndarray(self.shape, self.dtype, whole, self.offset, order="F")[start:stop].copy()
        size = math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize
        data = storage.read(self.location, self.offset + start * size, self.offset + stop * size)
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape[1:])


class _Rows(NamedTuple):
    array: Stored
    channels_first: bool
    start: int
    stop: int

    def contents(self) -> Iterator[Array]:
        rows = self.array.rows(self.start, self.stop)
        rows = rows.astype(rows.dtype.newbyteorder("="), copy=False)
        return iter(np.moveaxis(rows, 1, 3) if self.channels_first else rows)


class _File(NamedTuple):
    tree: Tree
    name: str
    scratch: str

    def __str__(self) -> str:
        return storage.shown(f"{self.tree.root}/{self.name}")


def list_arrays(load: Load, listings: list[Listing], context: Context) -> list[Run]:
    runs = []
    for listing in listings:
        arrays = _arrays(listing, context)
        images = [array for array in arrays if len(array.shape) in (3, 4)]
        if not images:
            shapes = ", ".join(f"{array.name} is {array.shape}" for array in arrays[:5])
            raise ZeromeanError(
                f"{listing.shown}: {shapes}. Images are (count, height, width), with or without channels.\n"
                "  Reshape the array, or save a table as Parquet or CSV."
            )
        folders = {name: group.split for group in arrange([listing], context.one_split) for name in group.names}
        by_name = not (listing.split or context.one_split) and set(folders.values()) == {"train"}
        splits = splits_of_files([array.name.rpartition(":")[2] for array in images], listing.shown) if by_name else {}
        splits = splits or (splits_of_files(folders, listing.shown) if by_name and len(images) > 1 else {})
        if len({array.name.partition(":")[0] for array in images}) < len(images) and not splits:
            raise ZeromeanError(f"{listing.shown}: {listed(a.name for a in images)} could all be the images. Keep one.")
        for array in images:
            file, _, key = array.name.partition(":")
            split = splits.get(key) or splits.get(file) or folders[file]
            reader = partial(_Rows, array, _channels_first(array, load))
            size = math.prod(array.shape[1:]) * np.dtype(array.dtype).itemsize
            labels = _labels(array, split, arrays, load, context)
            runs.append(Run(split, listing.folder, numbered(array.name, 0, array.shape[0]), labels, reader, size))
    return runs


def _arrays(listing: Listing, context: Context) -> list[Stored]:
    files = [_File(listing.tree.only([name]), name, context.scratch) for name in listing.names]
    return [array for found in context.engine.map("list", _locate, files) for array in found]


def _channels_first(array: Stored, load: Load) -> bool:
    if array.shape[1] * array.shape[2] > load.max_pixels:
        raise ZeromeanError(f"{array.name}: its images are {array.shape[1:]}. If that is so, raise `max-pixels`.")
    if np.dtype(array.dtype).kind not in "buif":
        raise ZeromeanError(f"{array.name}: holds {np.dtype(array.dtype)}, not pixels. Save it as numbers.")
    if len(array.shape) == 3 or load.layout:
        return len(array.shape) == 4 and load.layout in ("chw", "nchw")
    first, last = array.shape[1] <= 4, array.shape[3] <= 4
    if first == last:
        raise ZeromeanError(
            f"{array.name}: in the shape {array.shape} the channels could be first or last. "
            "Set `layout: chw` or `layout: hwc` in load."
        )
    return first


def _labels(images: Stored, split: str, arrays: list[Stored], load: Load, context: Context) -> list[object]:
    count = images.shape[0]
    named = load.labels.get(split) if isinstance(load.labels, dict) else load.labels
    keys = {
        array.name.partition(":")[2]: array
        for array in arrays
        if array.name.partition(":")[0] == images.name.partition(":")[0]
    }
    if named in keys:
        found = [keys[named]]
    elif named and (suffix_of(named) or not any(keys)):
        found = _arrays(list_path(named, split, context, (), "array"), context)
    elif named:
        raise ZeromeanError(f"load: `labels` names {named!r}, which is no array there. {suggestion(named, keys)}")
    else:
        found = [array for array in (keys.values() if any(keys) else arrays) if _is_label_of(array, images)]
    if not found:
        return [None] * count
    if len(found) > 1:
        raise ZeromeanError(
            f"{images.name}: {listed(a.name for a in found)} could be its labels. Name one in `labels`."
        )
    [array] = found
    if array.shape not in ((count,), (count, 1)):
        raise ZeromeanError(f"{array.name}: is {array.shape}, but there are {count:,} images. Give one label each.")
    values = array.rows(0, count).ravel()
    if values.dtype.kind in "SU":
        return list(values.astype(str).tolist())
    if values.dtype.kind == "f" and not (values % 1 == 0).all():
        raise ZeromeanError(f"{array.name}: holds fractions, but a label is a class's name or number.")
    return list(values.astype(np.int64).tolist())


def _is_label_of(array: Stored, images: Stored) -> bool:
    """Whether the names differ only as x_train and y_train, or train-images and train-labels, do."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", re.sub(r"idx\d", "", name.lower())))

    own = words(array.name) - words(images.name)
    says_label = all(word == "y" or word.startswith(_LABEL_WORDS) for word in own)
    return array.shape in ((images.shape[0],), (images.shape[0], 1)) and bool(own) and says_label


def _locate(file: _File) -> list[Stored]:
    tree, name = file.tree, file.name
    location = tree.location(name)
    if location is None or name.lower().endswith(COMPRESSED):
        location = _spool(tree, name, file.scratch)
    if suffix_of(name) != "npz":
        return [_header(name, location, 0, storage.at(location).stamp(location)[0])]
    root, _, base = location.rpartition("/")
    members = index(Archive(root, base, ""))
    arrays = []
    for key, member in members.items():
        if member.method:
            where, start = _spool(Tree(location, members), key, file.scratch), 0
        else:
            with storage.at(location).open(location) as archive:
                where, start = location, member.start(archive)
        arrays.append(_header(f"{name}:{key.removesuffix('.npy')}", where, start, member.size))
    return arrays


def _spool(tree: Tree, name: str, scratch: str) -> str:
    copy = f"{scratch}/{digest_of(tree.root, name)}.{suffix_of(name)}"
    with unpacked(tree, name) as stream, storage.create(copy) as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    return copy


def _header(name: str, location: str, start: int, size: int) -> Stored:
    with storage.at(location).open(location) as file:
        file.seek(start)
        try:
            shape, fortran, dtype = _npy_or_idx(file, start)
        except (ValueError, KeyError, struct.error) as error:
            raise ZeromeanError(f"{name}: is not an npy or IDX array ({error}). Save it again.") from None
        offset = file.tell()
    if dtype.hasobject:
        raise ZeromeanError(f"{name}: holds pickled objects, which are never loaded. Save it as numbers or text.")
    if offset - start + math.prod(shape) * dtype.itemsize > size:
        raise ZeromeanError(
            f"{name}: claims the shape {shape}, but has only {size:,} bytes. Save or download it again."
        )
    return Stored(name, location, offset, shape, dtype.str, fortran and len(shape) > 1)


def _npy_or_idx(file: BinaryIO, start: int) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    zero, code, dimensions = struct.unpack(">HBB", file.read(4))
    if zero == 0:
        return struct.unpack(f">{dimensions}I", file.read(4 * dimensions)), False, np.dtype(_IDX_TYPES[code])
    file.seek(start)
    old = np.lib.format.read_magic(file) == (1, 0)
    return np.lib.format.read_array_header_1_0(file) if old else np.lib.format.read_array_header_2_0(file)
