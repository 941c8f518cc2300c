"""Paths that lead into a file of several arrays, such as `data.h5/images`."""

import os
import re

from zeromean.readers.names import Names
from zeromean.system import storage

HDF5 = ("h5", "hdf5", "hdf")
_INTO_FILE = re.compile(rf"\.({'|'.join(HDF5)}|npz|zarr)/", re.I)
_IN_ZARR = re.compile(r"(?<=\.zarr)/.*", re.I | re.S)


def file_and_key(path: str, base: str) -> tuple[str, str]:
    """The path or glob of the files, and the array or group in them.

    >>> file_and_key("scans/*.h5/train/images", ".")
    ('scans/*.h5', 'train/images')
    """
    slashed = path.replace(os.sep, "/")
    for match in _INTO_FILE.finditer(slashed):
        file, key = slashed[: match.end() - 1], slashed[match.end() :]
        location = storage.resolve(base, file)
        if is_zarr(file) or storage.at(location).kind(location) != "folder":
            return file, key.strip("/")
    return path, ""


def is_zarr(name: str) -> bool:
    return name.lower().endswith(".zarr")


def zarr_as_files(names: Names) -> Names:
    """A Zarr store is a folder, but stands in a listing as one file."""
    if b".zarr/" not in bytes(names).lower():
        return names
    return Names.of(dict.fromkeys(_IN_ZARR.sub("", name) for name in names))
