"""One build at a time in an object store, which has no locks that end with their process.

A run writes a claim of its own and then lists the claims. Of two runs, at least one sees the other and steps back.
The holder keeps rewriting a pulse. A claim whose pulse has stopped is removed, and since a claim is written only
once, its holder can always tell. No clocks are compared.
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

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.system import cancel, storage
from zeromean.system.retrying import StoreError

#: Seconds between pulses, and of silence until a claim lapses: in general, and if its process is seen to be gone.
PULSE, LAPSE, LAPSE_OF_DEAD = 2.0, 60.0, 5.0
_CLAIM, _PULSE = ".claim", ".pulse"


@contextmanager
def leased(folder: str, what: str) -> Iterator[str]:
    """Yields the location of a file that exists for as long as the lease holds."""
    store, stop = storage.at(folder), threading.Event()
    own = f"{_host()}-{os.getpid()}-{os.urandom(6).hex()}"
    claim, pulse = f"{folder}/{own}{_CLAIM}", f"{folder}/{own}{_PULSE}"
    beating = threading.Thread(target=_beat, args=(pulse, stop), daemon=True)
    store.kind(folder)  # some stores would make a missing bucket at the first write
    try:
        while True:
            storage.write(claim, b"")
            others = {name.rpartition(".")[0] for name in store.walk(folder) if name.endswith(_CLAIM)} - {own}
            if not others:
                break
            store.remove([claim])
            for other in others:
                _outwait(folder, other, what)
            time.sleep(random.uniform(0, PULSE / 4))  # of two that stepped back, one returns first
        beating.start()
        yield claim
    finally:
        stop.set()
        if beating.is_alive():
            beating.join()
        with suppress(StoreError):  # then it lapses
            store.remove([pulse, claim])


def _host() -> str:
    return digest_of(socket.gethostname())[:8]


def _beat(pulse: str, stop: threading.Event) -> None:
    cancel.obey(stop)
    for number in count():
        with suppress(Exception):  # the build itself reports an outage
            storage.write(pulse, str(number).encode())
        if stop.wait(PULSE):
            return


def _outwait(folder: str, other: str, what: str) -> None:
    """Returns once the other claim is gone, and refuses if its holder is alive."""
    store, claim, pulse = storage.at(folder), f"{folder}/{other}{_CLAIM}", f"{folder}/{other}{_PULSE}"

    def beat() -> bytes | None:
        with suppress(FileNotFoundError):
            return storage.read(pulse)
        return None

    host, process, *_ = *other.split("-"), ""
    is_dead = host == _host() and process.isdecimal() and not psutil.pid_exists(int(process))
    first = beat()
    # Polls are counted, so that an outage does not pass for the holder's silence.
    for _poll in range(round((LAPSE_OF_DEAD if is_dead else LAPSE) / (PULSE / 4))):
        time.sleep(PULSE / 4)
        if not store.kind(claim):
            return
        if beat() not in (first, None):
            raise ZeromeanError(f"{storage.shown(what)}: another build is using it. Wait for that one to end.")
    store.remove([pulse, claim])
