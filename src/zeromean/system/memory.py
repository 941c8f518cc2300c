"""Keeps the workers of one machine from holding more large images at once than its memory does."""

import getpass
import itertools
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from zeromean.system import platform

LARGE = 64 << 20


class Reservation:
    """A place in the third of the memory that is set aside for one purpose.

    The places are file locks, so they hold across processes and end with them. Whoever needs two rooms
    must take them in one order.
    """

    def __init__(self, purpose: str) -> None:
        self._purpose, self.is_held = purpose, False
        self._lock: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def wait_for(self, size: int) -> None:
        """Takes a place for so many bytes, unless they are few or a place is held. There is always one place."""
        if size <= LARGE or self.is_held:
            return
        from filelock import FileLock, Timeout

        places = max(platform.memory() // 3 // size, 1)
        for place in itertools.cycle(range(places)):
            path = Path(tempfile.gettempdir(), f"zeromean-{_user()}-{self._purpose}-{place}.lock")
            self._lock = FileLock(path, blocking=False, thread_local=False)
            with suppress(Timeout):
                self._lock.acquire()
                self.is_held = True
                return
            if place == places - 1:
                time.sleep(0.05)

    def release(self) -> None:
        if self.is_held:
            self._lock.release()
            self.is_held = False


def _user() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return "user"
