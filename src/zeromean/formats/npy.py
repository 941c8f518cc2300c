"""NumPy's readers of the npy format, made safe for threads.

NumPy parses a header with `ast`. Before Python 3.11.8, two threads that do so at once can crash (CPython issue 106905).
"""

import os
import sys
import threading
from typing import BinaryIO, TypeAlias

import numpy as np

from zeromean.core.batch import Array

#: The shape, whether the order is Fortran's, and the type.
Header: TypeAlias = tuple[tuple[int, ...], bool, np.dtype[np.generic]]

_PARSING = threading.Lock()
if sys.platform != "win32":  # a forked worker must not inherit a lock that is held
    os.register_at_fork(before=_PARSING.acquire, after_in_parent=_PARSING.release, after_in_child=_PARSING.release)


def read_header(file: BinaryIO) -> Header:
    """Leaves the file at the first value."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    with _PARSING:
        return read(file)


def read_array(file: BinaryIO) -> Array:
    with _PARSING:
        return np.lib.format.read_array(file, allow_pickle=False)
