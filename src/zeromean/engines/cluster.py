"""Runs tasks on a Dask cluster. This is the driver's side; `cluster_worker` is the other."""

import asyncio
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from typing import Any, Self

from zeromean.core.errors import ZeromeanError, extra
from zeromean.core.source import Result, Task
from zeromean.engines import Progress, cluster_worker, died, silent
from zeromean.engines.cluster_worker import Requirements, pickled_call
from zeromean.system import downloads, storage

#: Seconds to wait for the scheduler and a first worker, and for either once the work has begun.
FIRST_PATIENCE, PATIENCE = 5.0, 60.0
#: The scheduler spends milliseconds on each piece of work, so a pass of very many tasks sends them in bundles.
_FEW_BUNDLES, _LARGEST_BUNDLE = 4096, 32
#: Bundles in flight for each thread. Results are taken in order, so this is how far others get ahead of a slow one.
_WINDOW = 8
_BUNDLES_PER_SUBMIT = 64
_INSTALL = "Install the driver's version there."


class ClusterEngine:
    is_remote = True

    def __init__(self, scheduler: Any, progress: Progress = silent) -> None:
        """`scheduler` is an address, a cluster, or a `Client`, which is left open."""
        self._dask: Any = extra("distributed", "dask", "A scheduler")
        self._progress, self._passes, self._requirements = progress, ExitStack(), Requirements.new()
        self._has_submitted = False
        self._owns_client = not isinstance(scheduler, self._dask.Client)
        address = getattr(scheduler, "scheduler_address", scheduler) if self._owns_client else "the Dask client"
        self._name = storage.redacted(str(address))
        self._client = self._connect(scheduler) if self._owns_client else scheduler

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self.__exit__)
            self._threads = self._wait_for_threads(FIRST_PATIENCE)
            self._check_workers()
            on_failure.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        downloads.forget()
        if self._owns_client:
            with suppress(OSError):
                self._client.close(timeout=FIRST_PATIENCE)

    def _connect(self, scheduler: Any) -> Any:
        async def ping() -> None:
            """A `Client` waits forever at a port that accepts it and says nothing."""
            security = self._dask.Security().get_connection_args("client")
            connection = await asyncio.wait_for(self._dask.comm.connect(scheduler, **security), FIRST_PATIENCE)
            await connection.close()

        try:
            if isinstance(scheduler, str):
                with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
                    thread.submit(asyncio.run, ping()).result()
            return self._dask.Client(scheduler, timeout=FIRST_PATIENCE, set_as_default=False)
        except Exception:
            remedy = "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
            raise ZeromeanError("no Dask scheduler answers there.", remedy, place=self._name) from None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield self._client
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, OSError | CancelledError | asyncio.CancelledError) or self._client.status != "running":
                fact = "the scheduler is gone, or cancelled the work."
                raise ZeromeanError(fact, "Check it, and run again.", place=self._name) from None
            raise

    def _wait_for_threads(self, patience: float) -> int:
        deadline = time.monotonic() + patience
        while True:
            with self._connected() as client:
                if threads := sum(client.nthreads(callback_timeout=PATIENCE).values()):
                    return int(threads)
            if time.monotonic() > deadline:
                raise ZeromeanError("the scheduler has no workers.", "Start some with `dask worker`.", place=self._name)
            time.sleep(0.1)

    def _on_every_worker(self, call: bytes, patience: float) -> dict[str, Any]:
        """Each worker's answer or error, by address. The call bypasses the task queue, so a busy worker answers too."""
        with self._connected() as client, suppress(TimeoutError):
            return dict(client.run(asyncio.to_thread, pickle.loads, call, on_error="return", callback_timeout=patience))
        return {}  # one worker that hangs must not hold up the others

    def _check_workers(self) -> None:
        """Refuses an unfit worker before any work. One that joins or answers late is checked by its first task."""
        answers = self._on_every_worker(pickled_call(cluster_worker.mismatch, self._requirements), PATIENCE)
        for address, mismatch in sorted(answers.items()):
            if mismatch and not isinstance(mismatch, OSError):  # else that worker has just left
                with self._connected() as client:
                    name = client.scheduler_info(n_workers=-1)["workers"].get(address, {}).get("name")
                if isinstance(mismatch, Exception):
                    mismatch = f"cannot run zeromean ({mismatch}).", _INSTALL
                raise cluster_worker.refusal(address, name, *mismatch)

    def check_reach(self, folder: str) -> None:
        probe = f"{folder}.probe"  # beside the folder, where no clean-up takes it from a worker that joins later
        if probe not in self._requirements.probes:
            self._requirements.probes.append(probe)
            storage.write(probe, self._requirements.run.encode())
            self._check_workers()

    def check_input(self, location: str) -> None:
        with suppress(OSError):  # a broken file is for its reader to report
            self._requirements.inputs[location] = cluster_worker.readable_size(location)
        self._check_workers()

    def isolate(self, tasks: int) -> None:
        """Dask's workers are processes already."""

    def stop(self) -> None:
        self._passes.close()
        ended, self._requirements = self._requirements, Requirements.new()
        if self._has_submitted:
            self._has_submitted = False
            with suppress(ZeromeanError):
                self._on_every_worker(pickled_call(cluster_worker.halt, ended.run), 2 * cluster_worker.HALT_TIMEOUT)
        for probe in ended.probes:
            with suppress(ZeromeanError):
                storage.at(probe).remove([probe])

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if not tasks:
            return
        wanted_bundles = max(_FEW_BUNDLES, 2 * _WINDOW * self._threads)
        size = min(max(len(tasks) // wanted_bundles, 1), _LARGEST_BUNDLE)
        bundles = [tasks[start : start + size] for start in range(0, len(tasks), size)]
        with self._passes.enter_context(ExitStack()) as stack:
            tick = stack.enter_context(self._progress(label, len(tasks)))
            in_flight = deque[Any]()
            finished, counted_at = 0, float("-inf")
            stack.callback(lambda: [future.release() for future in in_flight])  # which cancels them
            while finished < len(bundles):
                if time.monotonic() - counted_at > 1:  # workers come and go
                    self._threads, counted_at = self._wait_for_threads(PATIENCE), time.monotonic()
                window = _WINDOW * self._threads
                if len(in_flight) <= window * 3 // 4:  # Dask takes work far more cheaply in batches
                    waiting = bundles[finished + len(in_flight) : finished + window]
                    for start in range(0, len(waiting), _BUNDLES_PER_SUBMIT):
                        in_flight += self._submit(label, work, waiting[start : start + _BUNDLES_PER_SUBMIT])
                for answer in self._collect(in_flight, bundles[finished]):
                    in_flight.popleft().release()
                    finished += 1
                    for result in cluster_worker.results_of(answer):
                        tick()
                        yield result

    def _submit(self, label: str, work: Callable[[Task], Result], bundles: Sequence[Sequence[Task]]) -> list[Any]:
        payloads = (cluster_worker.dumps((work, tasks)) for tasks in bundles)
        calls = [pickled_call(cluster_worker.perform, self._requirements, payload) for payload in payloads]
        keys = [f"{label.replace(' ', '_')}-{os.urandom(16).hex()}" for _ in calls]
        self._has_submitted = True
        with self._connected() as client:
            return list(client.map(pickle.loads, calls, key=keys, fifo_timeout="0ms"))

    def _collect(self, in_flight: deque[Any], first: Sequence[object]) -> list[bytes]:
        """The answers of the leading bundles that have ended, or none after a short wait."""
        with self._connected() as client:
            try:
                failure = in_flight[0].exception(timeout=1)
                if not failure:
                    ended = list(takewhile(lambda future: future.status == "finished", in_flight))
                    # An answer that is lost with its worker is made again, which may take long.
                    return list(client.sync(lambda: client.gather(ended, asynchronous=True), callback_timeout=PATIENCE))
            except TimeoutError:
                return []
        if isinstance(failure, self._dask.KilledWorker):
            raise died(first)
        # A task's own errors come as answers, so this worker could not begin. The check names it, if it is still there.
        self._check_workers()
        raise ZeromeanError(f"a new worker cannot run zeromean ({failure}).", _INSTALL)
