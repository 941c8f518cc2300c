"""An array in a file of any format, known by its header and read a range of rows at a time."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError


@dataclass(frozen=True)
class StoredArray(ABC):
    """Describes an array. It keeps no file open, so it can be sent to a worker."""

    file: str
    #: Its name in a file that holds several.
    key: str
    location: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @property
    def name(self) -> str:
        return array_name(self.file, self.key)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @abstractmethod
    def rows(self, start: int, stop: int) -> Array:
        """Reads a range along the first axis."""

    def check_numbers(self) -> None:
        if self.dtype.kind not in "buif" or self.dtype.itemsize > 8:
            raise ZeromeanError(f"holds {self.dtype}.", "Save it as real numbers of up to 64 bits.", place=self.name)


def array_name(file: str, key: str) -> str:
    """An array's name in ids and messages. Bytes of a file's name that are not UTF-8 are escaped."""
    return (f"{file}:{key}" if key else file).encode(errors="backslashreplace").decode()


def is_within(key: str, group: str) -> bool:
    """Whether the key is `group` itself or lies below it. Every key lies below the empty one."""
    return not group or f"{key}/".startswith(f"{group}/")
