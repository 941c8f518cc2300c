"""Keeps the workers of one machine from holding more large images at once than its memory does."""

import getpass
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from zeromean.system import cancel, limits

LARGE = 64 << 20

_thread = threading.local()


@contextmanager
def within(limit: int | None, folder: str) -> Iterator[None]:
    """Makes this thread also keep to its process's limit, such as a Dask worker's. The locks go into `folder`."""
    _thread.budgets = {folder: limit} if limit else {}
    try:
        yield
    finally:
        del _thread.budgets


class Reservation:
    """A slot in the third of the memory that is set aside for one purpose.

    The slots are file locks, so they hold across processes and end with them. Reservations for two purposes must
    always be taken in the same order, or they could deadlock.
    """

    def __init__(self, purpose: str) -> None:
        self._purpose, self.is_held = purpose, False
        self._slots = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def wait_for(self, size: int) -> None:
        """Waits for a slot of `size` bytes, unless that is small or one is held. At least one slot exists."""
        if size <= LARGE or self.is_held:
            return
        budgets = getattr(_thread, "budgets", {}) | {tempfile.gettempdir(): limits.memory()}
        for folder, budget in budgets.items():
            self._take_slot(f"{folder}/zeromean-{_user()}-{self._purpose}", max(budget // 3 // size, 1))
        self.is_held = True

    def _take_slot(self, stem: str, slots: int) -> None:
        from filelock import FileLock, Timeout

        while True:
            for slot in range(slots):
                with suppress(Timeout):
                    self._slots.enter_context(FileLock(f"{stem}-{slot}.lock", blocking=False, thread_local=False))
                    return
            cancel.checkpoint()
            time.sleep(0.05)

    def release(self) -> None:
        self._slots.close()
        self.is_held = False


def _user() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return "user"
