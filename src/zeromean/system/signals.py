"""Keeps Ctrl-C from being lost, or from reaching a worker that is not yet ready to ignore it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred() -> Iterator[None]:
    """Handles signals after the block. Python drops an error that a handler raises in the hooks around a fork."""
    if threading.current_thread() is not threading.main_thread():  # only that one handles signals
        yield
        return
    arrived: list[int] = []
    handlers = {stop: signal.signal(stop, lambda number, frame: arrived.append(number)) for stop in STOPS}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def blocked() -> Iterator[None]:
    """A program that is started in the block gets no Ctrl-C until it calls `unblock`."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it within the block would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def unblock() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def call_soon(handler: Callable[[int, Any], object]) -> None:
    """Calls a signal's handler once more, when the code that is running now has returned."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, handler)  # there it takes a second Ctrl-C
    else:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
