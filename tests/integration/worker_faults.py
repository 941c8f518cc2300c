"""Preloaded by each test worker. A test orders a fault by making a file in the folder `orders`."""

import os
import signal
from pathlib import Path

from distributed import get_worker

from zeromean.engines import cluster_worker
from zeromean.system import storage

ORDERS = Path("../orders").absolute()
perform, at, kept = cluster_worker.perform, storage.at, []


def faulty(requirements, call):
    label = get_worker().get_current_task().rpartition("-")[0]
    with (ORDERS / "done").open("a") as done:
        done.write(f"{get_worker().name} {label}\n")
    answer = perform(requirements, call)
    if (ORDERS / "die").exists():
        try:
            (ORDERS / f"died-{label}").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)  # with its files written and its answer unsent
        except FileExistsError:
            pass
    if (ORDERS / "keep").exists():
        kept.append(call)
    while (ORDERS / "replay").exists() and kept and label == "publish":
        # Under the running build's requirements, since those of the ended one would stop it at once.
        perform(requirements, kept.pop())
        (ORDERS / "replayed").touch()
    return perform(requirements, call) if (ORDERS / "twice").exists() else answer


def diskless(location):
    if not storage.is_url(location) and (ORDERS / "no-disk").exists():
        raise AssertionError(f"a worker reached for {location}")
    return at(location)


def dask_setup(worker):
    cluster_worker.perform, storage.at = faulty, diskless
