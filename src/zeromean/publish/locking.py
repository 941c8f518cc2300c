"""One build at a time in a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zeromean.core.errors import ZeromeanError
from zeromean.system import storage


@contextmanager
def locked(file: str, what: str) -> Iterator[None]:
    """The system holds the lock, so it ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    try:
        # The workers of a killed build hold its lock for a moment longer.
        lock = FileLock(file, timeout=1).acquire()
    except Timeout:
        raise ZeromeanError(f"{storage.shown(what)}: another build is using it. Wait for that one to end.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(file)  # filelock notices that a file it waited for is gone
