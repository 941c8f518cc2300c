"""The arrays that some files hold, whatever their format."""

from collections.abc import Sequence
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Context
from zeromean.readers.arrays import hdf5, npy, zarrs
from zeromean.readers.arrays.paths import HDF5, is_zarr
from zeromean.readers.arrays.stored import StoredArray
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import seekable
from zeromean.system import storage


class ArrayFile(NamedTuple):
    """A file, or a Zarr store, that holds one array or several."""

    tree: Tree
    name: str
    #: The array or group that the path names, if any.
    key: str
    scratch: str

    def __str__(self) -> str:
        return storage.shown(f"{self.tree.root}/{self.name}")

    def arrays(self) -> list[StoredArray]:
        """All its arrays, even those outside `key`, since labels may be among them."""
        if is_zarr(self.name):
            if (folder := self.tree.location(self.name)) is None:
                raise ZeromeanError("is a Zarr store in an archive.", "Unpack it.", place=self.name)
            return zarrs.zarr_arrays(self.name, folder)
        location, suffix = seekable(self.tree, self.name, self.scratch), suffix_of(self.name)
        if suffix in HDF5:
            return hdf5.hdf5_arrays(self.name, location, self.key)
        if suffix == "npz":
            return npy.npz_arrays(self.name, location, self.scratch)
        return [npy.lone_array(self.name, location)]


def arrays_in(listing: Listing, context: Context, names: Sequence[str] | None = None) -> list[StoredArray]:
    """The arrays of the named files, or by default of all the listing's files."""
    names = listing.names if names is None else names
    files = [ArrayFile(listing.tree.only([name]), name, listing.key, context.scratch) for name in names]
    return [array for found in context.engine.map("list", ArrayFile.arrays, files) for array in found]


def shapes_of(arrays: Sequence[StoredArray]) -> str:
    """The names and shapes of the first few arrays, for an error message."""
    return ", ".join(f"{array.name} is {array.shape}" for array in arrays[:8]) or "there is no array"
