"""One build at a time in an object store, which has no locks that end with their process.

A run writes a claim of its own and then lists the claims. Of two runs, at least one sees the other and steps back.
The holder keeps rewriting a heartbeat file. A claim whose heartbeat has stopped is removed, and since a claim is
written only once, its holder can always tell. No clocks are compared.
"""

import os
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

import psutil

from zeromean.core.hashing import digest_of
from zeromean.publish.locking import announce_wait
from zeromean.system import cancel, storage
from zeromean.system.retrying import StoreError

#: In seconds: between heartbeats, and the silence after which a claim lapses, or sooner if its process is gone.
HEARTBEAT, LAPSE, LAPSE_OF_DEAD = 2.0, 60.0, 5.0
_CLAIM, _HEARTBEAT = ".claim", ".pulse"


@contextmanager
def leased(folder: str, location: str) -> Iterator[str]:
    """Waits for the lease on `location`, kept in `folder`. Yields a file that exists for as long as it holds."""
    store, stop = storage.at(folder), threading.Event()
    holder = f"{_host()}-{os.getpid()}-{os.urandom(6).hex()}"
    claim, heartbeat = f"{folder}/{holder}{_CLAIM}", f"{folder}/{holder}{_HEARTBEAT}"
    beating = threading.Thread(target=_keep_beating, args=(heartbeat, stop), daemon=True)
    store.kind(folder)  # some stores would make a missing bucket at the first write
    backoff = HEARTBEAT / 8
    try:
        while True:
            storage.write(claim, b"")
            others = {name.rpartition(".")[0] for name in store.walk(folder) if name.endswith(_CLAIM)} - {holder}
            if not others:
                break
            store.remove([claim])
            for other in others:
                _wait_for(folder, other, location)
            # Of many that stepped back, one must return alone, however slow the store is.
            backoff = min(2 * backoff, 8 * HEARTBEAT)
            time.sleep(random.uniform(0, backoff))
        beating.start()
        yield claim
    finally:
        stop.set()
        if beating.is_alive():
            beating.join()
        with suppress(StoreError):  # then it lapses
            store.remove([heartbeat, claim])


def _host() -> str:
    return digest_of(socket.gethostname())[:8]


def _keep_beating(heartbeat: str, stop: threading.Event) -> None:
    cancel.obey(stop)
    for number in count():
        with suppress(Exception):  # the build itself reports an outage
            storage.write(heartbeat, str(number).encode())
        if stop.wait(HEARTBEAT):
            return


def _wait_for(folder: str, other: str, location: str) -> None:
    """Returns once the other claim is gone, and removes it if its heartbeat stops."""
    store, claim, heartbeat = storage.at(folder), f"{folder}/{other}{_CLAIM}", f"{folder}/{other}{_HEARTBEAT}"

    def read_heartbeat() -> bytes | None:
        with suppress(FileNotFoundError):
            return storage.read(heartbeat)
        return None

    last_heartbeat, silent_polls, is_announced = read_heartbeat(), 0, False
    # Polls are counted, so that an outage does not pass for the holder's silence.
    while silent_polls * HEARTBEAT / 4 < (LAPSE_OF_DEAD if _is_dead(other) else LAPSE):
        time.sleep(HEARTBEAT / 4)
        if not store.kind(claim):
            return
        silent_polls += 1
        new_heartbeat = read_heartbeat()
        if new_heartbeat not in (last_heartbeat, None):
            last_heartbeat, silent_polls = new_heartbeat, 0
            if not is_announced:
                announce_wait(location)
                is_announced = True
    store.remove([heartbeat, claim])


def _is_dead(holder: str) -> bool:
    host, _, rest = holder.partition("-")
    process = rest.partition("-")[0]
    return host == _host() and process.isdecimal() and not psutil.pid_exists(int(process))
