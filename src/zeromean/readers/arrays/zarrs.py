"""The arrays of a Zarr store, of version 2 or 3."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, extra
from zeromean.readers.arrays.stored import StoredArray


@dataclass(frozen=True)
class ZarrArray(StoredArray):
    def rows(self, start: int, stop: int) -> Array:
        with _opened(self.location, self.key, self.name) as array:
            values = np.asarray(array[start:stop])
        return np.array(values.tolist(), str) if values.dtype.kind == "T" else values


@contextmanager
def _opened(location: str, key: str, shown: str) -> Iterator[Any]:
    zarr = extra("zarr", "zarr", "reading Zarr")
    try:
        yield zarr.open(location, mode="r", path=key or None)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, EOFError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ZeromeanError(f"cannot be read as Zarr ({error}).", "Save or download it again.", place=shown) from None


def zarr_arrays(file_name: str, location: str) -> list[StoredArray]:
    with _opened(location, "", file_name) as root:
        nodes = dict(root.members(max_depth=None)) if hasattr(root, "members") else {"": root}
        arrays = {key: node for key, node in sorted(nodes.items()) if hasattr(node, "shape")}
        return [ZarrArray(file_name, key, location, array.shape, _dtype(array)) for key, array in arrays.items()]


def _dtype(array: Any) -> np.dtype[np.generic]:
    dtype: np.dtype[np.generic] = np.dtype(str) if array.dtype.kind == "T" else array.dtype
    return dtype
