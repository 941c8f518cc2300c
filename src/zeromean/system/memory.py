"""Keeps the workers of one machine from decoding more large images at once than its memory holds."""

import getpass
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zeromean.system import platform

LARGE = 64 << 20
#: The file's bytes, the pixels and their validity are in memory together.
_COPIES = 3


@contextmanager
def room_for(decoded_bytes: int) -> Iterator[None]:
    """Waits for a free place. The places are file locks, so they hold across processes and end with them."""
    from filelock import FileLock, Timeout

    places = max(platform.memory() // 2 // (_COPIES * decoded_bytes), 1)
    user = "user"
    with suppress(OSError, KeyError):  # a container's user may have no name
        user = getpass.getuser()
    for attempt in itertools.count(1):
        lock = FileLock(Path(tempfile.gettempdir(), f"zeromean-{user}-place-{attempt % places}.lock"), blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
        if attempt % places == 0:
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.release()
