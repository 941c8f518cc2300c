"""Stops a worker thread, which cannot be killed as a process can, at its next read or write."""

import threading
from concurrent.futures import CancelledError

_thread = threading.local()


def obey(stop: threading.Event) -> None:
    _thread.stop = stop


def checkpoint() -> None:
    if (stop := getattr(_thread, "stop", None)) is not None and stop.is_set():
        raise CancelledError
