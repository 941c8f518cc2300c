"""The datasets of an HDF5 file. Links, virtual datasets and external storage may name any file, so none is followed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, extra
from zeromean.readers.archives.members import is_bomb
from zeromean.readers.arrays.stored import StoredArray, array_name, is_within
from zeromean.system import storage


@dataclass(frozen=True)
class Hdf5Array(StoredArray):
    def rows(self, start: int, stop: int) -> Array:
        with _opened(self.location, self.name) as file:
            dataset = file[self.key]
            if self.dtype.kind == "U":
                return np.array(dataset.asstr("utf-8")[start:stop], str)
            return np.asarray(dataset[start:stop])


@contextmanager
def _opened(location: str, shown: str) -> Iterator[Any]:
    h5py = extra("h5py", "hdf5", "reading HDF5")
    with ExitStack() as stack:
        source = stack.enter_context(storage.at(location).open(location)) if storage.is_url(location) else location
        try:
            # Locks fail on network disks and on read-only ones.
            yield stack.enter_context(h5py.File(source, "r", locking="best-effort"))
        except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
            if getattr(error, "errno", None):
                raise
            remedy = "If it is whole, save it with gzip, lzf or no compression. Otherwise download it again."
            raise ZeromeanError(f"cannot be read as HDF5 ({error}).", remedy, place=shown) from None


def hdf5_arrays(file_name: str, location: str, group: str) -> list[StoredArray]:
    """The datasets that are stored in the file itself. One within `group` that is stored elsewhere is an error."""
    h5py = extra("h5py", "hdf5", "reading HDF5")
    arrays: list[StoredArray] = []
    with _opened(location, file_name) as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)  # it goes down through hard links alone
        for key, link in links.items():
            place = array_name(file_name, key)
            if isinstance(link, h5py.SoftLink) and is_within(group, key):
                raise ZeromeanError(f"is a link to {link.path!r}.", "Name that path instead.", place=place)
            dataset = file[key] if isinstance(link, h5py.HardLink) else None
            is_dataset = isinstance(dataset, h5py.Dataset)
            if isinstance(link, h5py.ExternalLink) or (is_dataset and _is_stored_elsewhere(dataset)):
                if is_within(key, group) or is_within(group, key):
                    remedy = "Name the files that hold its values, or another array, as in `data.h5/images`."
                    raise ZeromeanError("leads to other files, which are not followed.", remedy, place=place)
            elif is_dataset:
                dtype = np.dtype(str) if h5py.check_string_dtype(dataset.dtype) else dataset.dtype  # type: ignore[union-attr]
                arrays.append(Hdf5Array(file_name, key, location, dataset.shape or (), dtype))  # type: ignore[union-attr]
                if is_within(key, group):
                    _refuse_bomb(dataset, place)
    return arrays


def _is_stored_elsewhere(dataset: Any) -> bool:
    return bool(dataset.is_virtual or dataset.external)


def _refuse_bomb(dataset: Any, place: str) -> None:
    """Refuses a decompression bomb. A tiny file can claim any shape, since unwritten chunks read as a fill value."""
    stored_bytes = dataset.id.get_storage_size()
    if dataset.shape and is_bomb(dataset.nbytes, stored_bytes):
        fact = f"unpacks from {stored_bytes:,} bytes to {dataset.nbytes:,}."
        raise ZeromeanError(fact, "If that is right, save it without compression.", place=place)
