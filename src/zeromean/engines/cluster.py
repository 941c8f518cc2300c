"""Runs tasks on a Dask cluster. This is the driver's side; `cluster_worker` is the other."""

import asyncio
import os
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

from zeromean.core.errors import ZeromeanError, extra
from zeromean.core.source import Result, Task
from zeromean.engines import Progress, cluster_worker, died, silent
from zeromean.engines.cluster_worker import Terms, sealed
from zeromean.system import storage

#: Seconds to wait for the scheduler and a first worker, and for either once the work has begun.
FIRST_PATIENCE, PATIENCE = 5.0, 60.0
#: The scheduler spends milliseconds on each piece of work, so a pass of very many tasks sends them in bundles.
_FEW_BUNDLES, _LARGEST_BUNDLE = 4096, 32
#: Bundles in flight for each thread. Results are taken in order, so this is how far others get ahead of a slow one.
_AHEAD = 8
_LARGEST_BATCH, _SHOWN = 64, 10


class ClusterEngine:
    is_remote = True

    def __init__(self, scheduler: Any, progress: Progress = silent) -> None:
        """`scheduler` is an address, a cluster, or a `Client`, which is left open."""
        self._dask: Any = extra("distributed", "dask", "A scheduler")
        self._progress, self._passes, self._closing = progress, ExitStack(), ExitStack()
        self._terms, self._submitted = Terms(os.urandom(8).hex(), cluster_worker.versions()), 0
        self._threads, self._counted, self._staffed = 0, 0.0, 0.0
        if isinstance(scheduler, self._dask.Client):
            self._client, self._name = scheduler, getattr(scheduler.scheduler, "address", "the Dask client")
        else:
            self._name = storage.redacted(str(getattr(scheduler, "scheduler_address", scheduler)))
            self._client = self._connect(scheduler)
            self._closing.callback(self._disconnect)

    def __enter__(self) -> Self:
        with self._closing:
            self._staffed = time.monotonic()
            while not self._count_threads(FIRST_PATIENCE):
                time.sleep(0.1)
            self._vet()
            self._closing = self._closing.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._closing:
            self.stop()

    def _connect(self, scheduler: Any) -> Any:
        try:
            if isinstance(scheduler, str):
                with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
                    thread.submit(asyncio.run, self._greet(scheduler)).result()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", self._dask.versions.VersionMismatchWarning)  # `_vet` names the worker
                return self._dask.Client(scheduler, timeout=FIRST_PATIENCE, set_as_default=False)
        except Exception:
            raise ZeromeanError(
                f"{self._name}: no Dask scheduler answers there. "
                "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
            ) from None

    async def _greet(self, address: str) -> None:
        """A `Client` waits forever at a port that accepts it and says nothing."""
        security = self._dask.Security().get_connection_args("client")
        connection = await asyncio.wait_for(self._dask.comm.connect(address, **security), FIRST_PATIENCE)
        await connection.close()

    def _disconnect(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=FIRST_PATIENCE)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        lost = ZeromeanError(f"{self._name}: the scheduler is gone, or cancelled the work. Check it, and run again.")
        if self._client.status != "running":
            raise lost
        try:
            yield self._client
        except (OSError, CancelledError, asyncio.CancelledError):
            raise lost from None
        except Exception:
            if self._client.status != "running":
                raise lost from None
            raise

    def _count_threads(self, patience: float) -> int:
        with self._connected() as client:
            self._threads = sum(client.nthreads(callback_timeout=PATIENCE).values())
        self._counted = time.monotonic()
        if self._threads:
            self._staffed = self._counted
        elif self._counted - self._staffed > patience:
            raise ZeromeanError(f"{self._name}: the scheduler has no workers. Start some: dask worker {self._name}")
        return self._threads

    def _on_every_worker(self, call: bytes, patience: float) -> dict[str, Any]:
        """Beside the tasks, so that a busy worker answers too. A worker's error takes the place of its answer."""
        with self._connected() as client, suppress(TimeoutError):
            return dict(client.run(asyncio.to_thread, pickle.loads, call, on_error="return", callback_timeout=patience))
        return {}  # one worker that hangs must not hold up the others

    def _vet(self) -> None:
        """Refuses unfit workers before any work. One that joins or answers late is vetted by its first task."""
        answers = self._on_every_worker(sealed(cluster_worker.objection, self._terms), PATIENCE)
        objections = {
            address: f"cannot run zeromean ({answer}). Install it there." if isinstance(answer, Exception) else answer
            for address, answer in answers.items()
            if answer and not isinstance(answer, OSError)  # that worker has just left
        }
        if objections:
            with self._connected() as client:
                workers = client.scheduler_info(n_workers=-1)["workers"]
            lines = [
                cluster_worker.refusal(address, workers.get(address, {}).get("name"), objection)
                for address, objection in sorted(objections.items())
            ]
            more = [f"So are {len(lines) - _SHOWN:,} more."] if len(lines) > _SHOWN else []
            raise ZeromeanError("\n".join([*lines[:_SHOWN], *more]))

    def check_reach(self, folder: str) -> None:
        # Beside the folder, where no clean-up of it takes the probe from a worker that joins later.
        if (probe := f"{folder}.probe") not in self._terms.probes:
            self._terms = replace(self._terms, probes=(*self._terms.probes, probe))
            storage.write(probe, self._terms.run.encode())
            self._vet()

    def check_input(self, location: str) -> None:
        with suppress(OSError):  # a broken file is for its reader to report
            size, _ = storage.at(location).stamp(location)
            storage.read(location, 0, 1)
            self._terms = replace(self._terms, inputs=(*self._terms.inputs, (location, size)))
        self._vet()

    def isolate(self, tasks: int) -> None:
        """Dask's workers are processes already."""

    def stop(self) -> None:
        self._passes.close()
        ended, self._terms = self._terms, Terms(os.urandom(8).hex(), self._terms.versions)
        if self._submitted:
            self._submitted = 0
            with suppress(ZeromeanError):
                self._on_every_worker(sealed(cluster_worker.halt, ended.run), 2 * cluster_worker.HALTING)
        for probe in ended.probes:
            with suppress(ZeromeanError):
                storage.at(probe).remove([probe])

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if not tasks:
            return
        size = min(max(len(tasks) // max(_FEW_BUNDLES, 2 * _AHEAD * self._threads), 1), _LARGEST_BUNDLE)
        bundles = [tasks[at : at + size] for at in range(0, len(tasks), size)]
        with self._passes.enter_context(ExitStack()) as stack:
            tick, flying, taken = stack.enter_context(self._progress(label, len(tasks))), deque[Any](), 0
            stack.callback(lambda: [future.release() for future in flying])  # which cancels them
            self._staffed = time.monotonic()
            while taken < len(bundles):
                if time.monotonic() - self._counted > 1:
                    self._count_threads(PATIENCE)
                window = _AHEAD * max(self._threads, 1)
                if len(flying) <= window * 3 // 4:  # Dask takes work far more cheaply in batches
                    while batch := bundles[taken + len(flying) : taken + min(window, len(flying) + _LARGEST_BATCH)]:
                        flying += self._submit(label, work, batch)
                for answer in self._collect(flying, bundles[taken]):
                    flying.popleft().release()
                    taken += 1
                    for result in cluster_worker.opened(answer):
                        tick()
                        yield result

    def _submit(self, label: str, work: Callable[[Task], Result], bundles: Sequence[Sequence[Task]]) -> list[Any]:
        calls = [sealed(cluster_worker.perform, self._terms, cluster_worker.dumps((work, each))) for each in bundles]
        first, self._submitted = self._submitted, self._submitted + len(calls)
        keys = [(f"{label.replace(' ', '_')}-{self._terms.run}", at) for at in range(first, self._submitted)]
        with self._connected() as client:
            with suppress(AttributeError):  # for debugging, Dask would keep its last 1,000 messages whole
                client.scheduler_comm.recent_message_log.clear()
            return list(client.map(pickle.loads, calls, key=keys, fifo_timeout="0ms"))

    def _collect(self, flying: deque[Any], first: Sequence[object]) -> list[bytes]:
        """The answers of the leading bundles that have ended, or none after a short wait."""
        with self._connected() as client:
            try:
                if error := flying[0].exception(timeout=1):
                    raise error
                ended = list(takewhile(lambda future: future.status == "finished", flying))
                # An answer that is lost with its worker is made again, which may take long.
                return list(client.sync(lambda: client.gather(ended, asynchronous=True), callback_timeout=PATIENCE))
            except TimeoutError:
                return []
            except self._dask.KilledWorker:
                raise died(first) from None
            except ImportError as error:
                self._vet()  # which names it, if it is still there
                raise ZeromeanError(f"a worker that joined cannot run zeromean ({error}). Install it there.") from None
