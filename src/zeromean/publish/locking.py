"""File locks. The operating system releases them when their process ends, even if it is killed."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import escape, glob

from zeromean.system import storage

#: Seconds until a wait is announced. The workers of a killed build hold its lock for a moment longer.
_SHORT_WAIT = 1.0


def announce_wait(location: str) -> None:
    logging.getLogger("zeromean").warning("%s: waiting for another build that is using it.", storage.shown(location))


@contextmanager
def locked(file: str, location: str) -> Iterator[None]:
    """Waits until no other run holds the lock `file`, which guards `location`."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(file, timeout=_SHORT_WAIT).acquire()
    except Timeout:
        announce_wait(location)
        lock = FileLock(file).acquire()
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(file)  # filelock notices that a file it waited for is gone


@contextmanager
def shared(folder: str) -> Iterator[None]:
    """Counts this run among the users of a folder. Each holds a lock file of its own beside it."""
    with ExitStack() as stack:
        with locked(f"{folder}.lock", folder):
            stack.enter_context(locked(f"{folder}.user-{os.urandom(6).hex()}", folder))
        yield


@contextmanager
def counted_users(folder: str) -> Iterator[int]:
    """Yields how many runs hold the folder `shared`, and lets no other join meanwhile."""
    from filelock import FileLock, Timeout

    with locked(f"{folder}.lock", folder):
        count = 0
        for file in glob(f"{escape(folder)}.user-*"):
            try:
                FileLock(file, blocking=False).acquire().lock.release()
            except Timeout:
                count += 1
            else:
                with suppress(FileNotFoundError):
                    os.unlink(file)  # its run was killed
        yield count
