"""Stops a worker thread, which cannot be killed as a process can, at its next read or write."""

import threading
from concurrent.futures import CancelledError

_thread = threading.local()


def obey(stop: threading.Event) -> None:
    """From now on, `checkpoint` raises in this thread once `stop` is set."""
    _thread.stop = stop


def checkpoint() -> None:
    stop = getattr(_thread, "stop", None)
    if stop is not None and stop.is_set():
        raise CancelledError
